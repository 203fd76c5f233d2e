//! Standardising numbers: the scaling itself, and the moments that a job fits it from.

use serde::{Deserialize, Serialize};

use crate::data::{Float, Numbers, plain, with_numbers};
use crate::kernel::vectorised;

/// A feature is (what was sent − `offset`) × `factor`.
#[derive(Clone, Copy, Debug)]
pub struct Affine {
    pub offset: f64,
    pub factor: f64,
}

impl Affine {
    pub const IDENTITY: Self = Self { offset: 0.0, factor: 1.0 };

    pub fn apply(self, sent: f64) -> f64 {
        (sent - self.offset) * self.factor
    }
}

/// An [`Affine`] for each position of a vector. Until a position has had a value its mean is NaN,
/// and until it has had two different ones its factor is 0.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scaling {
    #[serde(with = "plain")]
    pub means: Vec<f64>,
    #[serde(with = "plain")]
    pub factors: Vec<f64>,
}

impl Scaling {
    pub fn unknown(width: usize) -> Self {
        Self { means: vec![f64::NAN; width], factors: vec![0.0; width] }
    }

    pub fn has_width(&self, width: usize) -> bool {
        self.means.len() == width && self.factors.len() == width
    }

    pub fn at(&self, position: usize) -> Affine {
        let mean = self.means[position];
        Affine { offset: if mean.is_nan() { 0.0 } else { mean }, factor: self.factors[position] }
    }
}

/// Gathers the mean and deviation at each position of a column.
pub struct Moments {
    counts: Vec<f64>,
    /// Sums are taken from each position's first value, so that a large offset costs no precision.
    origins: Vec<f64>,
    sums: Vec<f64>,
    squares: Vec<f64>,
}

impl Moments {
    pub fn new(width: usize) -> Self {
        let zeros = || vec![0.0; width];
        Self { counts: zeros(), origins: zeros(), sums: zeros(), squares: zeros() }
    }

    pub fn add_column(&mut self, numbers: &Numbers) {
        with_numbers!(numbers, values => self.add_rows(values));
    }

    /// `values` are row after row.
    pub fn add_rows(&mut self, values: &[impl Float]) {
        let width = self.counts.len();
        let counts = &mut self.counts[..width];
        let origins = &mut self.origins[..width];
        let sums = &mut self.sums[..width];
        let squares = &mut self.squares[..width];
        vectorised!(_simd => for row in values.chunks_exact(width.max(1)) {
            for at in 0..width {
                let value = row[at].wide();
                let is_present = !row[at].is_missing();
                origins[at] = if is_present & (counts[at] == 0.0) { value } else { origins[at] };
                let offset = if is_present { value - origins[at] } else { 0.0 };
                counts[at] += if is_present { 1.0 } else { 0.0 };
                sums[at] += offset;
                squares[at] += offset * offset;
            }
        });
    }

    pub fn merge(&mut self, other: Self) {
        for at in 0..self.counts.len() {
            let count = other.counts[at];
            if count == 0.0 {
                continue;
            }
            if self.counts[at] == 0.0 {
                self.origins[at] = other.origins[at];
            }
            let shift = other.origins[at] - self.origins[at];
            self.squares[at] += other.squares[at] + shift * (2.0 * other.sums[at] + count * shift);
            self.sums[at] += other.sums[at] + count * shift;
            self.counts[at] += count;
        }
    }

    /// Standardises each position or, given a `length`, scales them all alike so that the root mean
    /// square of the centred rows' lengths is that. A constant is only centred.
    pub fn scaling_to(&self, length: Option<f64>) -> Scaling {
        let Some(length) = length else { return self.scaling(1.0) };
        let mut scaling = self.scaling(f64::INFINITY);
        let variance: f64 = scaling.factors.iter().map(|factor| (factor * factor).recip()).sum();
        scaling.factors.fill(if variance > 0.0 { length / variance.sqrt() } else { 1.0 });
        scaling
    }

    /// Divides by the population deviation. A position that never varied gets `constant_factor`.
    pub fn scaling(&self, constant_factor: f64) -> Scaling {
        let mut scaling = Scaling::default();
        for at in 0..self.counts.len() {
            let count = self.counts[at].max(1.0);
            let offset = self.sums[at] / count;
            let variance = self.squares[at] / count - offset * offset;
            let factor = if variance > 0.0 { variance.sqrt().recip() } else { constant_factor };
            scaling.means.push(self.origins[at] + offset);
            scaling.factors.push(factor);
        }
        scaling
    }
}
