//! Tells a column of numbers with a few slips from a column of strings that often look like numbers.

use hashbrown::HashMap;

use super::numerals::Numerals;

/// With up to this many distinct values, a column is no measurement.
const FEW_VALUES: usize = 12;

#[derive(Default)]
pub struct KindSurvey {
    numbers: usize,
    others: usize,
    /// The first few distinct values of each sort, and how often each came.
    first_numbers: HashMap<String, usize>,
    first_others: HashMap<String, usize>,
    padded_codes: usize,
    code_length: Option<usize>,
    has_uneven_digits: bool,
}

impl KindSurvey {
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>, numerals: &Numerals) -> Self {
        let mut survey = Self::default();
        cells.for_each(|cell| survey.add(cell, numerals));
        survey
    }

    pub fn add(&mut self, cell: &str, numerals: &Numerals) {
        let (count, first_values) = match numerals.read(cell) {
            Some(number) if number.is_nan() => return,
            Some(_) => (&mut self.numbers, &mut self.first_numbers),
            None => (&mut self.others, &mut self.first_others),
        };
        *count += 1;
        if first_values.len() <= FEW_VALUES {
            *first_values.entry_ref(cell).or_default() += 1;
        }
        // Four digits may as well be a time of day, so the server is left to try them as codes.
        let is_code = cell.len() >= 5 && cell.bytes().all(|byte| byte.is_ascii_digit());
        self.has_uneven_digits |=
            !is_code || *self.code_length.get_or_insert(cell.len()) != cell.len();
        self.padded_codes += usize::from(is_code && cell.starts_with('0'));
    }

    pub fn holds_numbers(&self) -> bool {
        let are_mostly_words = self.numbers < 3 * self.others;
        // As in 0, 1, 2 and "3+".
        let are_levels = self.first_numbers.len() + self.first_others.len() <= FEW_VALUES
            && self.first_others.values().any(|&count| count >= 3);
        // As in tickets, of which some have letters.
        let are_names = self.first_others.len() > FEW_VALUES && 20 * self.others > self.numbers;
        let are_padded_codes = self.padded_codes > 0 && !self.has_uneven_digits;
        !(are_mostly_words || are_levels || are_names || are_padded_codes)
    }
}
