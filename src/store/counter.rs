//! How many commits have been acknowledged, kept outside sled to tell when it has lost some.
//!
//! It is written after each sync of sled, so it can lag but cannot run ahead.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::error::{Error, Result};

pub const COUNTER: &str = "commits";
/// The count while a restore is under way, which no database can have.
pub const RESTORING: u64 = u64::MAX;

pub struct Counter {
    file: File,
    commits: u64,
}

impl Counter {
    pub fn open(root: &Path) -> Result<Self> {
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(root.join(COUNTER))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // A power cut can leave a new file empty, or full of zeros.
        let commits = match String::from_utf8_lossy(&bytes).trim_matches(['\0', '\n']) {
            "" => Ok(0),
            digits => digits.parse(),
        };
        let unreadable = |_| Error::Damaged(format!("the file `{COUNTER}` does not hold a number"));
        Ok(Self { file, commits: commits.map_err(unreadable)? })
    }

    pub fn commits(&self) -> u64 {
        self.commits
    }

    /// Unlike [`advance`](Self::advance), it is on disk once this succeeds.
    pub fn set(&mut self, commits: u64) -> Result<()> {
        self.write(commits)?;
        Ok(self.file.sync_all()?)
    }

    pub fn advance(&mut self, commits: u64) {
        // The commits are safe whether or not this works.
        self.write(commits).ok();
    }

    fn write(&mut self, commits: u64) -> std::io::Result<()> {
        self.commits = commits;
        self.file.write_all_at(format!("{commits:020}\n").as_bytes(), 0)
    }
}
