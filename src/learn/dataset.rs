//! Encoded samples, ready for any number of epochs.

use std::ops::Range;

use hashbrown::HashMap;
use rayon::prelude::*;

use super::Loss;
use super::planes::Planes;
use crate::data::{BLOCK_ROWS, Batch, Samples, Truth, limits, ranges};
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
    pub squared_norm: f32,
    /// Which of the dataset's rows it is.
    pub position: u32,
}

impl Example<'_> {
    /// Rows with no weight are left out, so that they cannot count as mistakes.
    pub fn counts(&self) -> bool {
        self.weight > 0.0
    }
}

#[derive(Default)]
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
    /// The rows that have any weight.
    pub counted_rows: usize,
    pub mean_weight: f64,
    pub mean_squared_norm: f64,
    /// The weighted mean of each plane's targets.
    mean_targets: Vec<f64>,
    /// The spread of the numbers to predict; 1 for classes, or if there is none.
    pub target_deviation: f64,
    /// What each class's rows' weights have been multiplied by; empty if by nothing.
    pub class_weights: Vec<f64>,
}

struct LabelledBlock {
    features: Block,
    truths: Vec<f64>,
    weights: Vec<f32>,
    squared_norms: Vec<f32>,
}

impl Dataset {
    pub fn encode(
        samples: &dyn Samples,
        encoder: &Encoder,
        classes: &[String],
        class_weights: &[f64],
    ) -> Result<Self> {
        limits::JOB_NUMBERS.check(samples.rows() * (encoder.widths().0 + 1))?;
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
        let mut blocks = blocks.into_iter().collect::<Result<Vec<_>>>()?;
        for block in blocks.iter_mut().filter(|_| !class_weights.is_empty()) {
            let rows = block.weights.iter_mut().zip(&block.truths);
            rows.for_each(|(weight, &class)| *weight *= class_weights[class as usize] as f32);
        }

        let (rows, numbers) =
            (samples.rows(), blocks.iter().map(|block| block.features.numbers()).sum());
        let mut data = Self {
            rows,
            classes: classes.len(),
            widths: encoder.widths(),
            numbers,
            lookahead: (PREFETCHED_NUMBERS * rows / (numbers + 1)).clamp(4, 16),
            class_weights: class_weights.into(),
            blocks,
            ..Self::default()
        };
        data.summarise();
        if data.counted_rows == 0 {
            refuse!(Invalid::field("weight", "is 0 in every row, so there is nothing to learn"));
        }
        Ok(data)
    }

    fn summarise(&mut self) {
        let (mut total, mut norms, mut class_totals) = (0.0, 0.0, vec![0.0; self.classes]);
        let (origin, mut sum, mut squares) =
            (self.blocks.first().map_or(0.0, |block| block.truths[0]), 0.0, 0.0);
        let (mut heaviest, mut longest) = (0.0, 0.0);
        for block in &self.blocks {
            for ((&weight, &norm), &truth) in
                block.weights.iter().zip(&block.squared_norms).zip(&block.truths)
            {
                self.is_weighted |= weight != 1.0;
                if weight > 0.0 {
                    let (weight, norm) = (f64::from(weight), f64::from(norm));
                    (heaviest, longest) = (weight.max(heaviest), norm.max(longest));
                    self.counted_rows += 1;
                    (total, norms) = (total + weight, norms + norm);
                    (sum, squares) = (
                        sum + weight * (truth - origin),
                        squares + weight * (truth - origin) * (truth - origin),
                    );
                    class_totals
                        .get_mut(truth as usize)
                        .into_iter()
                        .for_each(|class| *class += weight);
                }
            }
        }
        (self.largest_weight, self.squared_radius) = (heaviest, longest);
        (self.mean_weight, self.mean_squared_norm) =
            (total / self.rows as f64, norms / self.counted_rows as f64);
        let variance = squares / total - (sum / total) * (sum / total);
        self.target_deviation =
            if self.classes == 0 && variance > 0.0 { variance.sqrt() } else { 1.0 };
        self.mean_targets = match self.classes {
            0 => vec![origin + sum / total],
            classes => class_totals[classes - self.planes()..]
                .iter()
                .map(|class| 2.0 * class / total - 1.0)
                .collect(),
        };
    }

    /// About how sharply a penalised loss curves along each weight, from up to 10,000 rows.
    pub fn curvatures(&self, loss: Loss, l2: f64) -> impl Iterator<Item = f32> + use<> {
        let (stride, mut squares) =
            (self.rows.div_ceil(10_000), vec![0.0f32; self.widths.0 + self.widths.1]);
        for example in
            (0..self.rows).step_by(stride).map(|row| self.example(row)).filter(Example::counts)
        {
            example
                .row
                .values(self.widths.0)
                .for_each(|(feature, value)| squares[feature] += example.weight * value * value);
        }
        let (l2, scale) = (l2 as f32, (loss.usual_curvature() * stride as f64) as f32);
        squares.into_iter().map(move |squares| l2 + scale * squares)
    }

    /// A row's weight without its class's.
    pub fn own_weight(&self, example: &Example) -> f64 {
        let of_class =
            self.class_weights.get(example.truth as usize).map_or(1.0, |&weight| weight as f32);
        (example.weight / of_class).into()
    }

    /// Zero weights, with the biases that then suit a loss best.
    pub fn flat_planes(&self, loss: Loss) -> Planes {
        let log_odds = |mean: f64| libm::log((1.0 + mean).max(1e-6) / (1.0 - mean).max(1e-6));
        let biases = self
            .mean_targets
            .iter()
            .map(|&mean| if loss == Loss::Log { log_odds(mean) } else { mean });
        Planes { biases: biases.collect(), ..Planes::zeros(self.planes(), self.widths) }
    }

    pub fn clip(&mut self, limit: f32) {
        self.blocks.iter_mut().for_each(|block| block.features.clip(limit));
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
    pub fn example(&self, position: usize) -> Example<'_> {
        let (block, row) = (&self.blocks[position / BLOCK_ROWS], position % BLOCK_ROWS);
        Example {
            row: block.features.row(row),
            truth: block.truths[row],
            weight: block.weights[row],
            squared_norm: block.squared_norms[row],
            position: position as u32,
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
        Self {
            features: encoder.block(rows),
            truths,
            weights,
            squared_norms: Vec::with_capacity(rows),
        }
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
                if !squared_norm.is_finite() && self.weights[row] > 0.0 {
                    let problem = "its numbers are too large to square; train with standard features";
                    refuse!(Invalid::field("features", problem).at(row - first));
                }
                self.squared_norms.push(squared_norm);
            }
            Ok(())
        })
    }
}
