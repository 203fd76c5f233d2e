//! Takes a block of rows down the trees of some conditions.

use std::ops::Range;

use super::attribute::{BLOCK_ROWS, Bins, UNSEEN};
use super::conditions::Conditions;
use crate::data::Batch;
use crate::kernel::{Entry, vectorised};

/// Fewer rows are quicker to take one at a time.
const LEAST_ROWS_TO_ROUTE: usize = 8;

#[derive(Default)]
pub struct Routes {
    rows: usize,
    /// For each attribute.
    bins: Vec<Bins>,
    /// For each tree, once a row has been encoded.
    leaves: Vec<[u8; BLOCK_ROWS]>,
    row_bins: Vec<u8>,
}

impl Routes {
    /// Begins a block.
    pub fn bin(&mut self, conditions: &Conditions, batch: &Batch, rows: Range<usize>) {
        self.rows = rows.len();
        self.leaves.clear();
        self.bins.resize(conditions.attributes.len(), [0; BLOCK_ROWS]);
        for (attribute, bins) in conditions.attributes.iter().zip(&mut self.bins) {
            attribute.bin(attribute.values(batch), rows.clone(), bins, |_, _| None);
        }
    }

    pub fn bins(&self) -> &[Bins] {
        &self.bins
    }

    /// Whether the rows are best routed together.
    pub fn are_many(&self) -> bool {
        self.rows >= LEAST_ROWS_TO_ROUTE
    }

    /// Appends the features of the block's `nth` row, with their ids counted from `first`.
    pub fn encode(
        &mut self,
        conditions: &Conditions,
        nth: usize,
        first: u32,
        entries: &mut Vec<Entry>,
    ) {
        if self.walk_if_need_be(conditions, nth, first, entries) {
            return;
        }
        if self.leaves.is_empty() {
            self.leaves.resize(conditions.tree_count(), [0; BLOCK_ROWS]);
            vectorised!(_simd => for (leaves, (_, tree)) in self.leaves.iter_mut().zip(conditions.trees()) {
                *leaves = tree.route(&self.bins);
            });
        }
        let (value, trees) = (conditions.value(), conditions.first_leaves().zip(&self.leaves));
        let index = |start: u32, leaves: &[u8; BLOCK_ROWS]| {
            first + start + u32::from(leaves[nth % BLOCK_ROWS])
        };
        entries.extend(trees.map(|(start, leaves)| Entry { index: index(start, leaves), value }));
    }

    /// The same for a row that is one of few, or that has an unseen value. Says whether it was.
    pub fn walk_if_need_be(
        &mut self,
        conditions: &Conditions,
        nth: usize,
        first: u32,
        entries: &mut Vec<Entry>,
    ) -> bool {
        let has_unseen = self.bins.iter().any(|bins| bins[nth] == UNSEEN);
        if self.are_many() && !has_unseen {
            return false;
        }
        self.row_bins.clear();
        self.row_bins.extend(self.bins.iter().map(|bins| bins[nth]));
        let value = conditions.value();
        entries.reserve(conditions.tree_count());
        if has_unseen {
            conditions.spread(&self.row_bins, |id, share| {
                entries.push(Entry { index: first + id, value: value * share })
            });
        } else {
            conditions.walk(&self.row_bins, |id| entries.push(Entry { index: first + id, value }));
        }
        true
    }
}
