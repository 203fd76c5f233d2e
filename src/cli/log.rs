//! The log, on standard error.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Only a server has a format. Other commands log nothing but warnings.
pub fn begin(format: Option<LogFormat>) {
    let usual = if format.is_some() { "perceptd=info" } else { "perceptd=warn" };
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_env("PERCEPTD_LOG").unwrap_or_else(|_| usual.into()))
        .with_target(false)
        .with_ansi(io::stderr().is_terminal())
        // Reporting a failure to write, as on a full disk, would panic.
        .log_internal_errors(false)
        .with_writer(io::stderr);
    match format {
        Some(LogFormat::Json) => log.json().flatten_event(true).init(),
        _ => log.init(),
    }
    // A panic's message may quote a row.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "a thread panicked");
    }));
}
