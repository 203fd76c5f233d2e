//! The scores that trees start from: those of the lines, calibrated and drawn towards a constant.

use super::held_out::HeldOut;
use crate::features::blocks::{Block, MOST_BINS};
use crate::features::{Encoder, PlacedBlock};
use crate::model::{Head, Planes, Predictor};
use crate::train::{Dataset, Loss, Scale, Table};

/// The lines are judged on about this many of their scores.
const JUDGED_SCORES: usize = 1 << 14;

pub struct Baseline {
    /// The lines' own, row after row.
    scores: Vec<f32>,
    planes: usize,
    scale: Scale,
    /// What turns the lines' scores into log odds.
    slope: f64,
    /// How much of them is kept. The rest is the constant model's.
    share: f64,
    constants: Vec<f64>,
}

impl Baseline {
    /// `scores` are those of the lines, out of fold and in the units of `Scale::of(data, loss)`.
    pub fn new(
        scores: Vec<f32>,
        lines: &Predictor,
        loss: Loss,
        data: &Dataset,
        table: &Table,
    ) -> Self {
        let (head, planes) = (&lines.head, lines.head.planes());
        let rows = (0..data.rows).step_by(scores.len().div_ceil(JUDGED_SCORES));
        let constants = data.constant_planes(loss, planes > 1).biases;
        let scale = Scale::of(data, loss);
        let mut baseline = Self { scores, planes, scale, slope: 1.0, share: 1.0, constants };
        let judged =
            HeldOut::of_table(table, data, head, rows.map(|row| (row, baseline.of_lines(row))));
        baseline.slope = judged.slope().unwrap_or(1.0);
        // Where lines are sure and wrong, trees are slow to undo them. So some of their work is left
        // for the trees to do again, but of a regression no more than its errors could hide.
        if trees_can_replace(&lines.encoder, table) {
            baseline.share = match head {
                Head::Number(_) => {
                    let error = judged.metrics(None, 0.0).mae.unwrap_or_default();
                    1.0 - (0.7 * error / data.target_deviation).min(0.25)
                }
                Head::TwoClasses(_) => 0.75,
                _ => 0.4,
            };
        }
        baseline
    }

    pub fn of_lines(&self, row: usize) -> impl Iterator<Item = f64> {
        self.scores[row * self.planes..][..self.planes].iter().map(|&score| self.scale.widen(score))
    }

    /// In a booster's units. A row past the end pads a block.
    pub fn start(&self, row: usize, plane: usize) -> f32 {
        let own = self.scores.get(row * self.planes + plane).copied().unwrap_or_default();
        let constant = self.scale.narrow(self.constants[plane]);
        (self.share * self.slope) as f32 * own + (1.0 - self.share) as f32 * constant
    }

    /// A booster's score in the lines' units.
    pub fn widen(&self, score: f32) -> f64 {
        self.scale.widen(score) / self.slope
    }

    /// The same for what a leaf adds.
    pub fn widen_step(&self, step: f32) -> f64 {
        self.scale.unit * f64::from(step) / self.slope
    }

    /// What is kept of the lines.
    pub fn planes(&self, lines: &Planes) -> Planes {
        let mut planes = lines.scaled(self.share);
        for (bias, constant) in planes.biases.iter_mut().zip(&self.constants) {
            *bias += (1.0 - self.share) * constant / self.slope;
        }
        planes
    }
}

fn trees_can_replace(encoder: &Encoder, table: &Table) -> bool {
    encoder.blocks().all(|PlacedBlock { block, .. }| match block {
        Block::Grid(_) => true,
        // No tree goes on with a trend.
        Block::Dates(_) => false,
        _ => {
            block.len() <= MOST_BINS
                && table.attributes.iter().any(|own| own.column == block.column())
        }
    })
}
