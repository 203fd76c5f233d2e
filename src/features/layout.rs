//! Where each block's features lie among all of an encoder's.
//!
//! Features are numbered from 0: the dense ones block by block, the sparse ones that were fitted
//! block by block, and then the sparse ones that have been added since, in the order that they came.

use hashbrown::HashMap;

use super::blocks::Block;
use crate::kernel::{Entry, Widths};

/// Where one block's features are, among the dense ones or among the sparse ones.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub first: usize,
    /// How many follow on from `first`.
    pub fitted: usize,
    /// The index of each later one, ascending.
    pub added: Vec<u32>,
}

impl Placement {
    pub fn len(&self) -> usize {
        self.fitted + self.added.len()
    }

    #[inline(always)]
    pub fn index(&self, id: usize) -> usize {
        if id < self.fitted { self.first + id } else { self.added[id - self.fitted] as usize }
    }

    /// Turns the block's own ids into indices.
    #[inline(always)]
    pub fn place(&self, entries: &mut [Entry]) {
        if !self.added.is_empty() {
            for entry in entries {
                entry.index = self.index(entry.index as usize) as u32;
            }
        } else if self.first > 0 {
            for entry in entries {
                entry.index += self.first as u32;
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct PlacedBlock<'a> {
    pub block: &'a Block,
    pub placement: &'a Placement,
}

/// A feature by its block, and its id there.
#[derive(Clone, Copy)]
pub struct Location {
    pub block: usize,
    pub id: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub placements: Vec<Placement>,
    pub widths: Widths,
    /// The block of each sparse feature that has been added.
    pub added: Vec<u32>,
    dense_blocks: Vec<usize>,
    /// The sparse blocks that have fitted features.
    fitted_blocks: Vec<usize>,
    blocks_by_column: HashMap<String, Vec<usize>>,
}

impl Layout {
    /// `None` if `added` does not fit the blocks.
    pub fn with_added(blocks: &[Block], added: &[u32]) -> Option<Self> {
        let mut fitted: Vec<_> = blocks.iter().map(Block::len).collect();
        for &number in added {
            let number = number as usize;
            if matches!(blocks.get(number)?, Block::Numbers(_) | Block::Conditions(_)) {
                return None;
            }
            fitted[number] = fitted[number].checked_sub(1)?;
        }
        let mut layout = Self::default();
        for (block, fitted) in blocks.iter().zip(fitted) {
            layout.push(block, fitted);
        }
        for &number in added {
            layout.add_feature(number as usize);
        }
        Some(layout)
    }

    /// Once any feature has been added, a sparse block can have no fitted ones.
    pub fn push(&mut self, block: &Block, fitted: usize) {
        let number = self.placements.len();
        let (width, blocks) = if block.is_dense() {
            (&mut self.widths.dense, &mut self.dense_blocks)
        } else {
            (&mut self.widths.sparse, &mut self.fitted_blocks)
        };
        self.placements.push(Placement { first: *width, fitted, added: Vec::new() });
        *width = width.saturating_add(fitted);
        if fitted > 0 {
            blocks.push(number);
        }
        self.blocks_by_column.entry_ref(block.column()).or_default().push(number);
    }

    pub fn add_feature(&mut self, block: usize) {
        self.placements[block].added.push(self.widths.sparse as u32);
        self.added.push(block as u32);
        self.widths.sparse += 1;
    }

    pub fn blocks_of(&self, column: &str) -> &[usize] {
        self.blocks_by_column.get(column).map_or(&[], Vec::as_slice)
    }

    pub fn locate(&self, number: usize) -> Location {
        let Some(index) = number.checked_sub(self.widths.dense) else {
            return self.locate_among(&self.dense_blocks, number);
        };
        let Some(nth) = index.checked_sub(self.widths.sparse - self.added.len()) else {
            return self.locate_among(&self.fitted_blocks, index);
        };
        let block = self.added[nth] as usize;
        let Placement { fitted, added, .. } = &self.placements[block];
        Location { block, id: fitted + added.partition_point(|&other| (other as usize) < index) }
    }

    fn locate_among(&self, blocks: &[usize], index: usize) -> Location {
        let later = blocks.partition_point(|&block| self.placements[block].first <= index);
        let block = blocks[later - 1];
        Location { block, id: index - self.placements[block].first }
    }
}
