//! Metrics for regression.

use super::Metrics;
use super::figures::ratio;

#[derive(Default)]
pub struct ErrorTally {
    weight: f64,
    absolute_errors: f64,
    squared_errors: f64,
    mean: f64,
    /// Squared distances from the mean, kept up by Welford's method.
    spread: f64,
}

impl ErrorTally {
    pub fn add(&mut self, target: f64, weight: f64, predicted: f64) {
        if weight == 0.0 {
            return;
        }
        let error = predicted - target;
        let offset = target - self.mean;
        self.weight += weight;
        self.absolute_errors += weight * error.abs();
        self.squared_errors += weight * error * error;
        self.mean += offset * (weight / self.weight);
        self.spread += weight * offset * (target - self.mean);
    }

    pub fn metrics(self) -> Metrics {
        Metrics {
            rmse: ratio(self.squared_errors, self.weight).map(f64::sqrt),
            mae: ratio(self.absolute_errors, self.weight),
            r2: ratio(self.squared_errors, self.spread).map(|unexplained| 1.0 - unexplained),
            ..Metrics::default()
        }
    }
}
