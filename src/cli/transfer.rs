//! `perceptd export` and `perceptd import`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytes::Bytes;

use super::{note, print, report};
use crate::client::Client;
use crate::data::ranges;
use crate::proto as pb;

#[derive(clap::Args)]
pub struct Export {
    model: String,
    /// The file to write.
    file: PathBuf,
    /// Export this version, without what has been learned since.
    #[arg(long, value_name = "N")]
    version: Option<u32>,
}

#[derive(clap::Args)]
pub struct Import {
    model: String,
    /// A file from `perceptd export`.
    file: PathBuf,
}

impl Export {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = pb::ExportModelRequest { model: self.model, version: self.version };
        let mut pieces = client.models().export_model(request).await?.into_inner();
        // An export that fails leaves any earlier file of that name as it was.
        let (name, folder) = (self.file.display(), self.file.parent().unwrap_or(Path::new("")));
        let mut file = tempfile::NamedTempFile::new_in(folder)
            .with_context(|| format!("cannot write {name}"))?;
        while let Some(piece) = pieces.message().await? {
            file.write_all(&piece.data)?;
        }
        file.as_file().sync_all()?;
        file.persist(&self.file)?;
        note(format_args!("wrote {name}"));
        Ok(())
    }
}

impl Import {
    pub async fn run(self, client: &Client) -> Result<()> {
        let name = || self.file.display().to_string();
        let file = Bytes::from(std::fs::read(&self.file).with_context(name)?);
        let message =
            |piece| pb::ImportModelRequest { model: self.model.clone(), data: file.slice(piece) };
        let messages: Vec<_> = ranges(file.len(), 1 << 20)
            .into_iter()
            .chain(std::iter::once(0..0))
            .map(message)
            .collect();
        let reply =
            client.models().import_model(tokio_stream::iter(messages)).await.with_context(name)?;
        print(report::table(reply.into_inner().version.iter().flat_map(report::version)))
    }
}
