//! Planes that can also give the mean of their values after every step.
//!
//! Over n steps that end at w, those values add up to n·w − Σ(steps before it × each change). So
//! the mean costs one more scaled add for each change, and nothing for a step without one.

use super::planes::Planes;
use super::step::Steps;
use crate::kernel::{Row, Simd};

pub struct Averaging {
    pub planes: Planes,
    history: Option<History>,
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

impl Averaging {
    pub fn new(planes: Planes, keep_history: bool) -> Self {
        let history = keep_history.then(|| History {
            lag: planes.zeros_like(),
            lag_steps: Steps::zeros(planes.count()),
            weight_sums: vec![0.0; planes.matrix.flat().len()],
            bias_sums: vec![0.0; planes.count()],
            steps: 0.0,
        });
        Self { planes, history }
    }

    /// `earlier` is how many steps this epoch has had before this one.
    #[inline(always)]
    pub fn apply<S: Simd>(
        &mut self,
        simd: S,
        count: usize,
        steps: &Steps,
        row: Row,
        earlier: usize,
    ) {
        steps.apply(simd, count, row, &mut self.planes);
        if let Some(History { lag, lag_steps, .. }) = &mut self.history {
            let weights = lag_steps.weights[..count].iter_mut().zip(&steps.weights[..count]);
            weights.for_each(|(lag, step)| *lag = step * earlier as f32);
            let biases = lag_steps.biases[..count].iter_mut().zip(&steps.biases[..count]);
            biases.for_each(|(lag, step)| *lag = step * earlier as f64);
            lag_steps.apply(simd, count, row, lag);
        }
    }

    pub fn end_epoch(&mut self, steps: usize) {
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
        let Self { mut planes, history } = self;
        if let Some(History { weight_sums, bias_sums, steps, .. }) = history.filter(|_| average) {
            let weights = planes.matrix.flat_mut().iter_mut().zip(weight_sums);
            weights.for_each(|(weight, sum)| *weight = (sum / steps) as f32);
            planes.biases = bias_sums.into_iter().map(|sum| sum / steps).collect();
        }
        planes
    }
}
