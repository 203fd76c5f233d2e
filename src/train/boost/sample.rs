//! The rows that one tree is grown on. A row with a large gradient is likelier to be taken, and
//! counts for less if it is (Ibragimov and Gusev, 2019).

use super::gradients::{Derivatives, Numbers};
use super::lanes::Lanes;
use crate::features::blocks::{BLOCK_ROWS, Bins};
use crate::kernel::LANES;

/// Gives some chance to a row whose gradient happens to be small.
const CURVATURE_IMPORTANCE: f32 = 0.3;

#[derive(Default)]
pub struct Sample {
    pub lanes: Lanes,
    /// Each row's coarse bins.
    pub bins: Vec<[u8; LANES]>,
    /// Each row's weight, over its chance of being taken.
    pub weights: Vec<f32>,
    /// Row after row, each plane's gradient and curvature, times that.
    pub derivatives: Vec<[f32; 2]>,
    /// The sum over all the rows, from which the next sample takes its chances.
    pub total_importance: f64,
}

/// How rows are drawn for one tree.
#[derive(Clone, Copy)]
pub struct Draw {
    pub seed: u32,
    /// A row's chance is its importance times this.
    pub chance: f32,
}

impl Sample {
    pub fn restart(&mut self, lanes: Lanes) {
        self.lanes = lanes;
        self.bins.clear();
        self.weights.clear();
        self.derivatives.clear();
        self.total_importance = 0.0;
    }

    #[inline(always)]
    pub fn draw_from(
        &mut self,
        (first_row, block): (usize, &[Bins]),
        Derivatives { gradients, curvatures }: &Derivatives,
        weights: &Numbers,
        draw: Draw,
    ) {
        let mut importances = [0.0; BLOCK_ROWS];
        for (gradients, curvatures) in gradients.iter().zip(curvatures) {
            for row in 0..BLOCK_ROWS {
                importances[row] +=
                    gradients[row] * gradients[row] + CURVATURE_IMPORTANCE * curvatures[row];
            }
        }
        let (mut factors, mut is_taken) = ([0.0; BLOCK_ROWS], [0u8; BLOCK_ROWS]);
        for row in 0..BLOCK_ROWS {
            importances[row] = importances[row].sqrt() * weights[row];
            let chance = importances[row] * draw.chance;
            is_taken[row] = u8::from(uniform(draw.seed, (first_row + row) as u32) < chance);
            factors[row] = weights[row] / if chance < 1.0 { chance } else { 1.0 };
        }
        self.total_importance += f64::from(sum(importances));

        let (mut taken, mut count) = ([0u8; BLOCK_ROWS], 0);
        for (row, is_taken) in is_taken.into_iter().enumerate() {
            taken[count % BLOCK_ROWS] = row as u8;
            count += usize::from(is_taken);
        }
        let rows = || taken[..count].iter().map(|&row| usize::from(row) % BLOCK_ROWS);
        let (before, planes) = (self.bins.len(), gradients.len());
        self.weights.extend(rows().map(|row| factors[row]));
        self.derivatives.resize((before + count) * planes, [0.0; 2]);
        for plane in 0..planes {
            let (gradients, curvatures) = (&gradients[plane], &curvatures[plane]);
            for (all, row) in
                self.derivatives[before * planes..].chunks_exact_mut(planes).zip(rows())
            {
                all[plane] = [gradients[row] * factors[row], curvatures[row] * factors[row]];
            }
        }
        self.bins.resize(before + count, [0; LANES]);
        for first in (0..self.lanes.width).step_by(4) {
            let mut columns = [[0; BLOCK_ROWS]; 4];
            for (column, lane) in columns.iter_mut().zip(first..) {
                *column = self.lanes.coarse_bins(lane, block);
            }
            for (bins, row) in self.bins[before..].iter_mut().zip(rows()) {
                bins.as_chunks_mut().0[first / 4] =
                    [columns[0][row], columns[1][row], columns[2][row], columns[3][row]];
            }
        }
    }
}

/// Between 0 and 1, from a hash that vectorises.
#[inline(always)]
fn uniform(seed: u32, row: u32) -> f32 {
    let mixed = (row ^ seed).wrapping_mul(0x9e37_79b1);
    let mixed = (mixed ^ (mixed >> 15) ^ seed.rotate_left(16)).wrapping_mul(0x85eb_ca6b);
    let mixed = (mixed ^ (mixed >> 13)).wrapping_mul(0xc2b2_ae35);
    ((mixed >> 8) as i32 as f32 + 0.5) / (1 << 24) as f32
}

/// By halves, which is one order on every instruction set.
#[inline(always)]
fn sum(mut numbers: Numbers) -> f32 {
    for half in [128, 64, 32, 16, 8, 4, 2, 1] {
        for at in 0..half {
            numbers[at] += numbers[at + half];
        }
    }
    numbers[0]
}
