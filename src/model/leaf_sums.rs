//! What conditions add to the score of a single plane, for many rows at once.
//!
//! Writing out a feature for each tree and row would take most of a prediction's time. Taking the
//! trees one at a time gives the same sums, in the same order.

use std::ops::Range;

use super::Planes;
use crate::data::{Batch, ranges};
use crate::features::blocks::{BLOCK_ROWS, Conditions, FIRST_LEAF, Routes};
use crate::kernel::{Entry, Row, vectorised};

#[derive(Clone, Copy)]
pub struct LeafWeights<'a> {
    conditions: &'a Conditions,
    /// The sparse index of the first.
    first: u32,
    weights: &'a [f32],
}

impl<'a> LeafWeights<'a> {
    /// `None` for several planes, whose weights are added a vector at a time.
    #[inline]
    pub fn new((first, conditions): (usize, &'a Conditions), planes: &'a Planes) -> Option<Self> {
        let first = first - planes.widths().dense;
        let weights = &planes.matrix.dense_and_sparse().1[first..][..conditions.len()];
        (planes.matrix.vectors() == 1).then_some(Self { conditions, first: first as u32, weights })
    }

    /// The row without its conditions, which come last, and what they add.
    pub fn take_from(self, row: Row<'_>) -> (Row<'_>, f32) {
        let ours = self.first..self.first + self.weights.len() as u32;
        let (rest, leaves) =
            row.split_at(row.entries().partition_point(|entry| !ours.contains(&entry.index)));
        (rest, self.sum(leaves, self.first))
    }

    fn sum(self, leaves: &[Entry], first: u32) -> f32 {
        leaves
            .iter()
            .fold(0.0, |sum, leaf| sum + self.weights[(leaf.index - first) as usize] * leaf.value)
    }

    /// What they add to each of some rows.
    pub fn sums(self, batch: &Batch, rows: Range<usize>) -> Vec<f32> {
        let (conditions, value) = (self.conditions, self.conditions.value());
        let (mut routes, mut leaves, mut all) = (Routes::default(), Vec::new(), Vec::new());
        for block in ranges(rows.len(), BLOCK_ROWS) {
            routes.bin(conditions, batch, rows.start + block.start..rows.start + block.end);
            let (mut sums, mut terms) = ([0.0; BLOCK_ROWS], [0.0; FIRST_LEAF as usize]);
            vectorised!(_simd => for (start, tree) in conditions.trees().take_while(|_| routes.are_many()) {
                for (term, weight) in terms.iter_mut().zip(&self.weights[start as usize..][..tree.leaves()]) {
                    *term = weight * value;
                }
                tree.add_values(routes.bins(), std::array::from_ref(&terms), std::array::from_mut(&mut sums));
            });
            for (nth, &sum) in sums[..block.len()].iter().enumerate() {
                leaves.clear();
                let is_walked = routes.walk_if_need_be(conditions, nth, 0, &mut leaves);
                all.push(if is_walked { self.sum(&leaves, 0) } else { sum });
            }
        }
        all
    }
}
