//! Sees each row as if its features had been standardised over the recent rows.
//!
//! It only shapes the steps, and never a score. So it can follow a column wherever that goes, raw or
//! not, while the encoder stays the one that `Predict` uses.

use serde::{Deserialize, Serialize};

use crate::data::plain;
use crate::features::blocks::{Block, Numbers};
use crate::features::{Affine, Encoder, PlacedBlock, RunningMoments, Scaling};
use crate::kernel::{Entry, Row, RowBuffer, Standardised, vectorised};

const WINDOW_ROWS: u64 = 128;
/// A column has moved once its mean is this many deviations from where its weight was learned.
const MOVE_DEVIATIONS: f64 = 4.0;
/// For a column whose encoded deviation is 1 over a long run, but may be far less of late.
const LEAST_RUNNING_DEVIATION: f64 = 0.25;
/// A spread that is taken from fewer rows could be far too small.
const LEAST_ROWS: u64 = 4;
/// So that a standardised value's square is finite.
const LARGEST_VALUE: f32 = 1e15;

/// In `magnitudes`: a feature that is of about size 1 whatever was sent, and one not met yet.
const FIXED: f32 = 0.0;
const UNSEEN: f32 = -1.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preconditioner {
    /// This and the next three are of the dense features.
    scaling: Scaling,
    moments: RunningMoments,
    /// A spread is never taken to be less than it was in training.
    #[serde(with = "plain")]
    least_deviations: Vec<f64>,
    /// The mean at which each weight was last learned.
    #[serde(with = "plain")]
    anchors: Vec<f64>,
    /// The usual size of each sparse feature's values, as far as the last that has no fixed size.
    #[serde(with = "plain")]
    magnitudes: Vec<f32>,
    sparse_width: usize,
}

/// One row in the preconditioner's units.
pub struct StandardisedRow {
    values: RowBuffer,
    factors: RowBuffer,
    means: RowBuffer,
    pub largest_value: f64,
    pub squared_norm: f64,
}

impl Default for StandardisedRow {
    fn default() -> Self {
        let buffer = || RowBuffer::new(0, 1);
        Self {
            values: buffer(),
            factors: buffer(),
            means: buffer(),
            largest_value: 0.0,
            squared_norm: 0.0,
        }
    }
}

impl StandardisedRow {
    pub fn rows(&self) -> Standardised<'_> {
        Standardised {
            values: self.values.row(0),
            factors: self.factors.row(0),
            means: self.means.row(0),
        }
    }
}

impl Preconditioner {
    /// `trained` is how the dense features were spread in training, if that is known.
    pub fn new(encoder: &Encoder, trained: Option<&Scaling>) -> Self {
        let is_known = trained.is_some() || encoder.is_scaled();
        let mut preconditioner = Self {
            scaling: Scaling::default(),
            moments: if is_known {
                RunningMoments::settled(0, WINDOW_ROWS)
            } else {
                RunningMoments::new(0, WINDOW_ROWS)
            },
            least_deviations: Vec::new(),
            anchors: Vec::new(),
            magnitudes: Vec::new(),
            sparse_width: encoder.widths().sparse,
        };
        if let Some(trained) = trained {
            for (feature, (&mean, &factor)) in
                trained.means.iter().zip(&trained.factors).enumerate()
            {
                if factor > 0.0 {
                    preconditioner.push_dense(mean, factor, factor.recip());
                    continue;
                }
                // It was constant. By its first jitter, or a clock's first ticks, a later change
                // would be millions of deviations, so it is measured by its own size.
                let Affine { offset, factor } = encoder.scaling(feature);
                let size = (mean + offset * factor).abs().max(1.0);
                preconditioner.push_dense(mean, size.recip(), size);
            }
        }
        for PlacedBlock { block, placement } in encoder.blocks() {
            if let Block::Indices(_) | Block::Running(_) = block {
                let fixed = if block.is_scaled() { placement.fitted } else { 0 };
                for id in fixed..placement.len() {
                    preconditioner.free_magnitude(block, placement.index(id));
                }
            }
        }
        preconditioner.widen(encoder);
        preconditioner
    }

    pub fn fits(&self, encoder: &Encoder) -> bool {
        let dense = encoder.widths().dense;
        self.scaling.has_width(dense)
            && self.moments.has_width(dense)
            && self.least_deviations.len() == dense
            && self.anchors.len() == dense
            && self.sparse_width == encoder.widths().sparse
    }

    /// Takes in the features that an encoder has gained.
    pub fn widen(&mut self, encoder: &Encoder) {
        let widths = encoder.widths();
        for number in self.anchors.len()..widths.dense {
            match encoder.block_of(number) {
                Block::Numbers(Numbers { running: Some(_), .. }) => {
                    self.push_dense(0.0, 1.0, LEAST_RUNNING_DEVIATION);
                }
                block if block.is_scaled() => self.push_dense(0.0, 1.0, 1.0),
                _ => self.push_dense(f64::NAN, 0.0, 0.0),
            }
        }
        self.moments.widen(widths.dense);
        for index in self.sparse_width..widths.sparse {
            self.free_magnitude(encoder.block_of(widths.dense + index), index);
        }
        self.sparse_width = widths.sparse;
    }

