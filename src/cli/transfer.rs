//! `perceptd export` and `perceptd import`.

use std::fs::File;
use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use tempfile::NamedTempFile;
use tokio::signal::unix::{SignalKind, signal};
use tonic::Status;

use crate::client::Client;
use crate::data::ranges;
use crate::proto as pb;
use crate::terminal::console::{note, print};
use crate::terminal::{layout, stdin};

#[derive(clap::Args)]
pub struct Export {
    model: String,
    /// The file to write; - for standard output.
    file: PathBuf,
    /// Export this version, without what has been learned since.
    #[arg(long, value_name = "N")]
    version: Option<u32>,
}

#[derive(clap::Args)]
pub struct Import {
    model: String,
    /// A file from `perceptd export`; - for standard input.
    pub file: PathBuf,
}

impl Export {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = pb::ExportModelRequest { model: self.model, version: self.version };
        let pieces = client.models().export_model(request).await?.into_inner();
        let pieces = pieces.map_ok(|piece| piece.data);
        if self.file == Path::new("-") {
            return pass_to_stdout(pieces).await;
        }
        let (file, received) = receive(pieces, &self.file).await?;
        received?;
        keep(file, &self.file)
    }
}

pub async fn pass_to_stdout(
    mut pieces: impl Stream<Item = Result<Bytes, Status>> + Unpin,
) -> Result<()> {
    let mut output = std::io::stdout();
    ensure!(!output.is_terminal(), "it is not text; name a file, or redirect standard output");
    while let Some(piece) = pieces.try_next().await? {
        output.write_all(&piece)?;
    }
    Ok(output.flush()?)
}

pub fn open_file(path: &Path) -> std::io::Result<Box<dyn Read + Send>> {
    if path == "-" { stdin::open() } else { Ok(Box::new(File::open(path)?)) }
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
    // Ctrl-C must not end the process before the file is removed.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut file = NamedTempFile::new_in(folder(path)).with_context(failed)?;
    loop {
        let piece = tokio::select! {
            biased;
            _ = interrupt.recv() => bail!("interrupted; nothing was written"),
            piece = pieces.try_next() => piece,
        };
        match piece {
            Ok(Some(piece)) => file.write_all(&piece).with_context(failed)?,
            end => return Ok((file, end.map(drop))),
        }
    }
}

pub fn keep(file: NamedTempFile, path: &Path) -> Result<()> {
    let failed = || format!("cannot write {}", path.display());
    file.as_file().sync_all().with_context(failed)?;
    file.persist(path).with_context(failed)?;
    File::open(folder(path))?.sync_all()?;
    note(format_args!("wrote {}", path.display()));
    Ok(())
}

fn folder(path: &Path) -> PathBuf {
    Path::new(".").join(path.parent().unwrap_or(path))
}

impl Import {
    pub async fn run(self, client: &Client) -> Result<()> {
        let name = || self.file.display().to_string();
        let mut bytes = Vec::new();
        open_file(&self.file)
            .and_then(|mut file| file.read_to_end(&mut bytes))
            .with_context(name)?;
        let file = Bytes::from(bytes);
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
