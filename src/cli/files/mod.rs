//! Reads users' files as a stream of bulk columns.
//!
//! Each format looks at the head of the file, decides how to read it, and returns a [`Format`].
//! What it assumed goes to standard error.

mod columns;
mod dialect;
mod header;
mod input;
mod json_lines;
mod libsvm;
mod numerals;
mod options;
mod quotes;
mod reader;
mod table;
mod truth;

use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use options::{Expected, FileOptions, Purpose, TrainingColumns};
pub use reader::Reader;

use self::input::Input;
use self::options::FileFormat;
use crate::data::{BatchBuilder, FileLayout};

/// A file that has been understood.
struct Format {
    rows: Box<dyn RowSource + Send>,
    /// Every decision that affects what the rows become.
    decisions: String,
    layout: Option<FileLayout>,
}

trait RowSource {
    /// Sets the next row's cells and returns how many bytes it took, or `None` at the end.
    fn read_row(&mut self, batch: &mut BatchBuilder) -> Result<Option<usize>>;

    /// The number of the line that was read last.
    fn line(&self) -> u64;
}

pub fn open(path: &Path, options: &FileOptions, expected: Expected) -> Result<Reader> {
    let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
    let understand = || {
        let input = Input::open(path, options.encoding.as_deref())?;
        ensure!(!input.head.trim().is_empty(), "it is empty");
        let progress = input.progress.clone();
        let format = match options.format.unwrap_or_else(|| guess_format(&input.head)) {
            FileFormat::Csv => table::open(input, options, &expected),
            FileFormat::Jsonl => json_lines::open(input, options, &expected),
            FileFormat::Libsvm => libsvm::open(input, options, &expected),
        };
        let mut reader = Reader::new(name.clone(), path, format?, progress);
        reader.recount = expected.task.is_none().then(truth::Recount::default);
        Ok(reader)
    };
    understand().with_context(|| name.clone())
}

fn guess_format(head: &str) -> FileFormat {
    if json_lines::is_likely(head) {
        FileFormat::Jsonl
    } else if libsvm::is_likely(head) {
        FileFormat::Libsvm
    } else {
        FileFormat::Csv
    }
}

/// A fault of the whole file, which no line is to blame for.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unplaced(String);

fn absent_columns<'a>(names: impl IntoIterator<Item = &'a String>) -> Unplaced {
    Unplaced(format!(
        "it lacks {}, which the model was trained on",
        crate::error::list_quoted(names)
    ))
}
