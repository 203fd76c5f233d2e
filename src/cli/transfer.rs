//! `perceptd export` and `perceptd import`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use tempfile::NamedTempFile;
use tonic::Status;

use super::console::{note, print};
use super::layout;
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
        let pieces = client.models().export_model(request).await?.into_inner();
        let (file, received) = receive(pieces.map_ok(|piece| piece.data), &self.file).await?;
        received?;
        keep(file, &self.file)
    }
}

/// Writes pieces to a private file beside `path`, so that a failure leaves any earlier one as it
/// was. Also returns how the stream ended.
pub async fn receive(
    mut pieces: impl Stream<Item = Result<Bytes, Status>> + Unpin,
    path: &Path,
) -> Result<(NamedTempFile, Result<(), Status>)> {
    let failed = || format!("cannot write {}", path.display());
    // Renaming would replace a device or a pipe.
    ensure!(!path.exists() || path.is_file(), "{}: it is not a regular file", failed());
    let mut file = NamedTempFile::new_in(folder(path)).with_context(failed)?;
    loop {
        match pieces.try_next().await {
            Ok(Some(piece)) => file.write_all(&piece).with_context(failed)?,
            end => return Ok((file, end.map(drop))),
        }
    }
}

pub fn keep(file: NamedTempFile, path: &Path) -> Result<()> {
    let failed = || format!("cannot write {}", path.display());
    file.as_file().sync_all().with_context(failed)?;
    file.persist(path).with_context(failed)?;
    std::fs::File::open(folder(path))?.sync_all()?;
    note(format_args!("wrote {}", path.display()));
    Ok(())
}

fn folder(path: &Path) -> PathBuf {
    Path::new(".").join(path.parent().unwrap_or(path))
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
        print(layout::table(reply.into_inner().version.iter().flat_map(layout::version)))
    }
}
