//! What a rule needs in order to step some neighbouring planes, row after row.

use std::mem::take;
use std::ops::Range;

use super::Dataset;
use super::step::{Steps, Totals};
use crate::model::PlaneTargets;

/// Each list but `duals` has an item for each plane.
pub struct Stepper {
    pub targets: PlaneTargets,
    pub products: Vec<f32>,
    pub scores: Vec<f64>,
    pub losses: Vec<f64>,
    pub mistakes: Vec<u64>,
    pub gaps: Vec<f64>,
    /// For a dual rule, a variable for each row and plane. For another, one row that it ignores.
    pub duals: Vec<f32>,
    pub steps: Steps,
}

impl Stepper {
    pub fn new(data: &Dataset, planes: Range<usize>, is_dual: bool) -> Self {
        let count = planes.len();
        Self {
            targets: data.head.plane_targets().starting_at(planes.start),
            products: vec![0.0; count],
            scores: vec![0.0; count],
            losses: vec![0.0; count],
            mistakes: vec![0; count],
            gaps: vec![0.0; count],
            duals: vec![0.0; count * if is_dual { data.rows } else { 1 }],
            steps: Steps::zeros(count),
        }
    }

    /// Adds each plane's figures to `totals` in turn, so that the sum does not depend on how the
    /// planes were shared out, and starts afresh.
    pub fn drain_into(&mut self, totals: &mut Totals) {
        for plane in 0..self.losses.len() {
            *totals += Totals {
                mistakes: take(&mut self.mistakes[plane]),
                loss: take(&mut self.losses[plane]),
                gap: take(&mut self.gaps[plane]),
            };
        }
    }
}
