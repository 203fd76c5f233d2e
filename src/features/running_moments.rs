//! Keeps a [`Scaling`] up with a stream of rows, whatever wild values it holds.
//!
//! The scaling is refitted at the end of each window of rows, from that window alone. Windows begin
//! short and double, so a wild value among the first rows is soon forgotten. Later ones are
//! winsorised by the scaling in force.

use serde::{Deserialize, Serialize};

use super::Scaling;
use crate::data::{Float, plain};
use crate::kernel::vectorised;

/// A value further than this many deviations from the mean is an outlier.
pub const OUTLIER_DEVIATIONS: f64 = 10.0;

/// So few rows say little of the spread, so it is widened at once to take in any value.
const FIRST_ROWS: u64 = 8;
const FIRST_WINDOW: u64 = 4;
/// A column that is mostly zero is scaled so that its other values are not outliers.
const MOST_DEVIATIONS_IN_WINDOW: f64 = 4.0;

/// The present window's moments at each position, in standardised units.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunningMoments {
    rows: u64,
    window_end: u64,
    longest_window: u64,
    #[serde(with = "plain")]
    counts: Vec<f64>,
    #[serde(with = "plain")]
    sums: Vec<f64>,
    #[serde(with = "plain")]
    squares: Vec<f64>,
    #[serde(with = "plain")]
    lows: Vec<f64>,
    #[serde(with = "plain")]
    highs: Vec<f64>,
}

impl RunningMoments {
    /// For a scaling that is unknown.
    pub fn new(width: usize, longest_window: u64) -> Self {
        let mut moments = Self {
            rows: 0,
            window_end: FIRST_WINDOW,
            longest_window,
            counts: Vec::new(),
            sums: Vec::new(),
            squares: Vec::new(),
            lows: Vec::new(),
            highs: Vec::new(),
        };
        moments.widen(width);
        moments
    }

    /// For a scaling that is right already.
    pub fn settled(width: usize, window: u64) -> Self {
        Self { rows: window, window_end: 2 * window, ..Self::new(width, window) }
    }

    pub fn widen(&mut self, width: usize) {
        self.counts.resize(width, 0.0);
        self.sums.resize(width, 0.0);
        self.squares.resize(width, 0.0);
        self.lows.resize(width, OUTLIER_DEVIATIONS);
        self.highs.resize(width, -OUTLIER_DEVIATIONS);
    }

