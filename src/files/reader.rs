//! Turns a file's rows into messages: one thread splits them, and several parse them.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use tokio::task::JoinError;
use tokio_stream::wrappers::ReceiverStream;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::format::Format;
use super::records::Records;
use super::truth::Recount;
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

    /// A hash of the file, a slash and a hash of how it is read; empty for a pipe, which can be read only once.
    pub fn fingerprint(&self) -> Result<String> {
        if self.path == Path::new("-") || !self.path.is_file() {
            return Ok(String::new());
        }
        let (mut file, mut hash) =
            (BufReader::with_capacity(256 << 10, File::open(&self.path)?), Xxh3::new());

        while let bytes @ [_, ..] = file.fill_buf()? {
            let length = bytes.len();
            hash.update(bytes);
            file.consume(length);
        }
        Ok(format!(
            "file-{:032x}/{:016x}",
            hash.digest128(),
            xxh3_64(self.format.decisions.as_bytes())
        ))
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
