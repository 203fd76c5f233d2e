//! Finds where a table begins, and whether its first row names the columns.

use hashbrown::HashSet;

use super::dialect::usual_width;
use super::numerals::Numerals;
use super::{Expected, FileOptions};

/// The start of a table.
pub struct Top {
    /// How many records come before it, such as titles and comments.
    pub titles: usize,
    pub header: Option<Vec<String>>,
    pub width: usize,
    /// The first rows of data that have the right width.
    pub rows: Vec<Vec<String>>,
    /// The columns whose cells are lists, which only Parquet has.
    pub lists: Vec<usize>,
}

impl Top {
    pub fn of(
        mut records: Vec<Vec<String>>,
        numerals: &Numerals,
        options: &FileOptions,
        expected: &Expected,
    ) -> Self {
        let (width, _) = usual_width(&records);
        complete_short_header(&mut records, width, numerals, options);
        let filled = |record: &[String]| record.iter().filter(|cell| !cell.is_empty()).count();
        // Spreadsheets pad a title with empty cells.
        let is_sparse =
            |record: &[String]| width > 1 && filled(record) <= 1 || record[0].starts_with('#');
        let has_header_at = |at: usize| {
            let rest: Vec<_> =
                records[at + 1..].iter().filter(|record| record.len() == width).collect();
            records[at].len() == width
                && options
                    .has_header()
                    .unwrap_or_else(|| is_header(&records[at], &rest, numerals, options, expected))
        };

        // Lines above a header cannot be data. Without one, only a lone cell is safely a title.
        let first_full =
            records.iter().take(50).position(|record| record.len() == width && !is_sparse(record));
        let (titles, has_header) = match first_full.filter(|&at| has_header_at(at)) {
            Some(at) => (at, true),
            None => {
                let is_title = |record: &&Vec<String>| record.len() != width && is_sparse(record);
                let titles = records.iter().take_while(is_title).count();
                (titles, titles < records.len() && has_header_at(titles))
            }
        };
        records.drain(..titles);
        let header = has_header.then(|| records.remove(0));
        records.retain(|record| record.len() == width);
        Self { titles, header, width, rows: records, lists: Vec::new() }
    }

    pub fn column(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows.iter().map(move |row| row[column].as_str())
    }
}

/// A name without its case or spacing.
pub fn loosely(name: &str) -> String {
    name.to_lowercase().split_whitespace().collect()
}

/// R gives its row names no name, and a delimiter at the end of each row adds a column too.
fn complete_short_header(
    records: &mut [Vec<String>],
    width: usize,
    numerals: &Numerals,
    options: &FileOptions,
) {
    let [first, rows @ ..] = records else { return };
    let is_name = |cell: &String| !cell.is_empty() && numerals.read(cell).is_none();
    let is_short_header = first.len() + 1 == width && first.len() > 1 && first.iter().all(is_name);
    if !is_short_header
        || options.has_header() == Some(false)
        || rows.iter().any(|row| row.len() != width)
    {
        return;
    }
    if rows.iter().all(|row| row[width - 1].is_empty()) {
        first.push(String::new());
    } else if rows.iter().map(|row| &row[0]).collect::<HashSet<_>>().len() == rows.len() {
        first.insert(0, String::new());
    }
}

/// Whether a row's numbers rise or fall in even steps, as years or wavelengths do.
fn is_scale(row: &[String], numerals: &Numerals) -> bool {
    let numbers: Vec<_> = row
        .iter()
        .filter_map(|cell| numerals.read(cell))
        .filter(|number| !number.is_nan())
        .collect();
    let [first, second, _, _, ..] = numbers[..] else { return false };
    let step = second - first;
    step != 0.0
        && numbers.windows(2).all(|pair| (pair[1] - pair[0] - step).abs() < 1e-6 * step.abs())
}

/// Each column votes on whether its first cell is unlike the others.
fn is_header(
    first: &[String],
    rest: &[&Vec<String>],
    numerals: &Numerals,
    options: &FileOptions,
    expected: &Expected,
) -> bool {
    let is_number = |cell: &str| numerals.read(cell).is_some();
    let labels = expected.label_names(options);
    let known: HashSet<_> = expected.schema.keys().map(|name| loosely(name)).collect();
    let is_known =
        |cell: &String| known.contains(&loosely(cell)) || labels.contains(&cell.as_str());
    if first.iter().any(|cell| is_known(cell) && !is_number(cell)) {
        return true;
    }
    let is_outside = |(at, cell): (usize, &String)| {
        let number = numerals.read(cell);
        let others = || rest.iter().map(|row| numerals.read(&row[at]));
        others().all(|other| other < number) || others().all(|other| other > number)
    };
    if rest.len() >= 5
        && is_scale(first, numerals)
        && 2 * first.iter().enumerate().filter(|&cell| is_outside(cell)).count() > first.len()
        && !rest.iter().any(|row| is_scale(row, numerals))
    {
        return true;
    }
    let is_name = |cell: &str| {
        cell.chars().count() <= 40 && cell.split(' ').count() <= 4 && !cell.ends_with(['.', '!'])
    };
    // pandas names unnamed columns 0, 1, 2 and so on.
    let is_position = first.len() > 2
        && first[..first.len() - 1].iter().enumerate().all(|(at, cell)| *cell == at.to_string());
    let mut votes = 0;
    for (column, cell) in first.iter().enumerate() {
        let others: Vec<_> = rest
            .iter()
            .map(|row| row[column].as_str())
            .filter(|cell| !numerals.is_missing(cell))
            .collect();
        let distinct: HashSet<_> = others.iter().copied().collect();
        votes += match cell.as_str() {
            _ if is_position => {
                if distinct.contains(cell.as_str()) {
                    0
                } else {
                    1
                }
            }
            "" => 0,
            cell if others.is_empty() => {
                if is_number(cell) {
                    -1
                } else {
                    0
                }
            }
            cell if numerals.are_numbers(others.iter().copied()) => {
                if is_number(cell) {
                    -1
                } else {
                    3
                }
            }
            cell if distinct.contains(cell) || numerals.is_missing(cell) => -3,
            cell if !is_name(cell) => -2,
            _ if 3 * distinct.len() <= others.len() => 1,
            cell => i32::from(
                !cell.contains(' ')
                    && 2 * others.iter().filter(|other| !is_name(other)).count() > others.len(),
            ),
        };
    }
    // With no sign either way, a first file most likely has a header. A later one would have had
    // names that the model knows.
    votes > 0
        || votes == 0 && expected.schema.is_empty() && !first.iter().all(|cell| is_number(cell))
}