    fn push_dense(&mut self, mean: f64, factor: f64, least_deviation: f64) {
        self.scaling.means.push(mean);
        self.scaling.factors.push(factor);
        self.least_deviations.push(least_deviation);
        self.anchors.push(mean);
    }

    /// Lets a sparse feature's size be learned, if its block does not settle that.
    fn free_magnitude(&mut self, block: &Block, index: usize) {
        let is_free = match block {
            Block::Indices(_) => true,
            Block::Running(running) => !running.is_scaled,
            _ => false,
        };
        if is_free {
            self.magnitudes.resize(self.magnitudes.len().max(index + 1), FIXED);
            self.magnitudes[index] = UNSEEN;
        }
    }

    /// For a dense feature that the encoder has just standardised afresh.
    pub fn reset(&mut self, feature: usize) {
        self.scaling.means[feature] = 0.0;
        self.scaling.factors[feature] = 1.0;
        self.anchors[feature] = 0.0;
    }

    pub fn mean(&self, feature: usize) -> f64 {
        self.scaling.at(feature).offset
    }

    /// Counts a row, and puts it into standard units.
    pub fn standardise(&mut self, row: Row, out: &mut StandardisedRow) {
        let width = self.anchors.len();
        let dense = row.dense(width);
        self.moments.observe(&mut self.scaling, dense);
        let StandardisedRow { values, factors, means, largest_value, squared_norm } = out;
        for buffer in [&mut *values, &mut *factors, &mut *means] {
            buffer.reset(width);
        }
        let new_values = values.grow(1);
        let new_factors = factors.grow(1);
        let new_means = means.grow(1);
        if self.moments.rows() >= LEAST_ROWS {
            let means = &self.scaling.means[..width];
            let factors = &self.scaling.factors[..width];
            vectorised!(_simd => for at in 0..width {
                let value = (f64::from(dense[at]) - means[at]) * factors[at];
                new_values[at] = (value as f32).clamp(-LARGEST_VALUE, LARGEST_VALUE);
                new_factors[at] = factors[at] as f32;
                new_means[at] = means[at] as f32;
            });
        }
        factors.push_sparse(|factors| {
            let factor =
                |&Entry { index, value }| Entry { index, value: self.sparse_factor(index, value) };
            factors.extend(row.entries().iter().map(factor));
        });
        values.push_sparse(|values| {
            let scaled = |(entry, factor): (&Entry, &Entry)| Entry {
                index: entry.index,
                value: (entry.value * factor.value).clamp(-LARGEST_VALUE, LARGEST_VALUE),
            };
            values.extend(row.entries().iter().zip(factors.row(0).entries()).map(scaled));
        });
        *largest_value = values.largest_magnitude().into();
        *squared_norm = vectorised!(simd => values.squared_norm(simd, 0)).into();
    }

    /// One over a sparse feature's usual size, which then moves towards this value's.
    fn sparse_factor(&mut self, index: u32, value: f32) -> f32 {
        let size = value.abs();
        let Some(magnitude) = self.magnitudes.get_mut(index as usize) else { return 1.0 };
        if *magnitude == FIXED || !size.is_normal() {
            return 1.0;
        }
        if *magnitude < 0.0 {
            *magnitude = size;
        }
        let factor = magnitude.recip();
        // The bits of an f32 follow its logarithm, so this is a geometric mean. It rises quickly,
        // but only so far for one value, and falls slowly.
        const OCTAVE: i64 = 1 << 23;
        let bits = i64::from(magnitude.to_bits());
        let distance = i64::from(size.to_bits()) - bits;
        let step = if distance > 0 { distance.min(4 * OCTAVE) / 2 } else { distance / 16 };
        *magnitude = f32::from_bits((bits + step) as u32);
        factor
    }

    pub fn is_window_full(&self) -> bool {
        self.moments.is_window_full()
    }

    /// Takes up the window's means and spreads, and returns the dense features that have moved.
    pub fn end_window(&mut self, last_row: Row) -> Vec<usize> {
        let mut moved = Vec::new();
        self.moments.refit(&mut self.scaling, last_row.dense(self.anchors.len()));
        let is_settled = self.moments.rows() > WINDOW_ROWS;
        for (feature, anchor) in self.anchors.iter_mut().enumerate() {
            let mean = self.scaling.means[feature];
            let factor = &mut self.scaling.factors[feature];
            *factor = factor.min(self.least_deviations[feature].recip());
            if !is_settled || anchor.is_nan() {
                *anchor = mean;
            } else if (mean - *anchor).abs() * *factor > MOVE_DEVIATIONS {
                *anchor = mean;
                moved.push(feature);
            }
        }
        moved
    }
}
