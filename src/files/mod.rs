//! Reads users' files as a stream of bulk columns.
//!
//! Each format looks at the head of the file, decides how to read it, and returns a `Format`.
//! What it assumed goes to standard error.

mod columns;
mod dialect;
mod format;
mod header;
mod identity;
mod input;
mod json_lines;
mod libsvm;
mod numerals;
mod options;
mod quotes;
mod reader;
mod records;
mod table;
mod truth;

use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use identity::{Identity, file_of_upload};
pub use options::{Expected, FileOptions, Purpose, TrainingColumns};
pub use reader::Reader;

use self::input::Input;
use self::options::FileFormat;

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
