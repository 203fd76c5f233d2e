//! One feature for each value of a category column.

use serde::{Deserialize, Serialize};

use crate::data::{Kind, Role, Values};
use crate::features::spellings::Spellings;
use crate::features::term_counts::TermCounts;
use crate::features::{Part, Vocabulary};
use crate::kernel::Entry;

/// A value with a smaller share of the rows hardly moves the average.
const LEAST_SHARE: f32 = 1.0 / 128.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Categories {
    pub column: String,
    pub values: Vocabulary,
    pub spellings: Spellings,
    pub role: Role,
    /// Strings, or numbers that are codes.
    pub kind: Kind,
    /// Without it, an unseen or missing value has no feature.
    pub average: Option<Average>,
}

/// What stands in for a value that training did not see.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Average {
    /// The common values, and each one's share of the rows.
    shares: Vec<(u32, f32)>,
    /// Later values are learned as their difference from the average.
    fitted_values: u32,
    covers_missing: bool,
}

impl Categories {
    /// Of strings, matched as the role says.
    pub fn new(column: String, values: Vocabulary, role: Role) -> Self {
        let spellings = Spellings::new(role != Role::Exact);
        Self { column, values, spellings, role, kind: Kind::String, average: None }
    }

    pub fn count(counts: &mut TermCounts, values: &Values, rows: usize) {
        for row in 0..rows {
            Self::with_value(Some(values), row, |value| {
                if !value.is_empty() {
                    counts.begin_row();
                    counts.see(value);
                }
            });
        }
    }

    pub fn fit(column: String, kind: Kind, role: Role, counts: &TermCounts) -> Self {
        let values = counts.commonest(usize::MAX).into_iter().map(|(value, _)| value).collect();
        Self { kind, ..Self::new(column, values, role) }
    }

    /// `rows` includes those that had no value.
    pub fn fit_average(&mut self, counts: &TermCounts, rows: u64) {
        let share = |(value, count): (&str, u64)| {
            Some((self.values.id(value)?, count as f32 / rows as f32))
        };
        let mut shares: Vec<_> = counts.iter().filter_map(share).collect();
        shares.retain(|&(_, share)| share >= LEAST_SHARE);
        shares.sort_unstable_by_key(|&(id, _)| id);
        let fitted_values = self.values.len() as u32;
        self.average = Some(Average { shares, fitted_values, covers_missing: counts.rows >= rows });
    }

    pub fn is_sound(&self) -> bool {
        let fits = |average: &Average| {
            average.fitted_values as usize <= self.values.len()
                && average
                    .shares
                    .iter()
                    .all(|&(id, share)| id < average.fitted_values && share <= 1.0)
        };
        matches!(self.kind, Kind::String | Kind::Number) && self.average.as_ref().is_none_or(fits)
    }

    /// Passes on a row's value as a string, which is empty if it is missing.
    #[inline(always)]
    pub fn with_value<T>(values: Option<&Values>, row: usize, read: impl FnOnce(&str) -> T) -> T {
        match values {
            Some(Values::Strings(strings)) => read(strings.get(row)),
            Some(Values::Numbers(numbers)) => match numbers.get(row) {
                code if code.is_nan() => read(""),
                code if code == (code as i64) as f64 => {
                    read(itoa::Buffer::new().format(code as i64))
                }
                code => read(&code.to_string()),
            },
            _ => read(""),
        }
    }

    #[inline]
    pub fn id(&self, value: &str) -> Option<u32> {
        self.spellings.find(&self.values, value)
    }

    /// Says whether the value is unseen.
    #[inline]
    pub fn encode(&self, value: &str, entries: &mut Vec<Entry>) -> bool {
        let id = self.id(value);
        if let Some(Average { shares, fitted_values, covers_missing }) = &self.average
            && id.map_or(*covers_missing || !value.is_empty(), |id| id >= *fitted_values)
        {
            entries.extend(shares.iter().map(|&(index, value)| Entry { index, value }));
        }
        entries.extend(id.map(|index| Entry { index, value: 1.0 }));
        id.is_none() && !value.is_empty()
    }

    pub fn observe(&mut self, value: &str, is_taken: impl Fn(&Part) -> bool) {
        if !value.is_empty() && self.id(value).is_none() && !is_taken(&Part::Category(value.into()))
        {
            let id = self.values.intern(value);
            self.spellings.add(value, id);
        }
    }
}
