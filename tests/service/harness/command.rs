//! Runs commands in a scratch directory.

use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub struct Shell(pub TempDir);

impl Shell {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), contents).unwrap();
    }

    /// The words of `line` are the arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_perceptd"));
        command.args(line.split(' ')).current_dir(self.0.path());
        command
            .env("XDG_STATE_HOME", self.0.path().join("state"))
            .env_remove("PERCEPTD_TOKEN")
            .env_remove("PERCEPTD_SERVER")
            .env_remove("PERCEPTD_DATA_DIR");
        command
    }

    /// Standard output and standard error of a command that must succeed.
    #[track_caller]
    pub fn both(&self, line: &str) -> (String, String) {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let (stdout, stderr) =
            (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
        assert!(status.success(), "{line}: {stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.both(line).0
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, line: &str, phrases: &[&str]) {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert_eq!((status.code(), stdout.len()), (Some(1), 0), "{line}: {stderr}");
        super::assert_mentions(&stderr, phrases);
    }
}
