//! One feature for each index of a sparse column that has had a value.

use serde::{Deserialize, Serialize};

use super::index_set::UNKNOWN;
use super::{IndexSet, IndexSurvey};
use crate::data::{Float, SparseRows, plain, widen, with_sparse};
use crate::features::{Affine, Part};
use crate::kernel::Entry;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Indices {
    pub column: String,
    pub indices: IndexSet,
    pub is_scaled: bool,
    /// If it is scaled, the largest magnitude that each index had when it was added.
    #[serde(with = "plain")]
    pub divisors: Vec<f32>,
}

impl Indices {
    pub fn fit(column: String, survey: IndexSurvey) -> Self {
        let is_scaled = matches!(survey, IndexSurvey::Magnitudes(_));
        let (indices, divisors) = match survey {
            IndexSurvey::Presence(seen) => {
                (seen.ascending().map(|(index, _)| index).collect(), Vec::new())
            }
            IndexSurvey::Magnitudes(largest) => {
                largest.ascending().map(|(index, bits)| (index, f32::from_bits(bits))).unzip()
            }
        };
        Self { column, indices: IndexSet::new(indices), is_scaled, divisors }
    }

    pub fn empty(column: String, is_scaled: bool) -> Self {
        Self { column, indices: IndexSet::new(Vec::new()), is_scaled, divisors: Vec::new() }
    }

    pub fn is_sound(&self) -> bool {
        self.divisors.len() == if self.is_scaled { self.indices.len() } else { 0 }
            && self.divisors.iter().all(|&divisor| divisor > 0.0)
    }

    /// Says whether the row has an unknown index.
    #[inline]
    pub fn encode(&self, sparse: &SparseRows, row: usize, entries: &mut Vec<Entry>) -> bool {
        let span = sparse.span(row);
        let start = entries.len();
        with_sparse!(sparse, indices, values => {
            let pairs = indices[span.clone()].iter().zip(&values[span]);
            entries.extend(pairs.map(|(&index, value)| Entry {
                index: self.indices.id_or_unknown(widen(index)),
                value: value.narrow(),
            }));
        });
        // Dropping unknown indices afterwards keeps branches out of the loop of look-ups.
        let has_unknown =
            entries[start..].iter().fold(false, |any, entry| any | (entry.index == UNKNOWN));
        if has_unknown {
            entries.extract_if(start.., |entry| entry.index == UNKNOWN).for_each(drop);
        }
        if self.is_scaled {
            for entry in &mut entries[start..] {
                let scaled = entry.value / self.divisors[entry.index as usize];
                entry.value = scaled.clamp(f32::MIN, f32::MAX);
            }
        }
        has_unknown
    }

    pub fn observe(&mut self, sparse: &SparseRows, row: usize, is_taken: impl Fn(&Part) -> bool) {
        with_sparse!(sparse, indices, values => for at in sparse.span(row) {
            let index = widen(indices[at]);
            let magnitude = values[at].narrow().abs();
            if magnitude > 0.0 && self.indices.id(index).is_none() && !is_taken(&Part::Index(index)) {
                self.indices.add(index);
                if self.is_scaled {
                    self.divisors.push(magnitude);
                }
            }
        });
    }

    pub fn scaling(&self, id: usize) -> Affine {
        match self.divisors.get(id) {
            Some(&divisor) => Affine { offset: 0.0, factor: f64::from(divisor).recip() },
            None => Affine::IDENTITY,
        }
    }
}
