//! The size of a usual error in regression, by which a wild target is told from a real one.

use serde::{Deserialize, Serialize};

use crate::data::plain;
use crate::features::OUTLIER_DEVIATIONS;
use crate::train::quantile;

/// The first estimate is a median, of this many deviations that are not zero.
const FIRST_DEVIATIONS: usize = 7;
/// From then on it is a mean square, in which a new row counts at least as one in this many.
const MOST_ROWS: f64 = 4096.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ErrorScale {
    /// A model that knows nothing has only its first targets to go by.
    FirstTargets(#[serde(with = "plain")] Vec<f64>),
    FirstErrors(#[serde(with = "plain")] Vec<f64>),
    Known {
        rows: f64,
        mean_square: f64,
    },
}

impl ErrorScale {
    pub fn known(deviation: f64, rows: f64) -> Self {
        Self::Known { rows, mean_square: deviation * deviation }
    }

    /// 0 until anything has varied.
    pub fn size(&self) -> f64 {
        match self {
            Self::FirstTargets(targets) => quantile(&deviations(targets), 0.5),
            Self::FirstErrors(errors) => quantile(errors, 0.5),
            Self::Known { mean_square, .. } => mean_square.sqrt(),
        }
    }

    /// Counts one of the first targets. Returns their median if the model should start again from
    /// that: because they have not varied before, or because a wild one had set the scale.
    pub fn add_target(&mut self, target: f64) -> Option<f64> {
        let before = self.size();
        let Self::FirstTargets(targets) = self else { return None };
        // A long run of one value need not be kept whole.
        if targets.len() <= 2 * FIRST_DEVIATIONS || target != quantile(targets, 0.5) {
            targets.push(target);
        }
        let median = quantile(targets, 0.5);
        let is_enough = deviations(targets).len() >= FIRST_DEVIATIONS;
        let size = self.size();
        if is_enough {
            *self = Self::known(size, FIRST_DEVIATIONS as f64);
        }
        (before == 0.0 || 8.0 * size < before).then_some(median)
    }

    /// Counts a row's error, and returns the size to measure it by.
    pub fn add_error(&mut self, error: f64) -> f64 {
        match self {
            Self::FirstTargets(_) => self.size(),
            Self::FirstErrors(errors) => {
                if error != 0.0 {
                    errors.push(error.abs());
                }
                let count = errors.len();
                // It takes three to tell a wild one from the rest.
                let size = if count >= 3 { self.size() } else { 0.0 };
                if count >= FIRST_DEVIATIONS {
                    *self = Self::known(size, FIRST_DEVIATIONS as f64);
                }
                size
            }
            Self::Known { rows, mean_square } => {
                let size = mean_square.sqrt();
                let winsorised = error.abs().min(OUTLIER_DEVIATIONS * size);
                *rows = (*rows + 1.0).min(MOST_ROWS);
                *mean_square += (winsorised * winsorised - *mean_square) / *rows;
                *mean_square = mean_square.max(1e-80);
                size
            }
        }
    }
}

/// Those that are not zero, from the median.
fn deviations(targets: &[f64]) -> Vec<f64> {
    let median = quantile(targets, 0.5);
    targets
        .iter()
        .map(|target| (target - median).abs())
        .filter(|&distance| distance > 0.0)
        .collect()
}
