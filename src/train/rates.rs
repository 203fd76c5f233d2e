//! What stochastic gradient descent adds to the online loop: a rate for each weight, and penalties.

use super::Steps;
use crate::kernel::{AdaGrad, Row, Simd, vectorised};
use crate::model::Planes;

#[derive(Clone, Copy)]
pub struct Descent {
    pub rate: f64,
    pub is_adaptive: bool,
    pub l1: f64,
    pub l2: f64,
}

pub struct Rates {
    pub descent: Descent,
    /// If adaptive, the sum of each weight's squared gradients. Its rate is `rate` over the root.
    pub squares: Option<Planes>,
}

impl Rates {
    /// Adaptive steps are plain gradients; the others include the rate.
    #[inline(always)]
    pub fn apply<S: Simd>(
        &mut self,
        simd: S,
        count: usize,
        steps: &Steps,
        row: Row,
        planes: &mut Planes,
    ) {
        match &mut self.squares {
            Some(squares) => steps.apply_adaptively(
                simd,
                AdaGrad::unbounded(self.descent.rate),
                row,
                planes,
                squares,
            ),
            None => steps.apply(simd, count, row, planes),
        }
    }

    /// Takes one proximal step on the penalties, for this share of an epoch. Taking it for many rows
    /// at once keeps a sparse row's cost in proportion to its length, and leaves exact zeros.
    pub fn penalise(&self, planes: &mut Planes, share: f64) {
        let Descent { rate, l1, l2, .. } = self.descent;
        let l1 = (rate * share * l1) as f32;
        let l2 = (rate * share * l2) as f32;
        if l1 == 0.0 && l2 == 0.0 {
            return;
        }
        let weights = planes.matrix.flat_mut();
        vectorised!(_simd => match &self.squares {
            Some(squares) => for (weight, square) in weights.iter_mut().zip(squares.matrix.flat()) {
                *weight = shrink(*weight, square.max(1e-36).sqrt(), l1, l2);
            },
            None => for weight in weights {
                *weight = shrink(*weight, 1.0, l1, l2);
            },
        })
    }

    /// Starts loading the rates that a row's step will need.
    #[inline(always)]
    pub fn prefetch(&self, row: Row) {
        if let Some(squares) = &self.squares {
            squares.matrix.prefetch(row);
        }
    }
}

#[inline(always)]
fn shrink(weight: f32, root: f32, l1: f32, l2: f32) -> f32 {
    ((weight.abs() * root - l1).max(0.0) / (root + l2)).copysign(weight) + 0.0
}
