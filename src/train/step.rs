//! What a row does to the planes.

use std::ops::AddAssign;

use crate::kernel::{AdaGrad, Row, Simd};
use crate::model::Planes;

/// On one plane, w += `weights` × x and b += `bias`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    pub weights: f64,
    pub bias: f64,
    pub loss: f64,
    /// The row's share of the duality gap, which says how far the objective could still fall.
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

/// A score of exactly zero predicts the positive class.
#[inline(always)]
pub fn is_mistake(score: f64, target: f64) -> bool {
    (score >= 0.0) != (target > 0.0)
}

/// How a pass over the rows went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub mistakes: u64,
    pub loss: f64,
    pub gap: f64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.mistakes += other.mistakes;
        self.loss += other.loss;
        self.gap += other.gap;
    }
}

/// One row's step for each of some planes.
#[derive(Clone, Default)]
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
        for (bias, step) in planes.biases[..count].iter_mut().zip(&self.biases[..count]) {
            *bias += step;
        }
    }

    /// Takes the steps as negative gradients, with a rate for each weight.
    #[inline(always)]
    pub fn apply_adaptively<S: Simd>(
        &self,
        simd: S,
        adagrad: AdaGrad,
        row: Row,
        planes: &mut Planes,
        squares: &mut Planes,
    ) {
        planes.matrix.add_adaptively(simd, &mut squares.matrix, adagrad, &self.weights, row);
        self.adapt_biases(adagrad, planes, squares);
    }

    #[inline(always)]
    pub fn adapt_biases(&self, adagrad: AdaGrad, planes: &mut Planes, squares: &mut Planes) {
        let epsilon = adagrad.epsilon.max(f64::MIN_POSITIVE);
        let biases = planes.biases.iter_mut().zip(&mut squares.biases);
        for ((bias, square), step) in biases.zip(&self.biases) {
            *square = (*square + step * step).min(adagrad.max_squares);
            *bias += adagrad.rate * step / (*square + epsilon).sqrt();
        }
    }
}
