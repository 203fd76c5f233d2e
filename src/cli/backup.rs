//! `perceptd backup` and `perceptd restore`.

use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::pin::pin;

use anyhow::{Context, Result};
use futures_util::{TryFutureExt, TryStreamExt};
use tonic::{Code, Response};

use super::transfer::{keep, open_file, pass_to_stdout, receive};
use crate::client::Client;
use crate::proto as pb;
use crate::terminal::console::note;

#[derive(clap::Args)]
pub struct Backup {
    /// The file to write; - for standard output.
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct Restore {
    /// A file from `perceptd backup`; - for standard input.
    file: PathBuf,
}

impl Backup {
    pub async fn run(self, client: &Client) -> Result<()> {
        let mut models = client.models();
        let reply = models.backup(pb::BackupRequest {}).map_ok(Response::into_inner);
        let pieces = pin!(reply.try_flatten_stream().map_ok(|piece| piece.data));
        if self.file == Path::new("-") {
            return pass_to_stdout(pieces).await;
        }
        let (file, received) = receive(pieces, &self.file).await?;
        match received {
            // It must not take the place of a whole one.
            Err(status) if status.code() == Code::DataLoss => {
                keep(file, &self.file.with_added_extension("damaged")).and(Err(status.into()))
            }
            Err(status) => Err(status.into()),
            Ok(()) => keep(file, &self.file),
        }
    }
}

impl Restore {
    pub fn run(self, data_dir: &Path) -> Result<()> {
        let failed = || format!("cannot restore {}", self.file.display());
        let file = BufReader::new(open_file(&self.file).with_context(failed)?);
        crate::server::restore(file, data_dir).with_context(failed)?;
        note(format_args!("restored {}", data_dir.display()));
        Ok(())
    }
}
