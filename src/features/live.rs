//! What an encoder does while its model learns a row at a time.

use std::collections::BTreeMap;

use super::encoder::{Placed, SparseColumn, Terms};
use super::growth::{GrowingColumn, Opening, Reading};
use super::ngrams::Grain;
use super::{Encoder, Level};
use crate::data::{Batch, Column, Role, Values};
use crate::error::Invalid;

impl Encoder {
    /// One with no columns yet, which takes them as they come and keeps running statistics.
    pub fn empty(level: Level, roles: BTreeMap<String, Role>) -> Self {
        let mut encoder = Self::new(Vec::new(), Vec::new(), Vec::new());
        encoder.growth.opening = Some(Opening { level, roles });
        encoder
    }

    pub fn began_empty(&self) -> bool {
        self.growth.opening.is_some()
    }

    /// Whether its features are of about size 1.
    pub fn is_scaled(&self) -> bool {
        let is_scaled = |placed: &Placed<SparseColumn>| {
            growing(&placed.column).is_none_or(|(_, is_scaled)| is_scaled)
        };
        self.growth.opening.as_ref().is_none_or(|opening| opening.level != Level::Raw)
            && self.dense.iter().all(|placed| placed.column.scaling.is_some())
            && self.sparse.iter().all(is_scaled)
    }

    /// Finds the one fault that encoding could meet in columns of the right kinds.
    pub fn check_numbers(&self, batch: &Batch) -> Result<(), Invalid> {
        self.dense.iter().try_for_each(|Placed { column, .. }| {
            column.check(batch.column(&column.name).and_then(Values::dense), 0..batch.rows())
        })
    }

    /// No fewer than the features that a batch could add.
    pub fn most_new(&self, batch: &Batch) -> usize {
        let most = |column: &Column| match &column.values {
            // Each byte may begin a word and a pair.
            Values::Strings(strings) => 2 * strings.bytes(),
            Values::Sparse(sparse) => sparse.values().len(),
            _ if self.schema.contains_key(&column.name) => 0,
            dense => dense.kind().width(),
        };
        batch.columns().iter().map(most).sum()
    }

    /// Gives features to what is new in a row.
    pub fn extend(&mut self, batch: &Batch, row: usize) {
        if self.began_empty() {
            for (nth, column) in batch.columns().iter().enumerate() {
                let kind = column.values.kind();
                if self.growth.columns.get(nth).is_none_or(|known| known.name != column.name)
                    && !self.schema.contains_key(&column.name)
                    && column.values.is_present(row)
                {
                    self.schema.insert(column.name.clone(), kind);
                    self.growth.open(&column.name, kind);
                }
            }
        } else if self.growth.columns.is_empty() {
            let begin = |Placed { column, .. }: &Placed<_>| {
                growing(column).map(|(reading, is_scaled)| {
                    GrowingColumn::new(&column.name, reading, is_scaled)
                })
            };
            self.growth.columns = self.sparse.iter().filter_map(begin).collect();
        }

        // Of a text column's two entries, the one for words comes first.
        let is_fixed = |name: &str, key: &str| match self
            .sparse
            .iter()
            .find(|placed| placed.column.name == name)
            .map(|placed| &placed.column.terms)
        {
            Some(Terms::Categories(categories)) => categories.values.id(key).is_some(),
            Some(Terms::Words(words)) => words.words.id(key).is_some(),
            Some(Terms::Indices(sparse)) => {
                key.parse().is_ok_and(|index| sparse.indices.id(index).is_some())
            }
            None => false,
        };
        self.growth.extend(batch, row, is_fixed);
    }

    pub fn observe(&mut self, batch: &Batch, row: usize) {
        self.growth.observe(batch, row);
    }
}

/// How a fitted column's new terms are read, and whether they are scaled. New runs of characters
/// are not worth their number.
fn growing(column: &SparseColumn) -> Option<(Reading, bool)> {
    match &column.terms {
        Terms::Categories(_) => Some((Reading::Category, true)),
        Terms::Words(words) if words.splitter.grain == Grain::Characters => None,
        Terms::Words(words) => Some((Reading::Text(words.splitter), !words.rarities.is_empty())),
        Terms::Indices(sparse) => Some((Reading::Indices, !sparse.divisors.is_empty())),
    }
}
