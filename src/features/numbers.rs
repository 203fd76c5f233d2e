//! Number and vector columns, as sent or standardised.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::{Float, Kind, Numbers, plain, with_numbers};
use crate::error::Invalid;
use crate::kernel::vectorised;

/// A column that fills `kind.width()` dense features.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NumberColumn {
    pub name: String,
    pub kind: Kind,
    pub scaling: Option<Scaling>,
}

/// A feature is (x − mean) × factor, and a missing x is the mean.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scaling {
    #[serde(with = "plain")]
    pub means: Vec<f64>,
    #[serde(with = "plain")]
    pub factors: Vec<f64>,
}

impl NumberColumn {
    /// Only a raw column must have all its numbers.
    pub fn check(&self, numbers: Option<&Numbers>, rows: Range<usize>) -> Result<(), Invalid> {
        let width = self.kind.width();
        let first_missing = || {
            numbers.map_or(Some(0), |numbers| {
                numbers.first_missing(rows.start * width..rows.end * width)
            })
        };
        let Some(at) = self.scaling.is_none().then(first_missing).flatten() else { return Ok(()) };
        let problem = "is missing, and raw features use numbers as sent; send a value, or train with standard features";
        Err(Invalid::column(&self.name, problem).at(rows.start + at / width))
    }

    /// Writes a row's features at the start of each `stride` of `out`, which holds zeros.
    pub fn encode(
        &self,
        numbers: Option<&Numbers>,
        rows: Range<usize>,
        out: &mut [f32],
        stride: usize,
    ) -> Result<(), Invalid> {
        let width = self.kind.width();
        let cells = rows.start * width..rows.end * width;
        let Some(Scaling { means, factors }) = &self.scaling else {
            self.check(numbers, rows)?;
            if let Some(numbers) = numbers {
                with_numbers!(numbers, values => fill(&values[cells], width, out, stride, |_, x| x.narrow()));
            }
            return Ok(());
        };
        if let Some(numbers) = numbers {
            let (means, factors) = (&means[..width], &factors[..width]);
            vectorised!(_simd => with_numbers!(numbers, values => fill(&values[cells], width, out, stride, |at, x| {
                let feature = ((x.wide() - means[at]) * factors[at]) as f32;
                if feature.is_nan() { 0.0 } else { feature.clamp(f32::MIN, f32::MAX) }
            })));
        }
        Ok(())
    }
}

#[inline(always)]
fn fill<T: Copy>(
    values: &[T],
    width: usize,
    out: &mut [f32],
    stride: usize,
    feature: impl Fn(usize, T) -> f32,
) {
    let rows = out.chunks_mut(stride);
    if width == 1 {
        return rows.zip(values).for_each(|(row, &value)| row[0] = feature(0, value));
    }
    for (row, values) in rows.zip(values.chunks_exact(width)) {
        let (row, values) = (&mut row[..width], &values[..width]);
        for at in 0..width {
            row[at] = feature(at, values[at]);
        }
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

    pub fn see(&mut self, numbers: &Numbers) {
        let width = self.counts.len();
        let (counts, origins) = (&mut self.counts[..width], &mut self.origins[..width]);
        let (sums, squares) = (&mut self.sums[..width], &mut self.squares[..width]);
        vectorised!(_simd => with_numbers!(numbers, values => for row in values.chunks_exact(width) {
            for at in 0..width {
                let (value, present) = (row[at].wide(), !row[at].is_missing());
                origins[at] = if present & (counts[at] == 0.0) { value } else { origins[at] };
                let offset = if present { value - origins[at] } else { 0.0 };
                counts[at] += if present { 1.0 } else { 0.0 };
                sums[at] += offset;
                squares[at] += offset * offset;
            }
        }));
    }

    pub fn merge(&mut self, other: Self) {
        for at in (0..self.counts.len()).filter(|&at| other.counts[at] > 0.0) {
            if self.counts[at] == 0.0 {
                self.origins[at] = other.origins[at];
            }
            let (shift, count) = (other.origins[at] - self.origins[at], other.counts[at]);
            self.squares[at] += other.squares[at] + shift * (2.0 * other.sums[at] + count * shift);
            self.sums[at] += other.sums[at] + count * shift;
            self.counts[at] += count;
        }
    }

    /// Divides by the population deviation. A constant is only centred.
    pub fn scaling(&self) -> Scaling {
        let at_position = |at: usize| {
            let count = self.counts[at].max(1.0);
            let offset = self.sums[at] / count;
            let variance = self.squares[at] / count - offset * offset;
            (self.origins[at] + offset, if variance > 0.0 { variance.sqrt().recip() } else { 1.0 })
        };
        let (means, factors) = (0..self.counts.len()).map(at_position).unzip();
        Scaling { means, factors }
    }
}
