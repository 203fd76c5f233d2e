//! One feature for each value of a category column.

use serde::{Deserialize, Serialize};

use crate::data::Strings;
use crate::features::term_counts::TermCounts;
use crate::features::{Part, Vocabulary};
use crate::kernel::Entry;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Categories {
    pub column: String,
    pub values: Vocabulary,
}

impl Categories {
    pub fn count(counts: &mut TermCounts, values: &Strings) {
        for value in values.iter().filter(|value| !value.is_empty()) {
            counts.begin_row();
            counts.see(value);
        }
    }

    pub fn fit(column: String, counts: &TermCounts) -> Self {
        let values = counts.commonest(usize::MAX).into_iter().map(|(value, _)| value).collect();
        Self { column, values }
    }

    /// A missing or unknown value has no feature. Says whether it is unknown.
    #[inline]
    pub fn encode(&self, value: &str, entries: &mut Vec<Entry>) -> bool {
        let Some(index) = self.values.id(value) else { return !value.is_empty() };
        entries.push(Entry { index, value: 1.0 });
        false
    }

    pub fn observe(&mut self, value: &str, is_taken: impl Fn(&Part) -> bool) {
        if !value.is_empty() && !is_taken(&Part::Category(value.into())) {
            self.values.intern(value);
        }
    }
}
