//! The range within which a column's numbers are held, so that a typing error has a bounded effect.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::data::{Float, plain};

/// A trend goes on for this share of the training range, on either side of it.
const MARGIN: f64 = 0.5;
/// A bound gives way once this many of the last 32 learned rows have been in its margin or beyond.
const STRAYS_TO_WIDEN: u32 = 6;

/// For each position of a number or vector column.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Bounds {
    #[serde(with = "plain")]
    pub lows: Vec<f64>,
    #[serde(with = "plain")]
    pub highs: Vec<f64>,
    /// A bit for each recent row, which is set if its number was in a margin or beyond.
    #[serde(with = "plain")]
    strays: Vec<u32>,
}

impl Bounds {
    pub fn around(ranges: impl Iterator<Item = RangeInclusive<f64>>) -> Self {
        let mut bounds = Self::default();
        for range in ranges {
            let (low, high) = range.into_inner();
            // A number that never varied has no weight, and no scale to be held by.
            let has_width = low < high;
            bounds.lows.push(if has_width {
                low - MARGIN * (high - low)
            } else {
                f64::NEG_INFINITY
            });
            bounds.highs.push(if has_width { high + MARGIN * (high - low) } else { f64::INFINITY });
            bounds.strays.push(0);
        }
        bounds
    }

    pub fn has_width(&self, width: usize) -> bool {
        [self.lows.len(), self.highs.len(), self.strays.len()] == [width; 3]
    }

    pub fn hold(&self, position: usize, number: f64) -> f64 {
        held(number, self.lows[position], self.highs[position])
    }

    /// The position of a row's first number that is out of range.
    #[inline(always)]
    pub fn first_stray(&self, row: &[impl Float]) -> Option<usize> {
        let (lows, highs) = (&self.lows[..row.len()], &self.highs[..row.len()]);
        let is_stray = |at: usize| (row[at].wide() < lows[at]) | (row[at].wide() > highs[at]);
        // Counting vectorises, and searching does not.
        let strays: u32 = (0..row.len()).map(|at| u32::from(is_stray(at))).sum();
        if strays == 0 { None } else { (0..row.len()).find(|&at| is_stray(at)) }
    }

    /// Follows a column that grows or shifts, and says whether a bound moved. The margin moves ahead
    /// of a trend, but one row at most doubles the range, since it may itself be a mistake.
    #[inline(always)]
    pub fn observe(&mut self, row: &[impl Float]) -> bool {
        let width = row.len();
        let (lows, highs) = (&mut self.lows[..width], &mut self.highs[..width]);
        let (strays, mut latest) = (&mut self.strays[..width], 0);
        for at in 0..width {
            let (number, margin) =
                (row[at].wide(), (highs[at] - lows[at]) * MARGIN / (1.0 + 2.0 * MARGIN));
            let is_stray = (number < lows[at] + margin) | (number > highs[at] - margin);
            strays[at] = strays[at] << 1 | u32::from(is_stray);
            latest |= u32::from(is_stray);
        }
        if latest == 0 {
            return false;
        }
        let mut has_moved = false;
        for at in (0..width)
            .filter(|&at| strays[at] & 1 == 1 && strays[at].count_ones() >= STRAYS_TO_WIDEN)
        {
            let (number, low, high) = (row[at].wide(), lows[at], highs[at]);
            let beyond = |far_bound: f64| number + (number - far_bound) * MARGIN / (1.0 + MARGIN);
            if number > low.midpoint(high) {
                highs[at] = beyond(low).min(2.0 * high - low);
            } else {
                lows[at] = beyond(high).max(2.0 * low - high);
            }
            has_moved = true;
        }
        has_moved
    }
}

/// Unlike `clamp`, it cannot panic. A missing number stays missing.
#[inline(always)]
pub fn held(number: f64, low: f64, high: f64) -> f64 {
    let raised = if number < low { low } else { number };
    if raised > high { high } else { raised }
}
