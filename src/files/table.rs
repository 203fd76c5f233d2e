//! CSV, TSV and other delimited text.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use serde_json::json;

use super::cells::Cells;
use super::columns::Columns;
use super::dialect::{Dialect, is_blank, tidy, usual_width};
use super::format::{Format, Splitter};
use super::header::Top;
use super::input::{Input, NOT_UTF8};
use super::numerals::Numerals;
use super::quotes::{Checked, QuoteCheck};
use super::{Expected, FileOptions, aligned};
use crate::data::{Kind, Strings};
use crate::terminal::console::note;
use crate::terminal::layout::count;

/// How many rows decide what the columns hold.
const SAMPLE_ROWS: usize = 2000;

pub fn open(mut input: Input, options: &FileOptions, expected: &Expected) -> Result<Format> {
    let mut dialect = Dialect::of(&input, options);
    let mut separation = dialect.describe();
    if options.delimiter.is_none() {
        let records = dialect.records(&input, SAMPLE_ROWS);
        if are_bare_texts(&records, expected) {
            dialect = Dialect::whole_lines(&input, options);
            separation = dialect.describe();
        } else if may_be_aligned(&records, dialect) && aligned::is_likely(&input.head) {
            input = aligned::as_tab_separated(input);
            dialect = Dialect { delimiter: b'\t', quoting: !options.no_quotes };
            separation = "separated by spaces".into();
        }
    }
    let records = dialect.records(&input, SAMPLE_ROWS);
    let record_count = records.len();
    if records.is_empty() {
        bail!("it has no rows");
    }
    let numerals = Numerals::of_table(&records, dialect.delimiter, options)?;
    let top = Top::of(records, &numerals, options, expected);
    if top.header.is_some() && record_count == top.titles + 1 && expected.needs_truth() {
        bail!("it has a header but no rows; pass --no-header if that line is one");
    }
    let columns = Columns::of(&top, &numerals, options, expected)?;
    if !expected.is_quiet {
        input.progress.suspend(|| describe(separation, &top, &numerals, &columns, expected));
    }

    let decisions = json!({
        "format": "table",
        "encoding": options.encoding,
        "delimiter": dialect.delimiter,
        "quoting": dialect.quoting,
        "numerals": numerals.decisions(),
        "titles": top.titles,
        "header": top.header,
        "columns": columns.decisions(),
    });
    let layout = columns.layout();
    let check = dialect.quoting.then(|| QuoteCheck::new(dialect.delimiter));
    let mut rows = Table {
        csv: dialect.reader(Checked(input.text, check)),
        record: csv::StringRecord::new(),
        header: top.header,
        width: columns.names.len(),
        keeps_gaps: false,
        blank_lines: None,
    };
    for _ in 0..top.titles + usize::from(rows.header.is_some()) {
        rows.read_record()?;
    }
    rows.keeps_gaps = !expected.needs_truth();
    Ok(Format::of_text(Box::new(rows), Arc::new(Cells { numerals, columns }), decisions, layout))
}

/// No delimiter splits it, or only tabs do and runs of spaces are left within the cells.
fn may_be_aligned(records: &[Vec<String>], dialect: Dialect) -> bool {
    let has_gap = |record: &&Vec<String>| record.iter().any(|cell| cell.contains("  "));
    usual_width(records).0 == 1
        || dialect.delimiter == b'\t' && 2 * records.iter().filter(has_gap).count() > records.len()
}

/// Whether the rows to predict for a model of one string column are just its values, whose commas
/// delimit nothing. A table would have that column's name, or labels.
fn are_bare_texts(records: &[Vec<String>], expected: &Expected) -> bool {
    let is_known =
        |cell: &String| expected.labels.contains(cell) || expected.schema.contains_key(cell);
    let has_labels =
        2 * records.iter().filter(|record| record.iter().any(is_known)).count() > records.len();
    let has_header = records.iter().take(10).any(|record| {
        record.len() > 1 && record.iter().any(|cell| expected.schema.contains_key(cell))
    });
    let is_lone_string = expected.schema.values().eq([&Kind::String]);
    !expected.needs_truth()
        && is_lone_string
        && !expected.labels.is_empty()
        && !has_labels
        && !has_header
}

