//! Numbers and missing values, as people and spreadsheets write them.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use super::FileOptions;
use super::dialect::usual_width;
use crate::error::quote;

const MISSING: [&str; 10] = ["?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "\\N"];
/// These could well be categories, but are no numbers.
const MISSING_NUMBERS: [&str; 6] = ["None", "none", "na", "-", "–", "."];

#[derive(Clone, Debug)]
pub struct Numerals {
    decimal: char,
    /// The other of "." and ",", if the file is known to group thousands with it.
    grouping: Option<char>,
    missing: Option<Vec<String>>,
}

impl Numerals {
    /// Plain numbers, as programs write them.
    pub fn plain(options: &FileOptions) -> Self {
        Self { decimal: '.', grouping: None, missing: options.missing.clone() }
    }

    pub fn decisions(&self) -> Value {
        json!({"decimal": self.decimal, "grouping": self.grouping, "missing": self.missing})
    }

    /// Finds the decimal mark from a table's first rows.
    pub fn of_table(rows: &[Vec<String>], delimiter: u8, options: &FileOptions) -> Result<Self> {
        let style =
            |decimal, grouping| Self { decimal, grouping: Some(grouping), ..Self::plain(options) };
        let (point, comma) = (style('.', ','), style(',', '.'));
        if let Some(mark) = &options.decimal {
            return Ok(if mark == "," { comma } else { point });
        }
        // Only columns of numbers have a say.
        let mut cells = Vec::new();
        for column in 0..usual_width(rows).0 {
            // Titles and the header have no digits, as a rule.
            let is_heading = |cell: &&str| !cell.contains(|c: char| c.is_ascii_digit());
            let all = || {
                rows.iter()
                    .filter_map(|row| row.get(column))
                    .map(String::as_str)
                    .skip_while(is_heading)
            };
            let could_be_number =
                |cell: &str| point.parse(cell).or_else(|| comma.parse(cell)).is_some();
            if all().any(|cell| cell.contains([',', '.']))
                && point.is_numeric(all(), could_be_number)
            {
                cells.extend(all());
            }
        }
        // Semicolons go with decimal commas, so there a point is in doubt as well.
        let is_in_doubt =
            |cell: &&&str| cell.contains(',') || delimiter == b';' && cell.contains('.');
        let Some(doubtful) = cells.iter().find(is_in_doubt) else {
            return Ok(Self::plain(options));
        };
        let only = |ours: &Self, theirs: &Self| {
            cells
                .iter()
                .filter(|cell| ours.parse(cell).is_some() && theirs.parse(cell).is_none())
                .count()
        };
        match (only(&point, &comma), only(&comma, &point)) {
            (0, 0) if delimiter != b',' => bail!(
                "{} could have a decimal mark or a thousands separator; say which mark is the \
                 decimal one, with --decimal , or --decimal .",
                quote(doubtful)
            ),
            _ if !cells.iter().any(|cell| cell.contains(',')) && only(&point, &comma) > 0 => {
                Ok(Self::plain(options))
            }
            (for_point, for_comma) => Ok(if for_comma > for_point { comma } else { point }),
        }
    }

    pub fn has_decimal_comma(&self) -> bool {
        self.decimal == ','
    }

    pub fn is_missing(&self, cell: &str) -> bool {
        match &self.missing {
            _ if cell.is_empty() => true,
            Some(missing) => missing.iter().any(|missing| missing == cell),
            None => cell.len() <= 4 && MISSING.contains(&cell),
        }
    }

    fn is_missing_number(&self, cell: &str) -> bool {
        self.is_missing(cell) || self.missing.is_none() && MISSING_NUMBERS.contains(&cell)
    }

    /// NaN if the cell is missing, and `None` if it is no number.
    #[inline]
    pub fn read(&self, cell: &str) -> Option<f64> {
        if self.missing.is_some() && self.is_missing(cell) {
            return Some(f64::NAN);
        }
        self.parse(cell).or_else(|| self.is_missing_number(cell).then_some(f64::NAN))
    }

    /// Whether some cells are numbers but for a few slips, which are then errors, not categories.
    pub fn are_numbers<'a>(&self, cells: impl Iterator<Item = &'a str>) -> bool {
        self.is_numeric(cells, |cell| self.parse(cell).is_some())
    }

    fn is_numeric<'a>(
        &self,
        cells: impl Iterator<Item = &'a str>,
        is_number: impl Fn(&str) -> bool,
    ) -> bool {
        let (mut numbers, mut others) = (0, 0);
        for cell in cells.filter(|cell| !self.is_missing_number(cell)) {
            *(if is_number(cell) { &mut numbers } else { &mut others }) += 1;
        }
        numbers >= 3 * others
    }

    #[inline]
    fn parse(&self, cell: &str) -> Option<f64> {
        if (self.decimal == '.' || !cell.contains('.'))
            && let Ok(number) = fast_float2::parse(cell)
        {
            return Some(number);
        }
        self.parse_formatted(cell)
    }

    /// Takes "−1 234,5", "$12", "(3.50)" and "15%".
    #[cold]
    fn parse_formatted(&self, cell: &str) -> Option<f64> {
        (cell.len() <= 64).then_some(())?;
        // Among other things, this turns full-width digits and no-break spaces into plain ones.
        let cell = &cell.nfkc().collect::<String>()[..];
        let is_ornament = |c: char| c.is_whitespace() || "$€£¥₹₩".contains(c);
        let bracketed = cell.strip_prefix('(').and_then(|cell| cell.strip_suffix(')'));
        let cell = bracketed.unwrap_or(cell).trim_matches(is_ornament);
        let signed = cell.strip_prefix(['-', '−']);
        let cell = signed.or(cell.strip_prefix('+')).unwrap_or(cell);
        let percentage = cell.strip_suffix('%');
        let cell = percentage.unwrap_or(cell).trim_matches(is_ornament);

        let (whole, fraction) = cell.split_once(self.decimal).unwrap_or((cell, ""));
        let is_separator = |c: char| Some(c) == self.grouping || " '’".contains(c);
        let groups: Vec<_> = whole.split(is_separator).collect();
        if let [first, middle @ .., last] = &groups[..] {
            // Indian groups have two digits, but for the last.
            let is_grouped = (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && last.len() == 3
                && middle.iter().all(|group| (2..=3).contains(&group.len()));
            is_grouped.then_some(())?;
        }
        let whole = groups.concat();
        whole.bytes().all(|byte| byte.is_ascii_digit()).then_some(())?;
        let sign = if bracketed.is_some() || signed.is_some() { "-" } else { "" };
        // An exponent moves the point without rounding twice.
        let exponent = if percentage.is_some() { "e-2" } else { "" };
        fast_float2::parse(format!("{sign}{whole}.{fraction}{exponent}")).ok()
    }
}
