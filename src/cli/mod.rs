//! The `perceptd` command.

mod backup;
mod connect;
mod evaluate;
mod explain;
mod history;
mod json;
mod learn;
mod learn_run;
mod log;
mod manage;
mod predict;
mod serve;
mod teaching;
mod train;
mod transfer;
mod unfamiliar;
mod upload;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::{CommandFactory, Parser, Subcommand};

use self::connect::Remote;
use crate::report::Report;
use crate::server::{Config, Limits};
use crate::terminal::console::note;

/// Trains and serves linear models.
#[derive(Parser)]
#[command(name = "perceptd", version)]
struct Arguments {
    /// Where models and samples are kept.
    #[arg(
        long,
        global = true,
        env = "PERCEPTD_DATA_DIR",
        default_value = "perceptd-data",
        value_name = "DIR"
    )]
    data_dir: PathBuf,
    /// The server to call. By default, the one that holds the data directory, or else one inside this process.
    #[arg(long, global = true, env = "PERCEPTD_SERVER", value_name = "HOST:PORT")]
    server: Option<String>,
    /// A certificate authority to trust for --server, in PEM. A token for it goes in PERCEPTD_TOKEN.
    #[arg(long, global = true, env = "PERCEPTD_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// Change a limit of the server in this process, as in job-memory=512MiB or classes=50000.
    #[arg(long = "limit", global = true, env = "PERCEPTD_LIMITS", value_delimiter = ',', value_parser = parse_limit, value_name = "NAME=VALUE")]
    limits: Vec<(String, usize)>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gRPC server.
    Serve(serve::Serve),
    /// Train a model on a file, creating it if need be, or on all its stored samples.
    Train(Box<train::Train>),
    /// Teach a model a file's rows one at a time, creating it if need be.
    Learn(Box<learn::Learn>),
    /// Measure a model on a labelled file.
    Evaluate(evaluate::Evaluate),
    /// Write a prediction for each row of a file, as CSV.
    Predict(predict::Predict),
    /// List the features that weigh most in a model's answers.
    Explain(explain::Explain),
    /// Write a web page about a model.
    Report(Report),
    /// List, show or delete models.
    #[command(subcommand)]
    Models(manage::Models),
    /// List, show, cancel or delete jobs.
    #[command(subcommand)]
    Jobs(manage::Jobs),
    /// List or delete a model's uploads.
    #[command(subcommand)]
    Uploads(manage::Uploads),
    /// List, show, serve or delete a model's versions.
    #[command(subcommand)]
    Versions(history::Versions),
    /// List or delete a model's learned rows, by date.
    #[command(subcommand)]
    Learned(history::Learned),
    /// Write a model to one file, for another server.
    Export(transfer::Export),
    /// Serve an exported file as a new version, creating the model if need be.
    Import(transfer::Import),
    /// Write every model, with its samples, jobs and versions, to one file.
    Backup(backup::Backup),
    /// Make a new data directory from a backup.
    Restore(backup::Restore),
    /// Print a script that completes these commands in a shell.
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn reads_stdin(&self) -> bool {
        let file = match self {
            Self::Train(train) => train.file.as_ref(),
            Self::Report(report) => report.file.as_ref(),
            Self::Learn(learn) => Some(&learn.file),
            Self::Evaluate(evaluate) => Some(&evaluate.file),
            Self::Predict(predict) => Some(&predict.file),
            Self::Import(import) => Some(&import.file),
            _ => None,
        };
        file.is_some_and(|file| file == "-")
    }
}

fn parse_limit(setting: &str) -> Result<(String, usize), String> {
    let (name, value) = setting.split_once('=').ok_or("write NAME=VALUE")?;
    let most =
        value.trim().parse::<ByteSize>().map_err(|_| "write a number, as in 5000 or 512MiB")?;
    let (name, most) = (name.trim(), most.0 as usize);
    Limits::of_client().set(name, most)?;
    Ok((name.into(), most))
}

pub fn run() -> ExitCode {
    let arguments = Arguments::parse();
    log::begin(if let Command::Serve(serve) = &arguments.command {
        Some(serve.log_format)
    } else {
        None
    });
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(execute(arguments));
        // A reader may still be blocked on standard input.
        runtime.shutdown_background();
        outcome
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    let describe =
        |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref::<tonic::Status>() {
            Some(status) => status.message().to_owned(),
            None => cause.to_string(),
        };
    let mut causes: Vec<_> = error.chain().map(describe).collect();
    causes.dedup();
    note(format_args!("error: {}", causes.join(": ")));
    ExitCode::FAILURE
}

async fn execute(
    Arguments { data_dir, server, ca_cert, limits, command }: Arguments,
) -> Result<()> {
    let mut config = Config::new(data_dir);
    for (name, most) in limits {
        config.limits.set(&name, most).map_err(anyhow::Error::msg)?;
    }
    let command = match command {
        Command::Serve(serve) => return serve.run(config).await,
        Command::Restore(restore) => {
            ensure!(
                server.is_none(),
                "restore makes a data directory on this machine, and takes no --server"
            );
            return restore.run(&config.data_dir);
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "perceptd", &mut script);
            return Ok(io::stdout().write_all(&script)?);
        }
        other => other,
    };
    let may_create = matches!(
        &command,
        Command::Train(_)
            | Command::Learn(_)
            | Command::Import(_)
            | Command::Models(manage::Models::List { .. })
    );
    let remote = match server {
        Some(address) => Remote::at(&address, ca_cert.as_deref()).await?,
        None => Remote::holding(config, may_create, command.reads_stdin()).await?,
    };
    let client = &remote.client;
    let outcome = match command {
        Command::Serve(_) | Command::Restore(_) | Command::Completions { .. } => Ok(()),
        Command::Report(report) => report.run(client).await,
        Command::Backup(backup) => backup.run(client).await,
        Command::Train(train) => train.run(client).await,
        Command::Evaluate(evaluate) => evaluate.run(client).await,
        Command::Predict(predict) => predict.run(client).await,
        Command::Explain(explain) => explain.run(client).await,
        Command::Learn(learn) => learn.run(client).await,
        Command::Versions(versions) => versions.run(client).await,
        Command::Learned(learned) => learned.run(client).await,
        Command::Export(export) => export.run(client).await,
        Command::Import(import) => import.run(client).await,
        Command::Models(models) => models.run(client).await,
        Command::Jobs(jobs) => jobs.run(client).await,
        Command::Uploads(uploads) => uploads.run(client).await,
    };
    remote.close().await;
    outcome
}
