//! `perceptd backup` and `perceptd restore`.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use tonic::Code;

use super::console::note;
use super::transfer::{keep, receive};
use crate::client::Client;
use crate::proto as pb;

#[derive(clap::Args)]
pub struct Backup {
    /// The file to write.
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct Restore {
    /// A file from `perceptd backup`.
    file: PathBuf,
}

impl Backup {
    pub async fn run(self, client: &Client) -> Result<()> {
        let pieces = client.models().backup(pb::BackupRequest {}).await?.into_inner();
        let (file, received) = receive(pieces.map_ok(|piece| piece.data), &self.file).await?;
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
        let file = BufReader::new(File::open(&self.file).with_context(failed)?);
        crate::server::restore(file, data_dir).with_context(failed)?;
        note(format_args!("restored {}", data_dir.display()));
        Ok(())
    }
}
