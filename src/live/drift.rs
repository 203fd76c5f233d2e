//! Tells from a window of gradients whether the model has gone out of date.

use serde::{Deserialize, Serialize};

use crate::data::plain;

/// The usual squared gradient is a moving mean over about this many windows.
const USUAL_WINDOWS: f64 = 64.0;
/// Errors have jumped when a window's mean squared gradient is this many times the usual one, and
/// this much more. The second keeps a few slips of a nearly perfect model from counting.
const JUMP_RATIO: f64 = 4.0;
const JUMP_MARGIN: f64 = 0.1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Drift {
    rows: f64,
    /// One for each plane.
    #[serde(with = "plain")]
    sums: Vec<f64>,
    sum_of_squares: f64,
    usual_square: Option<f64>,
    /// In the last whole window.
    pub has_error_jumped: bool,
}

impl Drift {
    /// Counts `scale` × a row's gradients. `weight` is at most 1, so that no one row can speak for a window.
    pub fn add(&mut self, gradients: &[f64], scale: f64, weight: f64) {
        self.rows += weight;
        self.sums.resize(gradients.len(), 0.0);
        for (sum, gradient) in self.sums.iter_mut().zip(gradients) {
            let gradient = scale * gradient;
            *sum += weight * gradient;
            self.sum_of_squares += weight * gradient * gradient;
        }
    }

    /// Returns how far the window's gradients agreed: about 1 / rows for noise, and 1 if all pushed
    /// the scores the same way.
    pub fn end_window(&mut self) -> f64 {
        let Self { rows, sums, sum_of_squares, usual_square, .. } = std::mem::take(self);
        self.usual_square = usual_square;
        if rows < 1.0 {
            return 0.0;
        }
        let square = sum_of_squares / rows;
        let usual = usual_square.unwrap_or(square);
        self.has_error_jumped = square > JUMP_RATIO * usual + JUMP_MARGIN;
        self.usual_square = Some(usual + (square - usual) / USUAL_WINDOWS);
        let squared_mean: f64 = sums.iter().map(|sum| (sum / rows) * (sum / rows)).sum();
        if square > 0.0 { squared_mean / square } else { 0.0 }
    }
}
