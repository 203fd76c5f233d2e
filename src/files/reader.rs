//! Turns a file's rows into messages: one thread splits them, and several parse them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use tokio::task::JoinError;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic_types::StatusExt;

use super::format::Format;
use super::identity::Identity;
use super::records::Records;
use super::truth::Recount;
use crate::error::{Error, Invalid};
use crate::proto as pb;

/// More parsers than this would only wait for the splitter.
const MOST_THREADS: usize = 8;

pub struct Reader {
    path: PathBuf,
    format: Format,
    progress: ProgressBar,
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
            recount: None,
            lines: LineNumbers { name, jumps: Arc::default() },
        }
    }

    pub fn layout(&self) -> Option<pb::FileLayout> {
        self.format.layout.clone().map(Into::into)
    }

    pub fn identity(&self) -> Result<Option<Identity>> {
        Identity::of(&self.path, &self.format.decisions)
    }

    pub fn chunks(self) -> (impl Stream<Item = Result<pb::Columns>> + use<>, LineNumbers) {
        let Self {
            format: Format { mut splitter, parser, .. }, progress, lines, mut recount, ..
        } = self;
        let ((sender, split), jumps) = (tokio::sync::mpsc::channel(1), lines.jumps.clone());
        let splitting = tokio::task::spawn_blocking(move || {
            let (mut rows, mut is_last) = (0, false);
            while !is_last {
                let records = Records::split(&mut *splitter, rows, &mut jumps.lock());
                (rows, is_last) = (rows + records.len(), records.is_last());
                is_last |= sender.blocking_send(records).is_err();
            }
            progress.finish_and_clear();
        });

        let shared = parser.clone();
        let parse = move |records: Records| {
            let parser = shared.clone();
            tokio::task::spawn_blocking(move || (records.is_last(), records.parse(&*parser)))
        };
        let check = move |parsed: Result<(bool, Result<Vec<pb::Columns>>), JoinError>| {
            let (is_last, chunks) = parsed?;
            let chunks = chunks?;
            if let Some(recount) = &mut recount {
                chunks.iter().try_for_each(|columns| recount.see(columns))?;
            }
            if is_last {
                parser.finish()?;
            }
            anyhow::Ok(stream::iter(chunks).map(Ok))
        };
        let threads = rayon::current_num_threads().min(MOST_THREADS);
        let chunks = ReceiverStream::new(split).map(parse).buffered(threads + 1).map(check);
        // A splitter that died must not pass for the end of the file.
        let died = stream::once(splitting)
            .filter_map(async |ended| ended.err().map(|fault| Err(fault.into())));
        (chunks.try_flatten().chain(died), lines)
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
        let at_fault = match (error.downcast_ref::<Status>(), error.downcast_ref::<Error>()) {
            (Some(status), _) => row_at_fault(status).map(|(row, fault)| (earlier + row, fault)),
            (_, Some(Error::Invalid(invalid))) => {
                invalid.row.map(|row| (row, Invalid { row: None, ..invalid.clone() }.to_string()))
            }
            _ => None,
        };
        let by_line =
            at_fault.and_then(|(row, fault)| Some(anyhow!("line {}, {fault}", self.line(row)?)));
        by_line.unwrap_or(error).context(self.name.clone())
    }

    fn line(&self, row: usize) -> Option<u64> {
        let (_, lead) = *self.jumps.lock().iter().rfind(|(first, _)| *first <= row)?;
        Some(row as u64 + lead)
    }
}

/// The row that a `BadRequest` detail names, counted from 0, and the message without it.
fn row_at_fault(status: &Status) -> Option<(usize, String)> {
    let path = status.get_details_bad_request()?.field_violations.pop()?.field;
    let row: usize = path.strip_prefix("rows[")?.split_once("].")?.0.parse().ok()?;
    let message = status.message();
    Some((row, message.strip_prefix(&format!("row {}, ", row + 1)).unwrap_or(message).into()))
}
