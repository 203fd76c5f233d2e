//! Reads users' files as a stream of bulk columns.
//!
//! Each format looks at the head of the file, decides how to read it, and returns a `Format`.
//! What it assumed goes to standard error.

mod aligned;
mod cells;
mod columns;
mod dialect;
mod encoding;
mod fasttext;
mod foreign;
mod format;
mod header;
mod identity;
mod input;
mod json_lines;
mod kinds;
mod libsvm;
mod numerals;
mod options;
mod parquet_cells;
mod parquet_file;
mod parquet_groups;
mod parquet_lists;
mod quotes;
mod reader;
mod records;
mod table;
mod totals;
mod truth;
mod unlabelled;

use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use identity::{Identity, file_of_upload};
use indicatif::ProgressBar;
pub use options::{Expected, FileOptions, Purpose, TrainingColumns};
pub use reader::{LineNumbers, Reader};

use self::format::{Format, Source};
use self::input::Input;
use self::options::FileFormat;
use self::unlabelled::OnlyLabelled;

pub fn open(path: &Path, options: &FileOptions, expected: Expected) -> Result<Reader> {
    let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
    let (format, progress) = understand(path, options, &expected).with_context(|| name.clone())?;
    Ok(Reader::new(name, path, format, progress, &expected))
}

/// The columns that look like numbers at the head of a file, but not in the whole of it. It is worth
/// asking once reading has failed.
pub fn late_strings(path: &Path, options: &FileOptions, mut expected: Expected) -> Vec<String> {
    expected.is_quiet = true;
    if !path.is_file() {
        return Vec::new();
    }
    match understand(path, options, &expected) {
        Ok((Format { source: Source::Text { mut splitter, parser }, .. }, _)) => {
            parser.late_strings(&mut *splitter)
        }
        _ => Vec::new(),
    }
}

fn understand(
    path: &Path,
    options: &FileOptions,
    expected: &Expected,
) -> Result<(Format, ProgressBar)> {
    let (mut format, progress) = if parquet_file::is_likely(path) {
        (parquet_file::open(path, options, expected)?, ProgressBar::hidden())
    } else {
        let input = Input::open(path, options.encoding.as_deref())?;
        let progress = input.progress.clone();
        (open_text(input, options, expected)?, progress)
    };
    if options.skip_unlabelled && expected.needs_truth() {
        format.decisions["skip_unlabelled"] = true.into();
        if let Source::Text { splitter, parser } = format.source {
            let splitter =
                Box::new(OnlyLabelled { rows: splitter, parser: parser.clone(), skipped: 0 });
            format.source = Source::Text { splitter, parser };
        }
    }
    Ok((format, progress))
}

fn open_text(input: Input, options: &FileOptions, expected: &Expected) -> Result<Format> {
    ensure!(!input.head.trim().is_empty(), "it is empty");
    match options.format.map_or_else(|| guess_format(&input.head), Ok)? {
        FileFormat::Csv => table::open(input, options, expected),
        FileFormat::Jsonl => json_lines::open(input, options, expected),
        FileFormat::Libsvm => libsvm::open(input, options, expected),
        FileFormat::Fasttext => fasttext::open(input, options, expected),
    }
}

fn guess_format(head: &str) -> Result<FileFormat> {
    Ok(if json_lines::is_likely(head) {
        FileFormat::Jsonl
    } else if fasttext::is_likely(head) {
        FileFormat::Fasttext
    } else if libsvm::is_likely(head) {
        FileFormat::Libsvm
    } else {
        foreign::check_text(head)?;
        FileFormat::Csv
    })
}
