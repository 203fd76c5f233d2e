//! A dense feature for each position of a number or vector column, as sent or standardised.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::bounds::{Bounds, held};
use crate::data::{self, Float, Kind, with_numbers};
use crate::error::Invalid;
use crate::features::{RunningMoments, Scaling};
use crate::kernel::vectorised;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Numbers {
    pub column: String,
    pub kind: Kind,
    /// A missing number counts as the mean. Without a scaling it is refused, unless `allows_missing`.
    pub scaling: Option<Scaling>,
    pub allows_missing: bool,
    /// If no job fitted the scaling, it follows the rows that are learned.
    pub running: Option<Box<RunningMoments>>,
    /// Numbers are held within these before they are scaled.
    pub bounds: Option<Box<Bounds>>,
}

/// How a feature's values changed when its scaling did: new = (old − `shift`) × `ratio`.
#[derive(Clone, Copy)]
pub struct Rescaling {
    pub feature: usize,
    pub shift: f64,
    pub ratio: f64,
}

impl Numbers {
    pub fn raw(column: String, kind: Kind) -> Self {
        Self { column, kind, scaling: None, allows_missing: false, running: None, bounds: None }
    }

    pub fn scaled(column: String, kind: Kind, scaling: Scaling) -> Self {
        Self { scaling: Some(scaling), allows_missing: true, ..Self::raw(column, kind) }
    }

    /// For a column that joins a model while it learns. Rows before it lacked it, and so may later ones.
    pub fn empty(column: String, kind: Kind, is_scaled: bool) -> Self {
        let mut numbers = Self { allows_missing: true, ..Self::raw(column, kind) };
        if is_scaled {
            numbers.scaling = Some(Scaling::unknown(kind.width()));
            numbers.running = Some(Box::new(RunningMoments::new(kind.width(), u64::MAX)));
        }
        numbers
    }

    pub fn is_sound(&self) -> bool {
        let width = self.kind.width();
        (1..1 << 24).contains(&width)
            && self.scaling.as_ref().is_none_or(|scaling| scaling.has_width(width))
            && self.bounds.as_ref().is_none_or(|bounds| bounds.has_width(width))
            && self.running.as_ref().is_none_or(|running| running.has_width(width))
    }

    pub fn check(
        &self,
        numbers: Option<&data::Numbers>,
        rows: Range<usize>,
    ) -> Result<(), Invalid> {
        if self.allows_missing {
            return Ok(());
        }
        let width = self.kind.width();
        let first_missing = match numbers {
            Some(numbers) => numbers.first_missing(rows.start * width..rows.end * width),
            None => Some(0),
        };
        let Some(at) = first_missing else { return Ok(()) };
        let problem = "is missing, and raw features use numbers as sent; send a value, or train \
                       with standard features";
        Err(Invalid::column(&self.column, problem).at(rows.start + at / width))
    }

    /// Writes each row's features at the start of a `stride` of `out`.
    pub fn encode(
        &self,
        numbers: &data::Numbers,
        rows: Range<usize>,
        out: &mut [f32],
        stride: usize,
    ) {
        let width = self.kind.width();
        let cells = rows.start * width..rows.end * width;
        vectorised!(_simd => with_numbers!(numbers, values => match &self.scaling {
            None => fill(&values[cells], width, out, stride, |_, x| x.narrow()),
            Some(scaling) => {
                let means = &scaling.means[..width];
                let factors = &scaling.factors[..width];
                let scaled = |at: usize, x: f64| (((x - means[at]) * factors[at]) as f32).clamp(f32::MIN, f32::MAX);
                match self.bounds.as_deref() {
                    None => fill(&values[cells], width, out, stride, |at, x| scaled(at, x.wide())),
                    Some(Bounds { lows, highs, .. }) => {
                        let (lows, highs) = (&lows[..width], &highs[..width]);
                        fill(&values[cells], width, out, stride, |at, x| {
                            scaled(at, held(x.wide(), lows[at], highs[at]))
                        });
                    }
                }
            }
        }));
    }

    /// Lets its bounds or a running scaling follow a row, and says whether it changed. `rescaled` is told of each
    /// change that the weights should make up for. What the first rows taught is better left to
    /// shrink and grow with the scaling, which was only a guess.
    pub fn observe(
        &mut self,
        numbers: &data::Numbers,
        row: usize,
        mut rescaled: impl FnMut(Rescaling),
    ) -> bool {
        let width = self.kind.width();
        if let Some(bounds) = &mut self.bounds {
            return with_numbers!(numbers, values => bounds.observe(&values[row * width..][..width]));
        }
        let (Some(scaling), Some(running)) = (&mut self.scaling, &mut self.running) else {
            return false;
        };
        with_numbers!(numbers, values => {
            let values = &values[row * width..][..width];
            let is_widened = running.observe(scaling, values);
            if !running.is_window_full() {
                return is_widened;
            }
            let old = scaling.clone();
            running.refit(scaling, values);
            for feature in 0..width {
                if !running.is_young() && old.factors[feature] > 0.0 {
                    rescaled(Rescaling {
                        feature,
                        shift: old.at(feature).apply(scaling.means[feature]),
                        ratio: scaling.factors[feature] / old.factors[feature],
                    });
                }
            }
        });
        true
    }
}

/// A feature that comes out as NaN is missing, and so 0.
#[inline(always)]
fn fill<T: Copy>(
    values: &[T],
    width: usize,
    out: &mut [f32],
    stride: usize,
    feature: impl Fn(usize, T) -> f32,
) {
    let or_zero = |feature: f32| if feature.is_nan() { 0.0 } else { feature };
    let rows = out.chunks_mut(stride);
    if width == 1 {
        for (row, &value) in rows.zip(values) {
            row[0] = or_zero(feature(0, value));
        }
        return;
    }
    for (row, values) in rows.zip(values.chunks_exact(width)) {
        let row = &mut row[..width];
        let values = &values[..width];
        for at in 0..width {
            row[at] = or_zero(feature(at, values[at]));
        }
    }
}
