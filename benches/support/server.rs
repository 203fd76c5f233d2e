//! A server on a free loopback port, and what Linux says that it uses.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};
use perceptd::client::{Client, Credentials};
use tempfile::TempDir;

/// Under `target`, because /tmp may be memory and not a disk.
pub fn scratch_directory() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}

/// Dropping it kills the process.
pub struct Server {
    process: Child,
    address: String,
}

impl Server {
    pub fn start(data_dir: &Path, flags: &[String]) -> Result<Self> {
        let binary = env::var_os("PERCEPTD_BINARY");
        let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_perceptd").into()));
        command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(data_dir).args(flags);
        Self::of(command)
    }

    /// This program again, as a server that does nothing.
    pub fn bare() -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.args(["--bench", "bare"]);
        Self::of(command)
    }

    fn of(mut command: Command) -> Result<Self> {
        let process = command
            .env("PERCEPTD_LOG", "perceptd=warn")
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run the server")?;
        let mut server = Self { process, address: String::new() };
        let mut line = String::new();
        BufReader::new(server.process.stdout.take().context("no output")?).read_line(&mut line)?;
        let address = line.trim().strip_prefix("listening on ");
        server.address = address.context("the server did not start")?.into();
        Ok(server)
    }

    /// Each client has a connection of its own.
    pub async fn connect(&self) -> Result<Client> {
        Ok(Client::connect(&self.address, Credentials::default()).await?)
    }

    pub fn resident_mebibytes(&self) -> Result<f64> {
        self.mebibytes("VmRSS:")
    }

    pub fn peak_mebibytes(&self) -> Result<f64> {
        self.mebibytes("VmHWM:")
    }

    pub fn reset_peak(&self) -> Result<()> {
        Ok(fs::write(format!("/proc/{}/clear_refs", self.id()), "5")?)
    }

    fn mebibytes(&self, field: &'static str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id()))?;
        let text = status.lines().find_map(|line| line.strip_prefix(field)).context(field)?;
        Ok(text.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }
}

/// User and system time, over all a process's threads.
pub fn cpu_seconds(process: u32) -> Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let (_, after_name) = stat.rsplit_once(") ").context("no name in stat")?;
    let ticks = after_name.split(' ').skip(11).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
