//! `perceptd serve`.

use std::fs::DirBuilder;
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tonic::transport::Identity;

use super::connect::read_text;
use super::log::LogFormat;
use crate::server::{self, Config, Listener, Security};
use crate::terminal::console::print;

#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on; port 0 takes a free one.
    #[arg(long, default_value = "127.0.0.1:50051", value_name = "HOST:PORT")]
    listen: String,
    /// A file with a line for each token: TOKEN predict|teach|admin [MODEL-PREFIX]. The variable PERCEPTD_TOKENS may hold the same.
    #[arg(long, value_name = "FILE")]
    tokens_file: Option<PathBuf>,
    /// Serve TLS with this certificate chain, in PEM.
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM.
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve an address other than loopback without TLS, as behind a proxy that encrypts.
    #[arg(long, conflicts_with = "tls_cert")]
    plaintext: bool,
    /// How many jobs may run at once.
    #[arg(long, default_value_t = Config::DEFAULT_JOBS, value_name = "N")]
    jobs: NonZeroUsize,
    /// How many threads each job may use. By default, one for each core.
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Make a new data directory, and delete it with all that it holds once standard input ends or a signal comes.
    #[arg(long)]
    temporary: bool,
    /// How to write the log. PERCEPTD_LOG sets its level, as in perceptd=debug.
    #[arg(long, default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,
}

impl Serve {
    pub async fn run(self, config: Config) -> Result<()> {
        // Once it is listened for, a hang-up no longer ends the process.
        let mut hang_up = signal(SignalKind::hangup())?;
        if !self.temporary {
            return self.serve(config, std::future::pending()).await;
        }
        let abandoned = async move {
            let input = tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink()));
            tokio::select! {
                _ = input => {}
                _ = hang_up.recv() => {}
            }
        };
        let data_dir = config.data_dir.clone();
        let made = DirBuilder::new().mode(0o700).create(&data_dir);
        made.with_context(|| {
            format!("--temporary needs a new directory, and cannot make {}", data_dir.display())
        })?;
        let served = self.serve(config, abandoned).await;
        served.and(std::fs::remove_dir_all(&data_dir).map_err(Into::into))
    }

    async fn serve(
        self,
        config: Config,
        abandoned: impl Future<Output = ()> + Send + 'static,
    ) -> Result<()> {
        let security = self.security()?;
        let listener = TcpListener::bind(&self.listen).await;
        let listener = listener.with_context(|| format!("cannot listen on {}", self.listen))?;
        let address = listener.local_addr()?;
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let shutdown = async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                () = abandoned => {}
            }
            tracing::info!("stopping");
        };
        let config = Config { jobs: self.jobs, threads: self.threads, ..config };
        let running = server::start(config, Listener::Tcp(listener, security), shutdown).await?;
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "started");
        // A server is still of use when nobody reads its output.
        print(format_args!("listening on {address}")).ok();
        Ok(running.await?)
    }

    fn security(&self) -> Result<Security> {
        let from_environment =
            || std::env::var_os("PERCEPTD_TOKENS").map(|text| text.to_string_lossy().into_owned());
        let text =
            self.tokens_file.as_deref().map(read_text).transpose()?.or_else(from_environment);
        let tokens = text
            .map(|text| text.parse())
            .transpose()
            .map_err(|problem| anyhow!("cannot read the tokens: {problem}"))?;
        let tls = match (&self.tls_cert, &self.tls_key) {
            (Some(chain), Some(key)) => {
                Some(Identity::from_pem(read_text(chain)?, read_text(key)?))
            }
            _ => None,
        };
        Ok(Security { tokens, tls, allows_plaintext: self.plaintext })
    }
}
