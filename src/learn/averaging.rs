//! Planes that can also give the mean of their values after every step.
//!
//! Over n steps that end at w, those values add up to n·w − Σ(steps before it × each change). So
//! the mean costs one more scaled add for each change, and nothing for a step without one.

use super::planes::Planes;
use super::step::Steps;
use crate::kernel::{Block, Row, Simd, vectorised};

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

struct Backlog {
    rows: Block,
    /// Each row's step for the weights and for the bias.
    steps: Vec<(f32, f64)>,
}

impl Averaging {
    pub fn new(planes: Planes, keep_history: bool) -> Self {
        let is_large = planes.count() == 1 && planes.matrix.widths().1 > CACHED_WEIGHTS;
        Self {
            steps: 0,
            lag: keep_history.then(|| planes.zeros_like()),
            lag_steps: Steps::zeros(planes.count()),
            backlog: (keep_history && is_large).then(|| Backlog::of(&planes)),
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
            backlog.steps.push((steps.weights[0] * earlier as f32, steps.biases[0] * earlier));
        } else if let Some(lag) = &mut self.lag {
            let weights = self.lag_steps.weights[..count].iter_mut().zip(&steps.weights[..count]);
            weights.for_each(|(lag, step)| *lag = step * earlier as f32);
            let biases = self.lag_steps.biases[..count].iter_mut().zip(&steps.biases[..count]);
            biases.for_each(|(lag, step)| *lag = step * earlier);
            self.lag_steps.apply(simd, count, row, lag);
        }
    }

    /// The same, for a change to every weight.
    pub fn add(&mut self, change: &Planes) {
        self.planes.add_scaled(1.0, change);
        self.lag.iter_mut().for_each(|lag| lag.add_scaled(self.steps as f64, change));
    }

    /// Goes on learning while another thread works off the backlog.
    pub fn catching_up<T: Send>(&mut self, learn: impl FnOnce(&mut Self) -> T + Send) -> T {
        let Some(backlog) = &mut self.backlog else { return learn(self) };
        let spare = self.spare.take().unwrap_or_else(|| Backlog::of(&self.planes));
        let mut backlog = std::mem::replace(backlog, spare);
        let mut lag = self.lag.take();
        let (outcome, ()) =
            rayon::join(|| learn(self), || lag.iter_mut().for_each(|lag| backlog.work_off(lag)));
        (self.lag, self.spare) = (lag, Some(backlog));
        outcome
    }

    /// The last planes, or their mean.
    pub fn result(&mut self, average: bool) -> Planes {
        let mut planes = self.planes.clone();
        if let Some(lag) = self.lag.as_mut().filter(|_| average) {
            self.backlog.iter_mut().for_each(|backlog| backlog.work_off(lag));
            planes.add_scaled(-1.0 / self.steps as f64, lag);
        }
        planes
    }
}

impl Backlog {
    fn of(planes: &Planes) -> Self {
        Self { rows: Block::new(planes.matrix.widths().0, 0), steps: Vec::new() }
    }

    fn work_off(&mut self, lag: &mut Planes) {
        vectorised!(simd => for (at, (weights, bias)) in self.steps.drain(..).enumerate() {
            lag.matrix.prefetch(self.rows.row((at + 2).min(self.rows.rows() - 1)));
            lag.matrix.add_to_one(simd, 0, weights, self.rows.row(at));
            lag.biases[0] += bias;
        });
        self.rows.clear();
    }
}
