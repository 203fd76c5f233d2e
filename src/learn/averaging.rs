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
    /// How many steps have been taken, with a change or without.
    pub steps: u64,
    /// Σ(steps before it × each change), if the mean may be wanted.
    lag: Option<Planes>,
    lag_steps: Steps,
    /// For one large plane, changes that are yet to reach the lag.
    backlog: Option<Vec<Lagged<'a>>>,
}

struct Lagged<'a> {
    row: Row<'a>,
    weights: f32,
    bias: f64,
}

impl<'a> Averaging<'a> {
    pub fn new(planes: Planes, keep_history: bool) -> Self {
        let is_large = planes.count() == 1 && planes.matrix.widths().1 > CACHED_WEIGHTS;
        Self {
            steps: 0,
            lag: keep_history.then(|| planes.zeros_like()),
            lag_steps: Steps::zeros(planes.count()),
            backlog: (keep_history && is_large).then(Vec::new),
            planes,
        }
    }

    /// Makes a change as part of the present step.
    #[inline(always)]
    pub fn apply<S: Simd>(&mut self, simd: S, count: usize, steps: &Steps, row: Row<'a>) {
        steps.apply(simd, count, row, &mut self.planes);
        let earlier = self.steps as f64;
        if let Some(backlog) = &mut self.backlog {
            let (weights, bias) = (steps.weights[0] * earlier as f32, steps.biases[0] * earlier);
            backlog.push(Lagged { row, weights, bias });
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
        let backlog = std::mem::replace(backlog, Vec::with_capacity(backlog.capacity()));
        let mut lag = self.lag.take();
        let outcome =
            rayon::join(|| learn(self), || lag.iter_mut().for_each(|lag| catch_up(lag, &backlog)))
                .0;
        self.lag = lag;
        outcome
    }

    /// The last planes, or their mean.
    pub fn result(&mut self, average: bool) -> Planes {
        let mut planes = self.planes.clone();
        if let Some(lag) = self.lag.as_mut().filter(|_| average) {
            self.backlog.iter_mut().for_each(|backlog| catch_up(lag, &std::mem::take(backlog)));
            planes.add_scaled(-1.0 / self.steps as f64, lag);
        }
        planes
    }
}

fn catch_up(lag: &mut Planes, backlog: &[Lagged]) {
    vectorised!(simd => for (at, change) in backlog.iter().enumerate() {
        backlog.get(at + 8).inspect(|upcoming| upcoming.row.prefetch());
        backlog.get(at + 2).inspect(|upcoming| lag.matrix.prefetch(upcoming.row));
        lag.matrix.add_to_one(simd, 0, change.weights, change.row);
        lag.biases[0] += change.bias;
    });
}
