//! The mean and spread of some numbers so far, by Welford's method.

use serde::{Deserialize, Serialize};

/// The count, the mean, and the sum of squares about it. Its methods choose between values and not
/// between branches, so that a loop over a vector's positions uses vector instructions.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Running(f64, f64, f64);

impl Running {
    /// A wild value counts as one that is ten deviations out. Should such values keep coming, the
    /// deviation soon grows to meet them. A missing one does not count.
    #[inline(always)]
    pub fn see(&mut self, value: f64) {
        let (Self(count, mean, squares), deviation) = (*self, self.deviation());
        let reach = 10.0 * if squares > 0.0 { deviation } else { mean.abs() };
        let reach = if (count >= 5.0) & (reach > 0.0) { reach } else { f64::MAX };
        let offset = if value.is_nan() { 0.0 } else { value - mean };
        let offset = if offset.abs() > reach { reach.copysign(offset) } else { offset };
        let step = offset / (count + 1.0);
        *self = Self(
            count + if value.is_nan() { 0.0 } else { 1.0 },
            mean + step,
            squares + offset * (offset - step),
        );
    }

    pub fn mean(self) -> f64 {
        self.1
    }

    #[inline(always)]
    pub fn deviation(self) -> f64 {
        (self.2 / if self.0 > 1.0 { self.0 } else { 1.0 }).sqrt()
    }

    /// As if the value had been seen too, which keeps early ones within bounds.
    #[inline(always)]
    pub(super) fn standardise(mut self, value: f64) -> f64 {
        self.see(value);
        let standard = (value - self.1) / self.deviation();
        if self.2 > 0.0 { standard } else { 0.0 }
    }

    /// The same without centring, so that zero stays zero.
    pub(super) fn shrink(mut self, value: f64) -> f64 {
        self.see(value);
        value / self.size()
    }

    /// The root mean square.
    pub(super) fn size(self) -> f64 {
        (self.1 * self.1 + self.2 / self.0.max(1.0)).sqrt()
    }
}
