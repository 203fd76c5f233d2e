//! One feature for each value of a category column.

use serde::{Deserialize, Serialize};

use super::term_counts::TermCounts;
use super::vocabulary::Vocabulary;
use crate::data::Strings;
use crate::kernel::Entry;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Categories {
    pub values: Vocabulary,
}

impl Categories {
    pub fn count(counts: &mut TermCounts, values: &Strings) {
        for value in values.iter().filter(|value| !value.is_empty()) {
            counts.begin_row();
            counts.see(value);
        }
    }

    pub fn fit(counts: &TermCounts) -> Self {
        Self { values: counts.commonest(usize::MAX).into_iter().map(|(value, _)| value).collect() }
    }

    /// A missing or unknown value has no feature.
    #[inline]
    pub fn encode(&self, value: &str, first: u32, entries: &mut Vec<Entry>) {
        entries.extend(self.values.id(value).map(|id| Entry { index: first + id, value: 1.0 }));
    }
}
