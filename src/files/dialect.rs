//! Works out a table's delimiter and quoting.

use std::collections::BTreeMap;
use std::io::Read;

use super::FileOptions;
use super::input::Input;
use super::quotes::QuoteCheck;

/// A byte that no file is allowed to hold.
const NO_DELIMITER: u8 = 0;

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub quoting: bool,
}

impl Dialect {
    /// The delimiter that gives the most lines the same number of fields.
    pub fn of(input: &Input, options: &FileOptions) -> Self {
        let with = |delimiter| {
            let quoting =
                !options.no_quotes && (delimiter != b'\t' || has_proper_quotes(input, delimiter));
            Self { delimiter, quoting }
        };
        if let Some(delimiter) = options.delimiter {
            return with(delimiter);
        }
        // A tie goes to the last, because commas also occur in numbers and in text.
        let candidates = [b',', b'|', b';', b'\t'].map(with).into_iter().filter_map(|dialect| {
            let records = dialect.records(input, 100);
            let (width, agreeing) = usual_width(&records);
            let cells = records.iter().flatten();
            let splits_quotes =
                dialect.quoting && cells.into_iter().any(|cell| cell.matches('"').count() % 2 == 1);
            (width > 1).then(|| ((1000 * agreeing / records.len(), !splits_quotes), dialect))
        });
        candidates
            .max_by_key(|&(merit, _)| merit)
            .map_or_else(|| with(b','), |(_, dialect)| dialect)
    }

    pub fn whole_lines(input: &Input, options: &FileOptions) -> Self {
        Self {
            delimiter: NO_DELIMITER,
            quoting: !options.no_quotes && has_proper_quotes(input, NO_DELIMITER),
        }
    }

    pub fn reader<R: Read>(self, text: R) -> csv::Reader<R> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(self.delimiter).quoting(self.quoting).has_headers(false).flexible(true);
        builder.buffer_capacity(64 << 10).from_reader(text)
    }

    /// The first records that are not blank, trimmed.
    pub fn records(self, input: &Input, most: usize) -> Vec<Vec<String>> {
        let records = self.reader(input.head.as_bytes()).into_records().map_while(Result::ok);
        let records = records.filter(|record| !is_blank(record)).take(most);
        let mut records: Vec<_> =
            records.map(|record| record.iter().map(|cell| tidy(cell).into()).collect()).collect();
        if !input.is_whole && (2..most).contains(&records.len()) {
            // The head may end inside a quoted field.
            records.pop();
        }
        records
    }

    pub fn describe(self) -> String {
        match self.delimiter {
            NO_DELIMITER => "a text on each line".into(),
            b',' => "comma-separated".into(),
            b';' => "semicolon-separated".into(),
            b'\t' => "tab-separated".into(),
            other => format!("separated by {:?}", char::from(other)),
        }
    }
}

/// Spreadsheets quote fields in tab-separated files, but most programs write quotes there as plain
/// text. Taking them for text is the safe mistake, since it cannot merge lines.
fn has_proper_quotes(input: &Input, delimiter: u8) -> bool {
    let mut check = QuoteCheck::new(delimiter);
    let is_sound =
        check.see(input.head.as_bytes()).is_ok() && (!input.is_whole || check.see(&[]).is_ok());
    is_sound && check.quoted_fields > 0 && check.overruns == 0
}

/// The commonest number of fields, and how many records have it.
pub fn usual_width(records: &[Vec<String>]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    let is_comment =
        |record: &&Vec<String>| record.first().is_some_and(|first| first.starts_with("# "));
    let rows = records.iter().filter(|record| !is_comment(record));
    rows.for_each(|record| *counts.entry(record.len()).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or_default()
}

/// A lone `""` is a row of a one-column file, not a blank line.
pub fn is_blank(record: &csv::StringRecord) -> bool {
    record.iter().all(|cell| tidy(cell).is_empty())
        && (record.len() > 1 || !record.as_slice().is_empty())
}

/// Takes off spaces, and the quotes that the csv crate leaves when a space comes before them.
#[inline]
pub fn tidy(cell: &str) -> &str {
    let is_plain = |byte: Option<&u8>| byte.is_none_or(u8::is_ascii_graphic);
    if is_plain(cell.as_bytes().first()) && is_plain(cell.as_bytes().last()) {
        return cell;
    }
    let trimmed = cell.trim();
    if !cell.starts_with(' ') {
        return trimmed;
    }
    trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(trimmed)
}
