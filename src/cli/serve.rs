//! `perceptd serve`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::print;
use crate::server::{self, Config, Listener};

#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on; port 0 takes a free one.
    #[arg(long, default_value = "127.0.0.1:50051", value_name = "HOST:PORT")]
    listen: String,
    /// How many jobs may run at once.
    #[arg(long, default_value_t = Config::DEFAULT_JOBS, value_name = "N")]
    jobs: NonZeroUsize,
    /// How many threads each job may use. By default, one for each core.
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// About how much memory models may take before the least recently used are unloaded.
    #[arg(long, default_value_t = Config::DEFAULT_MODEL_MEBIBYTES, value_name = "MIB")]
    model_memory: usize,
}

impl Serve {
    pub async fn run(self, data_dir: PathBuf) -> Result<()> {
        let listener = TcpListener::bind(&self.listen).await;
        let listener = listener.with_context(|| format!("cannot listen on {}", self.listen))?;
        let address = listener.local_addr()?;
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let shutdown = async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        };
        let config = Config {
            jobs: self.jobs,
            threads: self.threads,
            model_memory: self.model_memory.saturating_mul(1 << 20),
            data_dir,
        };
        let running = server::start(config, Listener::Tcp(listener), shutdown).await?;
        // A server is still of use when nobody reads its output.
        print(format_args!("listening on {address}")).ok();
        Ok(running.await?)
    }
}