    pub fn has_width(&self, width: usize) -> bool {
        let lists = [&self.counts, &self.sums, &self.squares, &self.lows, &self.highs];
        lists.iter().all(|list| list.len() == width)
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Whether the scaling is still little more than a guess.
    pub fn is_young(&self) -> bool {
        self.rows <= FIRST_ROWS
    }

    /// Counts a row. Says whether the scaling had to change at once, to take in one of its values.
    pub fn observe(&mut self, scaling: &mut Scaling, values: &[impl Float]) -> bool {
        self.rows = self.rows.saturating_add(1);
        let is_widened = self.take_in(scaling, values);
        let width = values.len();
        let means = &scaling.means[..width];
        let factors = &scaling.factors[..width];
        let counts = &mut self.counts[..width];
        let sums = &mut self.sums[..width];
        let squares = &mut self.squares[..width];
        let lows = &mut self.lows[..width];
        let highs = &mut self.highs[..width];
        vectorised!(_simd => for at in 0..width {
            let standard = ((values[at].wide() - means[at]) * factors[at])
                .clamp(-OUTLIER_DEVIATIONS, OUTLIER_DEVIATIONS);
            lows[at] = if standard < lows[at] { standard } else { lows[at] };
            highs[at] = if standard > highs[at] { standard } else { highs[at] };
            counts[at] += if standard.is_nan() { 0.0 } else { 1.0 };
            let standard = if standard.is_nan() { 0.0 } else { standard };
            sums[at] += standard;
            squares[at] += standard * standard;
        });
        is_widened
    }

    /// Gives a position its first mean or spread, and widens a young one.
    fn take_in(&mut self, scaling: &mut Scaling, values: &[impl Float]) -> bool {
        let all_vary = scaling.factors.iter().fold(true, |all, &factor| all & (factor > 0.0));
        if all_vary && !self.is_young() {
            return false;
        }
        let mut is_changed = false;
        for (at, value) in values.iter().enumerate() {
            if scaling.means[at].is_nan() {
                scaling.means[at] = value.wide();
            }
            let distance = (value.wide() - scaling.means[at]).abs();
            let factor = scaling.factors[at];
            let is_beyond = factor == 0.0 || self.is_young() && distance * factor > 2.0;
            if is_beyond && distance > f64::from(f32::MIN_POSITIVE) {
                let ratio = if factor == 0.0 { 0.0 } else { (distance * factor).recip() };
                scaling.factors[at] = distance.recip();
                self.sums[at] *= ratio;
                self.squares[at] *= ratio * ratio;
                self.lows[at] *= ratio;
                self.highs[at] *= ratio;
                is_changed = true;
            }
        }
        is_changed
    }

    pub fn is_window_full(&self) -> bool {
        self.rows >= self.window_end
    }

    /// Refits the scaling and begins the next window. `latest` is the last row observed.
    pub fn refit(&mut self, scaling: &mut Scaling, latest: &[impl Float]) {
        for (at, latest) in latest.iter().enumerate() {
            let factor = scaling.factors[at];
            if self.counts[at] == 0.0 || factor == 0.0 {
                continue;
            }
            let mean = self.sums[at] / self.counts[at];
            if mean.abs() == OUTLIER_DEVIATIONS && !latest.is_missing() {
                // Every value was an outlier, so the sums cannot tell where the column has gone.
                scaling.means[at] = latest.wide();
                continue;
            }
            scaling.means[at] += mean / factor;
            if self.highs[at] > self.lows[at] {
                let variance = (self.squares[at] / self.counts[at] - mean * mean).max(0.0);
                let reach = (self.highs[at] - mean).max(mean - self.lows[at]);
                let deviation = variance.sqrt().max(reach / MOST_DEVIATIONS_IN_WINDOW);
                scaling.factors[at] = (factor / deviation).min(f32::MAX.into());
            }
        }
        self.window_end = self.rows.saturating_add(self.rows.min(self.longest_window));
        self.widen(0);
        self.widen(latest.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The scaling after 256 values that go round −1, 0, 1 and 0 about `centre`, but for one.
    fn scaling_after(centre: impl Fn(usize) -> f64, wild_row: Option<usize>) -> Scaling {
        let mut scaling = Scaling::unknown(1);
        let mut moments = RunningMoments::new(1, 64);
        for row in 0..256 {
            let usual = centre(row) + [-1.0, 0.0, 1.0, 0.0][row % 4];
            let value = [if wild_row == Some(row) { 999_999_999.0 } else { usual }];
            moments.observe(&mut scaling, &value);
            if moments.is_window_full() {
                moments.refit(&mut scaling, &value);
            }
        }
        scaling
    }

    fn assert_fits(scaling: &Scaling, mean: f64) {
        assert!((scaling.means[0] - mean).abs() < 1e-6, "{scaling:?}");
        assert!((scaling.factors[0] - 2f64.sqrt()).abs() < 1e-6, "{scaling:?}");
    }

    #[test]
    fn a_wild_value_in_any_early_row_is_forgotten() {
        for row in 0..128 {
            assert_fits(&scaling_after(|_| 5.0, Some(row)), 5.0);
        }
    }

    #[test]
    fn a_shift_of_any_size_is_followed() {
        for shift in [3.0, 20.0, 1e9] {
            assert_fits(&scaling_after(|row| if row < 40 { 0.0 } else { shift }, None), shift);
        }
    }
}
