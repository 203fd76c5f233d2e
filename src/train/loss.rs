//! What it costs to score u where the target is t.

use serde::{Deserialize, Serialize};

use crate::kernel::{exp, ln};
use crate::model::softmax;

/// A gradient smaller than this changes nothing, and a plane without one costs no update.
const NEGLIGIBLE_GRADIENT: f64 = 1e-9;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Loss {
    /// ln(1 + e^(−tu)), or the cross-entropy of a softmax.
    Log,
    /// max(0, 1 − tu)
    Hinge,
    /// max(0, 1 − tu)²
    SquaredHinge,
    /// ½(t − u)²
    Squared,
}

/// A loss at some score, and its derivative there.
#[derive(Clone, Copy)]
pub struct Evaluated {
    pub value: f64,
    pub gradient: f64,
}

impl Loss {
    #[inline(always)]
    pub fn at(self, score: f64, target: f64) -> Evaluated {
        let margin = target * score;
        let shortfall = (1.0 - margin).max(0.0);
        match self {
            Self::Log => {
                let odds = exp(-margin.abs());
                let chance_of_error = if margin > 0.0 { odds } else { 1.0 } / (1.0 + odds);
                let is_negligible = chance_of_error <= NEGLIGIBLE_GRADIENT;
                Evaluated {
                    value: ln(1.0 + odds) - margin.min(0.0),
                    gradient: if is_negligible { 0.0 } else { -target * chance_of_error },
                }
            }
            Self::Hinge => Evaluated {
                value: shortfall,
                gradient: if shortfall > 0.0 { -target } else { 0.0 },
            },
            Self::SquaredHinge => {
                Evaluated { value: shortfall * shortfall, gradient: -2.0 * target * shortfall }
            }
            Self::Squared => {
                let error = score - target;
                Evaluated { value: 0.5 * error * error, gradient: error }
            }
        }
    }

    /// Visits `0..count` in a loop that is compiled for this loss alone.
    #[inline(always)]
    pub fn specialised(self, count: usize, mut visit: impl FnMut(Self, usize)) {
        macro_rules! loops {
            ($($loss:ident),+) => {
                match self {
                    $(Self::$loss => for at in 0..count { visit(Self::$loss, at) },)+
                }
            };
        }
        loops!(Log, Hinge, SquaredHinge, Squared)
    }

    /// About its second derivative near a fit, where most rows' class losses have flattened out.
    pub fn usual_curvature(self) -> f64 {
        self.curvature() * if self == Self::Squared { 1.0 } else { 0.25 }
    }

    /// The most that its second derivative can be, away from the hinge's corner.
    pub fn curvature(self) -> f64 {
        match self {
            Self::Log => 0.25,
            Self::SquaredHinge => 2.0,
            Self::Hinge | Self::Squared => 1.0,
        }
    }
}

/// The cross-entropy of a softmax. It replaces each class's logit with the gradient there.
#[inline(always)]
pub fn cross_entropy(logits: &mut [f64], class: usize) -> f64 {
    let true_logit = logits[class];
    let value = softmax(logits) - true_logit;
    logits[class] -= 1.0;
    for gradient in logits {
        *gradient = if gradient.abs() <= NEGLIGIBLE_GRADIENT { 0.0 } else { *gradient };
    }
    value
}

#[test]
fn each_gradient_is_the_derivative() {
    for loss in [Loss::Log, Loss::Hinge, Loss::SquaredHinge, Loss::Squared] {
        for (score, target) in [(-900.0, 1.0), (0.3, 1.0), (0.3, -1.0), (4.0, 1.0)] {
            let rise = loss.at(score + 1e-6, target).value - loss.at(score - 1e-6, target).value;
            let gradient = loss.at(score, target).gradient;
            assert!((gradient - rise / 2e-6).abs() < 1e-3, "{loss:?} at {score}");
        }
    }
}

#[test]
fn the_cross_entropy_is_that_of_the_softmax() {
    let mut logits = [1.0, 2.0, 5.0].map(f64::ln);

    let value = cross_entropy(&mut logits, 1);

    assert!((value - 4f64.ln()).abs() < 1e-12);
    assert!(logits.iter().zip([0.125, -0.75, 0.625]).all(|(a, b)| (a - b).abs() < 1e-12));
}
