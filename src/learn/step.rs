//! What every update rule has in common: from a score and a target to a step.

use std::ops::AddAssign;

use super::dataset::Example;
use super::planes::Planes;
use crate::kernel::{Adaptation, Row, Simd};

pub trait Rule: Sync {
    /// Whether it keeps a number for each row and plane, in `memory`, and reports a `gap`.
    const REMEMBERS: bool = false;

    /// `target` is ±1 for a class. This runs for every plane of every row, so it should be
    /// `#[inline(always)]` and choose between values, not between branches.
    fn step(&self, score: f64, target: f64, example: &Example, memory: &mut f32) -> Step;

    /// Visits `0..count`. A rule whose step branches on a setting makes that a constant here, since
    /// the loop can only then be vectorised.
    #[inline(always)]
    fn repeat(&self, count: usize, mut visit: impl FnMut(&Self, usize)) {
        for at in 0..count {
            visit(self, at);
        }
    }
}

/// w += `weights` × x, and b += `bias`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    pub weights: f64,
    pub bias: f64,
    pub loss: f64,
    /// How much the row shows that the objective could still fall.
    pub gap: f64,
}

impl Step {
    /// The same step for the weights and the bias.
    #[inline(always)]
    pub fn uniform(step: f64, loss: f64) -> Self {
        Self { weights: step, bias: step, loss, gap: 0.0 }
    }

    /// This step if the row is on the wrong side of the plane, and else none.
    #[inline(always)]
    pub fn if_mistaken(self, score: f64, target: f64) -> Self {
        if is_mistake(score, target) { self } else { Self::default() }
    }
}

/// ±1 for the plane of a class, and else the number to predict.
#[inline(always)]
pub fn target(class: Option<f64>, truth: f64) -> f64 {
    match class {
        Some(class) if class == truth => 1.0,
        Some(_) => -1.0,
        None => truth,
    }
}

/// A score of exactly zero predicts the positive class.
#[inline(always)]
pub fn is_mistake(score: f64, target: f64) -> bool {
    (score >= 0.0) != (target > 0.0)
}

/// How a pass over the rows went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub mistakes: u64,
    pub loss: f64,
    pub gap: f64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.mistakes += other.mistakes;
        self.loss += other.loss;
        self.gap += other.gap;
    }
}

/// One row's step for each of some planes.
#[derive(Clone)]
pub struct Steps {
    pub weights: Vec<f32>,
    pub biases: Vec<f64>,
}

impl Steps {
    pub fn zeros(planes: usize) -> Self {
        Self { weights: vec![0.0; planes], biases: vec![0.0; planes] }
    }

    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, count: usize, row: Row, planes: &mut Planes) {
        planes.matrix.add_to_each(simd, &self.weights[..count], row);
        let biases = planes.biases[..count].iter_mut().zip(&self.biases[..count]);
        biases.for_each(|(bias, step)| *bias += step);
    }

    /// Takes the steps as gradients, with a rate for each weight.
    #[inline(always)]
    pub fn adapt<S: Simd>(
        &self,
        simd: S,
        adaptation: Adaptation,
        row: Row,
        planes: &mut Planes,
        squares: &mut Planes,
    ) {
        planes.matrix.add_adaptively(simd, &mut squares.matrix, adaptation, &self.weights, row);
        for ((bias, square), step) in
            planes.biases.iter_mut().zip(&mut squares.biases).zip(&self.biases)
        {
            *square = (*square + step * step).min(adaptation.most);
            *bias +=
                adaptation.rate * step / (*square + adaptation.least.max(f64::MIN_POSITIVE)).sqrt();
        }
    }
}