fn describe(
    separation: String,
    top: &Top,
    numerals: &Numerals,
    columns: &Columns,
    expected: &Expected,
) {
    let mut facts = vec![separation];
    facts.extend((top.titles > 0).then(|| format!("{} skipped", count(top.titles, "title line"))));
    facts.push(if top.header.is_some() { "a header" } else { "no header" }.into());
    facts.extend(numerals.has_decimal_comma().then(|| "decimal commas".into()));
    note(format_args!("read as: {}{}", facts.join(", "), columns.describe_truth()));
    columns.note_uses(expected);
}

struct Table {
    csv: csv::Reader<Checked>,
    record: csv::StringRecord,
    header: Option<Vec<String>>,
    width: usize,
    /// Whether a row with nothing in it is still a row, so that predictions line up with the input.
    keeps_gaps: bool,
    /// If `record` has been read but not used, how many blank lines before it are yet to be rows.
    blank_lines: Option<u64>,
}

impl Table {
    /// Reads the next record that is not blank, if there is one.
    fn read_record(&mut self) -> Result<bool> {
        loop {
            let found = self.csv.read_record(&mut self.record).map_err(|error| {
                match error.into_kind() {
                    csv::ErrorKind::Io(error) => error.into(),
                    _ => anyhow!(NOT_UTF8),
                }
            })?;
            let is_gap = self.keeps_gaps && self.record.len() == self.width;
            if !found || is_gap || !is_blank(&self.record) {
                return Ok(found);
            }
        }
    }

    /// Moves on to the next row, if there is one, and says whether it is a blank line. In a file of
    /// one column that is a missing value, though the csv crate skips it.
    fn advance(&mut self) -> Result<Option<bool>> {
        if self.blank_lines.is_none() {
            let before = self.csv.position().line();
            if !self.read_record()? {
                return Ok(None);
            }
            if !self.keeps_gaps || self.width > 1 {
                return Ok(Some(false));
            }
            self.blank_lines = Some(self.line() - before);
        }
        self.blank_lines = self.blank_lines.and_then(|lines| lines.checked_sub(1));
        Ok(Some(self.blank_lines.is_some()))
    }

    /// Joining files end to end repeats their header, and any byte-order mark before its quotes.
    fn is_at_header(&self) -> bool {
        let cells = self.record.iter().map(|cell| {
            tidy(cell.strip_prefix('\u{feff}').map_or(cell, |rest| rest.trim_matches('"')))
        });
        self.header.as_ref().is_some_and(|header| cells.eq(header))
    }
}

impl Splitter for Table {
    fn split_row(&mut self, cells: &mut Strings) -> Result<bool> {
        while let Some(is_blank_line) = self.advance()? {
            if !is_blank_line && self.is_at_header() {
                continue;
            }
            let (record, width) = (&self.record, self.width);
            if record.len() != width && record.get(0).is_some_and(|first| first.starts_with('#')) {
                continue;
            }
            if record.len() < width || record.iter().skip(width).any(|cell| !tidy(cell).is_empty())
            {
                let found = count(record.len(), "field");
                bail!(
                    "has {found} where the other lines have {width}; quote any field that holds the delimiter, and leave a missing one empty"
                );
            }
            if is_blank_line {
                cells.push("");
            } else {
                let ends = (0..width).filter_map(|cell| Some(record.range(cell)?.end));
                cells.push_joined(record.as_slice(), ends);
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn line(&self) -> u64 {
        let within = memchr::memchr_iter(b'\n', self.record.as_slice().as_bytes()).count() as u64;
        self.csv.position().line() - 1 - within - self.blank_lines.map_or(0, |lines| lines + 1)
    }
}
