//! Decides which of a column's spellings are one value, by whether the truth differs between them.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::spellings::Keys;
use super::term_counts::TermCounts;
use crate::data::{Samples, Truth, Values};
use crate::error::Result;

/// Two spellings stay apart if their rows differ by this many standard errors.
const STANDARD_ERRORS: f64 = 3.5;

/// The counts with each value's rows under its commonest spelling.
pub fn merge(samples: &dyn Samples, column: &str, counts: TermCounts) -> Result<TermCounts> {
    let keys = Keys::for_values(counts.iter().map(|(value, _)| value));
    let mut groups = HashMap::<_, Vec<_>>::with_capacity(counts.len());
    for (value, rows) in counts.iter() {
        groups.entry(keys.of(value)).or_default().push((value, rows));
    }
    if groups.len() == counts.len() {
        drop(groups);
        return Ok(counts);
    }
    let variants = groups.values().filter(|group| group.len() > 1).flatten();
    let mut outcomes: HashMap<_, _> =
        variants.map(|&(value, _)| (value, Outcomes::default())).collect();
    samples.scan(0..samples.rows(), &mut |batch| {
        if let (Some(Values::Strings(values)), Some(truth)) = (batch.column(column), batch.truth())
        {
            for (row, value) in values.iter().enumerate() {
                if let Some(outcomes) = outcomes.get_mut(value) {
                    outcomes.add(truth, row);
                }
            }
        }
        Ok(())
    })?;

    let mut merged = TermCounts::with_rows(counts.rows);
    for mut group in groups.into_values() {
        group.sort_unstable_by_key(|&(value, rows)| (std::cmp::Reverse(rows), value));
        let (usual, _) = group[0];
        let has_meaning =
            group[1..].iter().any(|(other, _)| outcomes[usual].differ(&outcomes[other]));
        for (value, rows) in group {
            merged.add(if has_meaning { value } else { usual }, rows);
        }
    }
    Ok(merged)
}

/// The truth of the rows that have one spelling.
#[derive(Default)]
struct Outcomes {
    rows: f64,
    labels: BTreeMap<String, f64>,
    mean: f64,
    squared_deviations: f64,
}

impl Outcomes {
    fn add(&mut self, truth: &Truth, row: usize) {
        self.rows += 1.0;
        match truth {
            Truth::Labels(labels) => *self.labels.entry(labels.get(row).into()).or_default() += 1.0,
            Truth::Targets(targets) => {
                let (target, before) = (targets.get(row), self.mean);
                self.mean += (target - before) / self.rows;
                self.squared_deviations += (target - before) * (target - self.mean);
            }
        }
    }

    /// A two-sample test of the targets' means, or of each label's share.
    fn differ(&self, other: &Self) -> bool {
        let rows = self.rows + other.rows;
        let is_significant = |difference: f64, pooled_variance: f64| {
            let variance = pooled_variance * (1.0 / self.rows + 1.0 / other.rows);
            difference.abs() > STANDARD_ERRORS * variance.sqrt()
        };
        let differs_in = |label: &String| {
            let [ours, theirs] =
                [self, other].map(|of| of.labels.get(label).copied().unwrap_or(0.0));
            let share = (ours + theirs) / rows;
            is_significant(ours / self.rows - theirs / other.rows, share * (1.0 - share))
        };
        let variance = (self.squared_deviations + other.squared_deviations) / (rows - 2.0);
        // A stray row or two says nothing of what a spelling means.
        self.rows.min(other.rows) >= 5.0
            && (is_significant(self.mean - other.mean, variance)
                || self.labels.keys().chain(other.labels.keys()).any(differs_in))
    }
}
