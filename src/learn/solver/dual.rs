//! Dual coordinate descent (Hsieh and others, 2008; Shalev-Shwartz and Zhang, 2013).
//!
//! At the optimum w = Σ pull × x / l2, where each row's pull is minus the slope of its loss. Each row
//! remembers the pull that it has put into w, and a visit moves that towards the pull that it has
//! now: a scalar step and one scaled add, as in the perceptron.
//!
//! The dual can only treat the bias as one more penalised weight. So the penalty is on its distance
//! from an anchor that moves to it after each epoch, which leaves it free in the end.

use super::Problem;
use crate::error::Result;
use crate::learn::Loss;
use crate::learn::dataset::{Dataset, Example};
use crate::learn::driver::{Observer, Trainer};
use crate::learn::online::Online;
use crate::learn::planes::Planes;
use crate::learn::random::Random;
use crate::learn::step::{Rule, Step, Tally};

pub struct Dual<'a> {
    problem: Problem,
    online: Online<'a, Coordinate>,
    /// The square of the constant feature that the bias multiplies.
    bias_scale: f64,
    anchors: Vec<f64>,
    is_solved: bool,
}

impl<'a> Dual<'a> {
    pub fn new(problem: Problem, data: &'a Dataset) -> Self {
        let (start, bias_scale) =
            (data.flat_planes(problem.loss), 0.1 * data.mean_squared_norm.max(1e-6));
        let (anchors, rule) = (start.biases.clone(), Coordinate { problem, bias_scale });
        Self {
            problem,
            online: Online::new(rule, data, start, false),
            bias_scale,
            anchors,
            is_solved: false,
        }
    }
}

impl Trainer for Dual<'_> {
    fn epoch(&mut self, order: Option<Random>, observer: &dyn Observer) -> Result<Tally> {
        let mut tally = self.online.epoch(order, observer)?;
        let mut anchors = self.anchors.iter_mut();
        for planes in self.online.parts() {
            let lengths = planes.squared_lengths();
            for ((bias, length), anchor) in planes.biases.iter_mut().zip(lengths).zip(&mut anchors)
            {
                tally.loss += 0.5 * self.problem.l2 * length;
                let distance = *bias - std::mem::replace(anchor, *bias);
                tally.gap += self.problem.l2 * distance * distance / self.bias_scale;
                *bias += distance;
            }
        }
        self.is_solved = tally.gap <= self.problem.tolerance * tally.loss;
        Ok(tally)
    }

    fn is_solved(&self) -> bool {
        self.is_solved
    }

    fn planes(&mut self, average: bool) -> Planes {
        // Each epoch ends by moving the biases on, in advance of the next one.
        Planes { biases: self.anchors.clone(), ..self.online.planes(average) }
    }
}

struct Coordinate {
    problem: Problem,
    bias_scale: f64,
}

impl Rule for Coordinate {
    const REMEMBERS: bool = true;

    #[inline(always)]
    fn step(&self, score: f64, target: f64, example: &Example, memory: &mut f32) -> Step {
        let (Problem { loss, l2, .. }, weight) = (self.problem, f64::from(example.weight));
        let (value, pull) = loss.at(score, target);
        let old = f64::from(*memory);
        // How far the score moves for each unit of pull.
        let reach = weight / l2 * (f64::from(example.squared_norm) + self.bias_scale);
        let (new, gap) = match loss {
            Loss::SquaredHinge | Loss::Hinge => {
                let (held, shortfall) = (old * target, 1.0 - target * score);
                let new = (held + (2.0 * shortfall - held) / (1.0 + 2.0 * reach)).max(0.0);
                (new * target, value + held * (0.25 * held - shortfall))
            }
            Loss::Squared => {
                (old + (pull - old) / (1.0 + reach), 0.5 * (pull - old) * (pull - old))
            }
            Loss::Log => {
                // The greatest curvature between the two pulls, so that the step cannot overshoot.
                let (low, high) = (pull.abs().min(old.abs()), pull.abs().max(old.abs()));
                let middle = high.min(0.5).max(low);
                let curvature = (middle * (1.0 - middle)).max(1e-12);
                (
                    old + (pull - old) / (1.0 + reach * curvature),
                    (pull - old) * (pull - old) / curvature,
                )
            }
        };
        *memory = new as f32;
        let step = (f64::from(*memory) - old) * weight / l2;
        Step {
            weights: step,
            bias: step * self.bias_scale,
            loss: weight * value,
            gap: weight * gap,
        }
    }

    #[inline(always)]
    fn repeat(&self, count: usize, mut visit: impl FnMut(&Self, usize)) {
        let with = |loss| Self { problem: Problem { loss, ..self.problem }, ..*self };
        self.problem.loss.repeat(
            count,
            #[inline(always)]
            |loss, at| visit(&with(loss), at),
        );
    }
}
