//! LIBSVM: on each line a label, and then `index:value` pairs.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use atoi::FromRadix10Checked;

use super::format::{Format, Parser, absent_columns};
use super::input::{Input, Lines, has_row};
use super::numerals::Numerals;
use super::truth::{guess_task, set_truth, truth_name};
use super::{Expected, FileOptions};
use crate::data::{BatchBuilder, Cell, SPARSE, Strings, Task};
use crate::error::quote;
use crate::terminal::console::note;
use crate::terminal::layout::word;

pub fn is_likely(head: &str) -> bool {
    let lines: Vec<_> = head.lines().filter(|line| has_row(line)).take(20).map(split).collect();
    let has_pairs = |(_, pairs): &&(Option<&str>, &str)| {
        !pairs.is_empty() && fields(pairs).take(3).all(|field| pair(field.as_bytes()).is_some())
    };
    let with_pairs = lines.iter().filter(has_pairs).count();
    with_pairs > 0 && 2 * with_pairs >= lines.iter().filter(|(_, pairs)| !pairs.is_empty()).count()
}

pub fn open(input: Input, options: &FileOptions, expected: &Expected) -> Result<Format> {
    let names_columns = expected.training().is_some_and(|columns| !columns.ignored().is_empty());
    ensure!(
        !names_columns && options.weight.is_none(),
        "a LIBSVM file has no columns for --ignore or --weight to name"
    );
    if expected.training().is_none() && expected.schema.keys().any(|name| name != SPARSE) {
        return Err(absent_columns(expected.schema.keys().filter(|name| *name != SPARSE)));
    }
    let numerals = Numerals::plain(options);
    let labels = input.head.lines().filter(|line| has_row(line)).filter_map(|line| split(line).0);
    let task = expected.task.map_or_else(|| guess_task(None, labels, &numerals), Ok)?;
    if !expected.is_quiet {
        input.progress.suspend(|| note(format_args!("read as: LIBSVM ({})", word(task))));
    }
    let task = expected.needs_truth().then_some(task);
    let decisions = serde_json::json!({
        "format": "libsvm",
        "encoding": options.encoding,
        "numerals": numerals.decisions(),
        "truth": task.map(truth_name),
    });
    let (splitter, parser) = (Box::new(Lines::new(input)), Arc::new(Libsvm { task, numerals }));
    Ok(Format::of_text(splitter, parser, decisions, None))
}

/// A line's label, if it has one, and its pairs.
fn split(line: &str) -> (Option<&str>, &str) {
    let line =
        memchr::memchr(b'#', line.as_bytes()).map_or(line, |comment| &line[..comment]).trim();
    let (first, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    if first.contains(':') { (None, line) } else { (Some(first), rest) }
}

/// Query ids are for ranking, and are no features.
fn fields(pairs: &str) -> impl Iterator<Item = &str> {
    pairs.split_ascii_whitespace().filter(|field| !field.starts_with("qid:"))
}

/// The index and value that begin some text, and what follows them.
#[inline]
fn pair(text: &[u8]) -> Option<(u64, f64, &[u8])> {
    let (index, digits) = u64::from_radix_10_checked(text);
    if digits == 0 {
        return None;
    }
    let text = text[digits..].strip_prefix(b":")?;
    let (value, length) = fast_float2::parse_partial(text).ok()?;
    let rest = &text[length..];
    rest.first().is_none_or(u8::is_ascii_whitespace).then_some((index?, value, rest))
}

struct Libsvm {
    /// `None` when labels are not wanted.
    task: Option<Task>,
    numerals: Numerals,
}

impl Parser for Libsvm {
    fn is_unlabelled(&self, lines: &Strings) -> bool {
        self.numerals.is_missing(split(lines.get(0)).0.unwrap_or_default())
    }

    fn add_row(&self, lines: &Strings, row: Range<usize>, batch: &mut BatchBuilder) -> Result<()> {
        let (label, pairs) = split(lines.get(row.start));
        if let Some(task) = self.task {
            let has_several = label.is_some_and(|label| label.contains(','));
            ensure!(!has_several, "has several labels, but a model takes one a row");
            set_truth(batch, task, "label", label.unwrap_or_default(), &self.numerals)?;
        }
        let (mut indices, mut values) =
            (Vec::with_capacity(pairs.len() / 8), Vec::with_capacity(pairs.len() / 8));
        let mut rest = pairs.as_bytes().trim_ascii_start();
        while !rest.is_empty() {
            if let Some((index, value, after)) = pair(rest) {
                indices.push(index);
                values.push(value);
                rest = after.trim_ascii_start();
                continue;
            }
            let field = pairs[pairs.len() - rest.len()..]
                .split_ascii_whitespace()
                .next()
                .unwrap_or_default();
            ensure!(
                fields(field).next().is_none(),
                "{} is not index:value; write a whole number of 0 or more, a colon and a number",
                quote(field)
            );
            rest = rest[field.len()..].trim_ascii_start();
        }
        Ok(batch.set(SPARSE, Cell::Sparse { indices: &indices, values: &values })?)
    }
}
