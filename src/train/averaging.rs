//! Planes that can also give the mean of their values after every step.
//!
//! Over n steps that end at w, those values add up to n·w − Σ(steps before it × each change). So
//! the mean costs one more scaled add for each change, and nothing for a step without one.

use super::Steps;
use crate::kernel::{Row, RowBuffer, Simd, vectorised};
use crate::model::Planes;

/// A plane with more sparse weights than this has no room in the cache for their lags as well.
const CACHED_WEIGHTS: usize = 1 << 17;

pub struct Averaging {
    pub planes: Planes,
    /// How many steps have been taken, with a change or without.
    pub steps: u64,
    /// Σ(steps before it × each change), if the mean may be wanted.
    lag: Option<Planes>,
    lag_steps: Steps,
    /// For one large plane, changes that are yet to reach the lag.
    backlog: Option<Backlog>,
    /// Kept for its memory.
    spare: Option<Backlog>,
}

/// Rows, and the step to take on each.
struct Backlog {
    rows: RowBuffer,
    steps: Steps,
}

impl Averaging {
    pub fn new(planes: Planes, may_average: bool) -> Self {
        let is_large = planes.count() == 1 && planes.widths().sparse > CACHED_WEIGHTS;
        Self {
            steps: 0,
            lag: may_average.then(|| planes.zeros_like()),
            lag_steps: Steps::zeros(planes.count()),
            backlog: (may_average && is_large).then(|| Backlog::of(&planes)),
            spare: None,
            planes,
        }
    }

    /// Makes a change as part of the present step.
    #[inline(always)]
    pub fn apply<S: Simd>(&mut self, simd: S, count: usize, steps: &Steps, row: Row) {
        steps.apply(simd, count, row, &mut self.planes);
        let earlier = self.steps as f64;
        if let Some(backlog) = &mut self.backlog {
            backlog.rows.push(row);
            backlog.steps.weights.push(steps.weights[0] * earlier as f32);
            backlog.steps.biases.push(steps.biases[0] * earlier);
        } else if let Some(lag) = &mut self.lag {
            for (lag, step) in self.lag_steps.weights[..count].iter_mut().zip(&steps.weights) {
                *lag = step * earlier as f32;
            }
            for (lag, step) in self.lag_steps.biases[..count].iter_mut().zip(&steps.biases) {
                *lag = step * earlier;
            }
            self.lag_steps.apply(simd, count, row, lag);
        }
    }

    /// The same, for a change to every weight.
    pub fn add(&mut self, change: &Planes) {
        self.planes.add_scaled(1.0, change);
        if let Some(lag) = &mut self.lag {
            lag.add_scaled(self.steps as f64, change);
        }
    }

    /// Goes on learning while another thread works off the backlog.
    pub fn catching_up<T: Send>(&mut self, learn: impl FnOnce(&mut Self) -> T + Send) -> T {
        let Some(backlog) = &mut self.backlog else { return learn(self) };
        let spare = self.spare.take().unwrap_or_else(|| Backlog::of(&self.planes));
        let mut backlog = std::mem::replace(backlog, spare);
        let mut lag = self.lag.take();
        let work_off = || {
            if let Some(lag) = &mut lag {
                backlog.work_off(lag);
            }
        };
        let (outcome, ()) = rayon::join(|| learn(self), work_off);
        self.lag = lag;
        self.spare = Some(backlog);
        outcome
    }

    /// The last planes, or their mean.
    pub fn result(&mut self, average: bool) -> Planes {
        let mut planes = self.planes.clone();
        if average && let Some(lag) = &mut self.lag {
            if let Some(backlog) = &mut self.backlog {
                backlog.work_off(lag);
            }
            planes.add_scaled(-1.0 / self.steps as f64, lag);
        }
        planes
    }
}

impl Backlog {
    fn of(planes: &Planes) -> Self {
        Self { rows: RowBuffer::new(planes.widths().dense, 0), steps: Steps::default() }
    }

    fn work_off(&mut self, lag: &mut Planes) {
        let steps = self.steps.weights.drain(..).zip(self.steps.biases.drain(..));
        vectorised!(simd => for (at, (weights, bias)) in steps.enumerate() {
            lag.matrix.prefetch(self.rows.row((at + 2).min(self.rows.rows() - 1)));
            lag.matrix.add_to_one(simd, 0, weights, self.rows.row(at));
            lag.biases[0] += bias;
        });
        self.rows.clear();
    }
}
