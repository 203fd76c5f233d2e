//! fastText's format: on each line `__label__NAME`, and then a text.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::format::{Format, Parser, absent_columns};
use super::input::{Input, Lines, has_row};
use super::numerals::Numerals;
use super::truth::set_truth;
use super::{Expected, FileOptions};
use crate::data::{BatchBuilder, Cell, Strings, TEXT, Task};
use crate::terminal::console::note;

const PREFIX: &str = "__label__";

pub fn is_likely(head: &str) -> bool {
    let lines: Vec<_> = head.lines().filter(|line| has_row(line)).take(20).collect();
    2 * lines.iter().filter(|line| line.trim_start().starts_with(PREFIX)).count() > lines.len()
}

pub fn open(input: Input, options: &FileOptions, expected: &Expected) -> Result<Format> {
    ensure!(options.weight.is_none(), "fastText's format has no column for --weight to name");
    if expected.training().is_none() && expected.schema.keys().any(|name| name != TEXT) {
        return Err(absent_columns(expected.schema.keys().filter(|name| *name != TEXT)));
    }
    if !expected.is_quiet {
        input.progress.suspend(|| note("read as: fastText's format"));
    }
    let task = expected.needs_truth().then(|| expected.task.unwrap_or(Task::Classification));
    let numerals = Numerals::plain(options);
    let decisions = serde_json::json!({"format": "fasttext", "encoding": options.encoding});
    let parser = Arc::new(FastText { task, numerals });
    Ok(Format::of_text(Box::new(Lines::with_comments_as_rows(input)), parser, decisions, None))
}

struct FastText {
    /// `None` when labels are not wanted.
    task: Option<Task>,
    numerals: Numerals,
}

/// A line's labels, which may stand anywhere in it, and its other words.
fn split(line: &str) -> (Vec<&str>, Vec<&str>) {
    let (labels, words): (Vec<_>, _) =
        line.split_whitespace().partition(|word| word.starts_with(PREFIX));
    (labels.into_iter().map(|label| &label[PREFIX.len()..]).collect(), words)
}

impl Parser for FastText {
    fn add_row(&self, lines: &Strings, row: Range<usize>, batch: &mut BatchBuilder) -> Result<()> {
        let (labels, words) = split(lines.get(row.start));
        if let Some(task) = self.task {
            ensure!(labels.len() < 2, "has several labels, but a model takes one a row");
            set_truth(batch, task, "label", labels.first().unwrap_or(&""), &self.numerals)?;
        }
        Ok(batch.set(TEXT, Cell::String(&words.join(" ")))?)
    }

    fn is_unlabelled(&self, lines: &Strings) -> bool {
        !lines.get(0).contains(PREFIX)
    }
}
