//! Encoded samples, ready for any number of epochs.

use std::ops::Range;

use hashbrown::HashMap;
use rayon::prelude::*;

use super::planes::Planes;
use crate::data::{BLOCK_ROWS, Batch, Samples, Truth, ranges};
use crate::error::{Error, Invalid, Result, refuse};
use crate::features::Encoder;
use crate::kernel::{Block, Row, vectorised};

/// About as much as a core can have on its way from memory.
const PREFETCHED_NUMBERS: usize = 2048;

/// One row as a learner meets it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Example<'a> {
    pub row: Row<'a>,
    /// The number to predict, or the position of the row's class.
    pub truth: f64,
    pub weight: f32,
}

impl Example<'_> {
    /// Rows with no weight are left out, so that they cannot count as mistakes.
    pub fn counts(&self) -> bool {
        self.weight > 0.0
    }
}

pub struct Dataset {
    /// `BLOCK_ROWS` rows each, but for the last.
    blocks: Vec<LabelledBlock>,
    pub rows: usize,
    /// 0 for regression.
    pub classes: usize,
    pub widths: (usize, usize),
    /// How many multiplications one plane needs to score every row.
    pub numbers: usize,
    /// How many rows ahead to prefetch.
    pub lookahead: usize,
    /// R², the largest ‖x‖² among rows that have any weight.
    pub squared_radius: f64,
    pub largest_weight: f64,
    pub is_weighted: bool,
}

struct LabelledBlock {
    features: Block,
    truths: Vec<f64>,
    weights: Vec<f32>,
    squared_radius: f32,
}

impl Dataset {
    pub fn encode(samples: &dyn Samples, encoder: &Encoder, classes: &[String]) -> Result<Self> {
        let positions: HashMap<&str, usize> = classes.iter().map(String::as_str).zip(0..).collect();
        let encode = |rows: Range<usize>| {
            let mut block = LabelledBlock::new(encoder, rows.len());
            samples.scan(rows.clone(), &mut |batch| {
                block.append(batch, encoder, &positions)?;
                block.features.reserve_like(rows.len());
                Ok(())
            })?;
            Ok(block)
        };
        // Collected in two steps so that the error is always the earliest row's.
        let blocks: Vec<_> =
            ranges(samples.rows(), BLOCK_ROWS).into_par_iter().map(encode).collect();
        let blocks = blocks.into_iter().collect::<Result<Vec<_>>>()?;

        let weights = || blocks.iter().flat_map(|block| &block.weights).copied();
        let largest_weight = weights().fold(0.0, f32::max).into();
        if largest_weight == 0.0 {
            refuse!(Invalid::field("weight", "is 0 in every row, so there is nothing to learn"));
        }
        let numbers = blocks.iter().map(|block| block.features.numbers()).sum();
        Ok(Self {
            rows: samples.rows(),
            classes: classes.len(),
            widths: encoder.widths(),
            numbers,
            lookahead: (PREFETCHED_NUMBERS * samples.rows() / (numbers + 1)).clamp(4, 16),
            squared_radius: blocks
                .iter()
                .map(|block| block.squared_radius)
                .fold(0.0, f32::max)
                .into(),

            largest_weight,
            is_weighted: weights().any(|weight| weight != 1.0),
            blocks,
        })
    }

    pub fn planes(&self) -> usize {
        Planes::count_for(self.classes)
    }

    /// About a millisecond's worth, so that cancelling is quick however wide the rows are.
    pub fn rows_between_reports(&self) -> usize {
        let work = (self.numbers / self.rows + 16) * self.planes();
        ((1 << 22) / work).max(1)
    }

    #[inline(always)]
    pub fn example(&self, row: usize) -> Example<'_> {
        let (block, row) = (&self.blocks[row / BLOCK_ROWS], row % BLOCK_ROWS);
        Example {
            row: block.features.row(row),
            truth: block.truths[row],
            weight: block.weights[row],
        }
    }

    #[inline(always)]
    pub fn examples(&self, rows: Range<usize>) -> impl Iterator<Item = Example<'_>> {
        rows.map(
            #[inline(always)]
            |row| self.example(row),
        )
        .filter(Example::counts)
    }
}

impl LabelledBlock {
    fn new(encoder: &Encoder, rows: usize) -> Self {
        let (truths, weights) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        Self { features: encoder.block(rows), truths, weights, squared_radius: 0.0 }
    }

    fn append(
        &mut self,
        batch: &Batch,
        encoder: &Encoder,
        classes: &HashMap<&str, usize>,
    ) -> Result<()> {
        let first = self.features.rows();
        encoder.encode(batch, &mut self.features)?;
        self.weights.extend((0..batch.rows()).map(|row| batch.weight(row) as f32));
        match batch.required_truth()? {
            Truth::Targets(targets) => self.truths.extend(targets.iter()),
            Truth::Labels(labels) => {
                for label in labels.iter() {
                    let unlisted =
                        || Error::Damaged("a sample's label is not in its upload's list".into());
                    self.truths.push(*classes.get(label).ok_or_else(unlisted)? as f64);
                }
            }
        }
        vectorised!(simd => {
            for row in first..self.features.rows() {
                let squared_norm = self.features.squared_norm(simd, row);
                if !squared_norm.is_finite() {
                    let problem = "its numbers are too large to square; train with standard features";
                    refuse!(Invalid::field("features", problem).at(row - first));
                }
                if self.weights[row] > 0.0 {
                    self.squared_radius = self.squared_radius.max(squared_norm);
                }
            }
            Ok(())
        })
    }
}
