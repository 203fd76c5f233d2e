//! Planes that can also give the mean of their values after every step.
//!
//! Over n steps that end at w, those values add up to n·w − Σ(steps before it × each change). So
//! the mean costs one more scaled add for each change, and nothing for a step without one.

use super::planes::Planes;
use super::step::Steps;
use crate::kernel::{Row, Simd, vectorised};

/// A plane with more sparse weights than this has no room in the cache for their lags as well.
const CACHED_WEIGHTS: usize = 1 << 17;

pub struct Averaging<'a> {
    pub planes: Planes,
    history: Option<History>,
    /// For one large plane, changes that are yet to reach the lag.
    backlog: Option<Vec<Lagged<'a>>>,
}

struct Lagged<'a> {
    row: Row<'a>,
    weights: f32,
    bias: f64,
}

struct History {
    /// Σ(steps before it × each change), in this epoch. Emptying it into the f64 sums after each
    /// epoch keeps f32 precise enough.
    lag: Planes,
    lag_steps: Steps,
    weight_sums: Vec<f64>,
    bias_sums: Vec<f64>,
    steps: f64,
}

impl<'a> Averaging<'a> {
    pub fn new(planes: Planes, keep_history: bool) -> Self {
        let history = keep_history.then(|| History {
            lag: planes.zeros_like(),
            lag_steps: Steps::zeros(planes.count()),
            weight_sums: vec![0.0; planes.matrix.flat().len()],
            bias_sums: vec![0.0; planes.count()],
            steps: 0.0,
        });
        let is_large = planes.count() == 1 && planes.matrix.widths().1 > CACHED_WEIGHTS;
        Self { planes, history, backlog: (keep_history && is_large).then(Vec::new) }
    }

    /// `earlier` is how many steps this epoch has had before this one.
    #[inline(always)]
    pub fn apply<S: Simd>(
        &mut self,
        simd: S,
        count: usize,
        steps: &Steps,
        row: Row<'a>,
        earlier: usize,
    ) {
        steps.apply(simd, count, row, &mut self.planes);
        if let Some(backlog) = &mut self.backlog {
            let (weights, bias) =
                (steps.weights[0] * earlier as f32, steps.biases[0] * earlier as f64);
            backlog.push(Lagged { row, weights, bias });
        } else if let Some(History { lag, lag_steps, .. }) = &mut self.history {
            let weights = lag_steps.weights[..count].iter_mut().zip(&steps.weights[..count]);
            weights.for_each(|(lag, step)| *lag = step * earlier as f32);
            let biases = lag_steps.biases[..count].iter_mut().zip(&steps.biases[..count]);
            biases.for_each(|(lag, step)| *lag = step * earlier as f64);
            lag_steps.apply(simd, count, row, lag);
        }
    }

    /// Goes on learning while another thread works off the backlog.
    pub fn catching_up<T: Send>(&mut self, learn: impl FnOnce(&mut Self) -> T + Send) -> T {
        let Some(backlog) = self.backlog.as_mut().map(std::mem::take) else { return learn(self) };
        let mut history = self.history.take();
        let catch_up = || history.iter_mut().for_each(|history| history.catch_up(&backlog));
        let outcome = rayon::join(|| learn(self), catch_up).0;
        self.history = history;
        outcome
    }

    pub fn end_epoch(&mut self, steps: usize) {
        self.catching_up(|_| ());
        let Some(history) = &mut self.history else { return };
        let steps = steps as f64;
        history.steps += steps;
        let weights = self.planes.matrix.flat().iter().zip(history.lag.matrix.flat_mut());
        for (sum, (&weight, lag)) in history.weight_sums.iter_mut().zip(weights) {
            *sum += steps * f64::from(weight) - f64::from(std::mem::take(lag));
        }
        let biases = self.planes.biases.iter().zip(&mut history.lag.biases);
        for (sum, (bias, lag)) in history.bias_sums.iter_mut().zip(biases) {
            *sum += steps * bias - std::mem::take(lag);
        }
    }

    /// The last planes, or their mean.
    pub fn finish(self, average: bool) -> Planes {
        let Self { mut planes, history, .. } = self;
        if let Some(History { weight_sums, bias_sums, steps, .. }) = history.filter(|_| average) {
            let weights = planes.matrix.flat_mut().iter_mut().zip(weight_sums);
            weights.for_each(|(weight, sum)| *weight = (sum / steps) as f32);
            planes.biases = bias_sums.into_iter().map(|sum| sum / steps).collect();
        }
        planes
    }
}

impl History {
    fn catch_up(&mut self, backlog: &[Lagged]) {
        vectorised!(simd => for (at, change) in backlog.iter().enumerate() {
            backlog.get(at + 4).inspect(|upcoming| upcoming.row.prefetch());
            self.lag.matrix.add_to_one(simd, 0, change.weights, change.row);
            self.lag.biases[0] += change.bias;
        });
    }
}
