//! Turns a file's rows into messages, on a thread of their own.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures_util::Stream;
use indicatif::ProgressBar;
use parking_lot::Mutex;
use tokio_stream::wrappers::ReceiverStream;
use xxhash_rust::xxh3::Xxh3;

use super::Format;
use super::truth::Recount;
use crate::data::{BLOCK_ROWS, BatchBuilder, FileLayout};
use crate::error::{Error, Invalid};
use crate::proto as pb;

/// How much of the file goes into one message, at most.
const CHUNK_BYTES: usize = 4 << 20;

pub struct Reader {
    path: PathBuf,
    format: Format,
    progress: ProgressBar,
    rows: usize,
    lines: LineNumbers,
    /// If the task was guessed from the head of the file, the labels since.
    pub(super) recount: Option<Recount>,
}

impl Reader {
    pub(super) fn new(name: String, path: &Path, format: Format, progress: ProgressBar) -> Self {
        Self {
            path: path.into(),
            format,
            progress,
            rows: 0,
            recount: None,
            lines: LineNumbers { name, jumps: Arc::default() },
        }
    }

    pub fn layout(&self) -> Option<pb::FileLayout> {
        let FileLayout { columns, label_column } = self.format.layout.clone()?;
        Some(pb::FileLayout { columns, label_column })
    }

    /// A hash of the file and of how it is read; empty for a pipe, which can be read only once.
    pub fn fingerprint(&self) -> Result<String> {
        if self.path == Path::new("-") || !self.path.is_file() {
            return Ok(String::new());
        }
        let (mut file, mut hash) =
            (BufReader::with_capacity(256 << 10, File::open(&self.path)?), Xxh3::new());
        hash.update(self.format.decisions.as_bytes());
        while let bytes @ [_, ..] = file.fill_buf()? {
            let length = bytes.len();
            hash.update(bytes);
            file.consume(length);
        }
        Ok(format!("file-{:032x}", hash.digest128()))
    }

    pub fn chunks(mut self) -> (impl Stream<Item = Result<pb::Columns>> + use<>, LineNumbers) {
        let ((sender, chunks), lines) = (tokio::sync::mpsc::channel(2), self.lines.clone());
        std::thread::spawn(move || {
            while let Some(chunk) = self.next_chunk().transpose() {
                let is_last = chunk.is_err();
                if sender.blocking_send(chunk).is_err() || is_last {
                    break;
                }
            }
            self.progress.finish_and_clear();
        });
        (ReceiverStream::new(chunks), lines)
    }

    fn next_chunk(&mut self) -> Result<Option<pb::Columns>> {
        let (mut batch, mut bytes, earlier) = (BatchBuilder::default(), 0, self.rows);
        let source = &mut self.format.rows;
        let mut jumps = self.lines.jumps.lock();
        while batch.rows() < BLOCK_ROWS
            && bytes < CHUNK_BYTES
            && batch.filled_bytes() < 4 * CHUNK_BYTES
        {
            let read =
                source.read_row(&mut batch).map_err(|error| at_line(error, source.line()))?;
            let Some(length) = read else { break };
            batch.end_row().map_err(|error| at_line(error.into(), source.line()))?;
            let lead = source.line() - self.rows as u64;
            if jumps.last().is_none_or(|&(_, last)| last != lead) {
                jumps.push((self.rows, lead));
            }
            self.rows += 1;
            bytes += length;
        }
        let batch = batch.finish().map_err(|error| error.after_rows(earlier))?;
        self.recount.iter_mut().try_for_each(|recount| recount.see(&batch))?;
        Ok((batch.rows() > 0).then(|| (&batch).into()))
    }
}

/// Says where in the file a fault is, in place of where in its batch.
fn at_line(error: anyhow::Error, line: u64) -> anyhow::Error {
    match error.downcast() {
        Ok(Error::Invalid(invalid)) => anyhow!("line {line}, {}", Invalid { row: None, ..invalid }),
        Ok(error) => anyhow!("line {line}: {error}"),
        // A failure to read comes from a buffer ahead of the line.
        Err(error) if error.is::<std::io::Error>() || error.is::<super::Unplaced>() => error,
        Err(error) => error.context(format!("line {line}")),
    }
}

/// Which line each row was on.
#[derive(Clone)]
pub struct LineNumbers {
    name: String,
    /// From each of these rows on, a row's line is its position plus this much.
    jumps: Arc<Mutex<Vec<(usize, u64)>>>,
}

impl LineNumbers {
    /// Names the file in an error. If the error names a row, counted after `earlier` others, it
    /// names that row's line instead.
    pub fn explain(&self, error: anyhow::Error, earlier: usize) -> anyhow::Error {
        let (message, earlier) = match error.downcast_ref::<tonic::Status>() {
            Some(status) => (status.message().to_owned(), earlier),
            None => (error.to_string(), 0),
        };
        let by_line = || {
            let (row, fault) = message.strip_prefix("row ")?.split_once(", ")?;
            let row = earlier + row.parse::<usize>().ok()?.checked_sub(1)?;
            let lead = self.jumps.lock().iter().rfind(|(first, _)| *first <= row)?.1;
            Some(anyhow!("line {}, {fault}", row as u64 + lead))
        };
        by_line().unwrap_or(error).context(self.name.clone())
    }
}
