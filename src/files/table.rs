//! CSV, TSV and other delimited text.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use serde_json::json;

use super::columns::{Columns, Use};
use super::dialect::{Dialect, is_blank, tidy};
use super::format::{Format, Parser, Splitter};
use super::header::Top;
use super::input::{Input, NOT_UTF8};
use super::numerals::Numerals;
use super::quotes::{Checked, QuoteCheck};
use super::truth::{set_truth, set_weight};
use super::{Expected, FileOptions};
use crate::data::{BatchBuilder, Cell, FileLayout, Kind, Strings};
use crate::error::{Error, Invalid, list_quoted, quote};
use crate::terminal::console::note;
use crate::terminal::layout::{count, word};

/// How many rows decide what the columns hold.
const SAMPLE_ROWS: usize = 2000;

pub fn open(input: Input, options: &FileOptions, expected: &Expected) -> Result<Format> {
    let mut dialect = Dialect::of(&input, options);
    if options.delimiter.is_none()
        && are_bare_texts(&dialect.records(&input, SAMPLE_ROWS), expected)
    {
        dialect = Dialect::whole_lines(&input, options);
    }
    let records = dialect.records(&input, SAMPLE_ROWS);
    if records.is_empty() {
        bail!("it has no rows");
    }
    let numerals = Numerals::of_table(&records, dialect.delimiter, options)?;
    let top = Top::of(records, &numerals, options, expected);
    let columns = Columns::of(&top, &numerals, options, expected)?;
    input.progress.suspend(|| describe(dialect, &top, &numerals, &columns, expected));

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
    let label = match columns.vector {
        None => columns.named(|used| matches!(used, Use::Truth(_))).pop(),
        Some(_) => None,
    };
    let layout = label.map(|label| FileLayout {
        columns: columns.names.clone(),
        label_column: label.into(),
        ignored_columns: columns.ignored.clone(),
    });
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
    Ok(Format {
        splitter: Box::new(rows),
        parser: Arc::new(Cells { numerals, columns }),
        decisions,
        layout,
    })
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
    dialect: Dialect,
    top: &Top,
    numerals: &Numerals,
    columns: &Columns,
    expected: &Expected,
) {
    let mut facts = vec![dialect.describe()];
    facts.extend((top.titles > 0).then(|| format!("{} skipped", count(top.titles, "title line"))));
    facts.push(if top.header.is_some() { "a header" } else { "no header" }.into());
    facts.extend(numerals.has_decimal_comma().then(|| "decimal commas".into()));
    for (name, used) in columns.names.iter().zip(&columns.uses) {
        if let Use::Truth(task) = used {
            facts.push(format!("label {} ({})", quote(name), word(task)));
        }
    }
    note(format_args!("read as: {}", facts.join(", ")));
    let kinds =
        [("numbers", Use::Number), ("categories or text", Use::String), ("not used", Use::Skip)];
    for (kind, wanted) in
        kinds.into_iter().filter(|&(_, used)| used == Use::Skip || expected.training().is_some())
    {
        let names = columns.named(|used| used == wanted);
        if !names.is_empty() {
            note(format_args!("{kind}: {}", list_quoted(names)));
        }
    }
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

struct Cells {
    numerals: Numerals,
    columns: Columns,
}

impl Parser for Cells {
    fn add_row(&self, cells: &Strings, row: Range<usize>, batch: &mut BatchBuilder) -> Result<()> {
        let (Self { numerals, columns }, mut vector) = (self, Vec::new());
        for ((at, name), &used) in row.zip(&columns.names).zip(&columns.uses) {
            let cell = tidy(cells.get(at));
            let number = || numerals.read(cell).ok_or_else(|| not_a_number(name, cell));
            match used {
                Use::Skip => {}
                Use::Number => batch.set(name, Cell::Number(number()?))?,
                Use::String => batch
                    .set(name, Cell::String(if numerals.is_missing(cell) { "" } else { cell }))?,
                Use::VectorPart => vector.push(number()?),
                Use::Truth(task) => set_truth(batch, task, name, cell, numerals)?,
                Use::Weight => set_weight(batch, name, cell, numerals)?,
            }
        }
        Ok(columns.vector.iter().try_for_each(|name| batch.set(name, Cell::Vector(&vector)))?)
    }
}

#[cold]
fn not_a_number(column: &str, cell: &str) -> Error {
    let problem = format!(
        "{} is not a number, unlike the column's other values; fix or remove the row, list it in --missing, or \
         train a new model with the column in --category",
        quote(cell)
    );
    Invalid::column(column, problem).into()
}
