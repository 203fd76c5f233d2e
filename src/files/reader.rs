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

use super::Expected;
use super::format::{Format, Source};
use super::identity::Identity;
use super::records::Records;
use super::totals::Totals;
use super::truth::Recount;
use crate::data::Batch;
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
    recount: Option<Recount>,
    /// If a row of totals would do harm, the sums so far.
    totals: Option<Totals>,
}

/// A run of rows that one thread has found, and that any can turn into batches.
struct Piece {
    is_last: bool,
    batches: Box<dyn FnOnce() -> Result<Vec<Batch>> + Send>,
}

struct Parsed {
    is_last: bool,
    chunks: Vec<pb::Columns>,
    sums: Vec<Totals>,
}

impl Piece {
    fn parse(self, needs_sums: bool) -> Result<Parsed> {
        let batches = (self.batches)()?;
        let sums = if needs_sums { batches.iter().map(Totals::of).collect() } else { Vec::new() };
        Ok(Parsed { is_last: self.is_last, chunks: batches.iter().map(Into::into).collect(), sums })
    }
}

impl Source {
    /// `rows` counts those that have been given.
    fn next_piece(&mut self, rows: &mut usize, jumps: &mut Vec<(usize, u64)>) -> Piece {
        match self {
            Self::Text { splitter, parser } => {
                let (records, parser) =
                    (Records::split(&mut **splitter, *rows, jumps), parser.clone());
                *rows += records.len();
                Piece {
                    is_last: records.is_last(),
                    batches: Box::new(move || records.parse(&*parser)),
                }
            }
            Self::Table(table) => {
                let batch = table.next_batch(jumps);
                let is_last = !matches!(batch, Ok(Some(_)));
                let with_rows =
                    |batch: Option<Batch>| Vec::from_iter(batch.filter(|batch| batch.rows() > 0));
                Piece { is_last, batches: Box::new(move || batch.map(with_rows)) }
            }
        }
    }
}

impl Reader {
    pub(super) fn new(
        name: String,
        path: &Path,
        format: Format,
        progress: ProgressBar,
        expected: &Expected,
    ) -> Self {
        let unit = if matches!(format.source, Source::Table(_)) { "row" } else { "line" };
        Self {
            path: path.into(),
            format,
            progress,
            lines: LineNumbers { name, unit, jumps: Arc::default() },
            recount: expected.task.is_none().then(Recount::default),
            totals: expected.needs_truth().then(Totals::default),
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
            format: Format { mut source, .. },
            progress,
            lines,
            mut recount,
            mut totals,
            ..
        } = self;
        let parser =
            if let Source::Text { parser, .. } = &source { Some(parser.clone()) } else { None };
        let ((sender, split), jumps) = (tokio::sync::mpsc::channel(1), lines.jumps.clone());
        let splitting = tokio::task::spawn_blocking(move || {
            let (mut rows, mut is_last) = (0, false);
            while !is_last {
                let piece = source.next_piece(&mut rows, &mut jumps.lock());
                is_last = piece.is_last;
                is_last |= sender.blocking_send(piece).is_err();
            }
            progress.finish_and_clear();
        });

        let needs_sums = totals.is_some();
        let parse =
            move |piece: Piece| tokio::task::spawn_blocking(move || piece.parse(needs_sums));
        let check = move |parsed: Result<Result<Parsed>, JoinError>| {
            let Parsed { is_last, chunks, sums } = parsed??;
            if let Some(recount) = &mut recount {
                chunks.iter().try_for_each(|columns| recount.see(columns))?;
            }
            if let Some(totals) = &mut totals {
                sums.into_iter().for_each(|later| totals.append(later));
                if is_last && totals.ends_with_total() {
                    let problem = "this is the total of those above it, and no example; remove it";
                    return Err(
                        Error::from(Invalid::field("rows", problem).at(totals.rows - 1)).into()
                    );
                }
            }
            if is_last && let Some(parser) = &parser {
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
    /// What the file has instead of lines, if it has none.
    unit: &'static str,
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
        let by_line = at_fault.map(|(row, fault)| anyhow!("{}, {fault}", self.place(row)));
        by_line.unwrap_or(error).context(self.name.clone())
    }

    /// "line 7", for a row counted from 0.
    pub fn place(&self, row: usize) -> String {
        self.line(row)
            .map_or_else(|| format!("row {}", row + 1), |line| format!("{} {line}", self.unit))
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
