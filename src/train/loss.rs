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
    /// The squared loss for errors up to this, and then a straight line. 0 stands for the default.
    Huber(f64),
    /// These three are half their deviances, with a log link. Two are in units of the mean target, so
    /// that a penalty means the same in any unit.
    Poisson(f64),
    Gamma,
    /// Of power 1.5.
    Tweedie(f64),
}

/// A loss at some score, and its derivatives there.
#[derive(Clone, Copy)]
pub struct Evaluated {
    pub value: f64,
    pub gradient: f64,
    /// The second derivative or, where that would mislead a step, its expected value.
    pub curvature: f64,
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
                    curvature: chance_of_error * (1.0 - chance_of_error),
                }
            }
            Self::Hinge => Evaluated {
                value: shortfall,
                gradient: if shortfall > 0.0 { -target } else { 0.0 },
                curvature: 1.0,
            },
            Self::SquaredHinge => Evaluated {
                value: shortfall * shortfall,
                gradient: -2.0 * target * shortfall,
                curvature: 2.0,
            },
            Self::Squared => {
                let error = score - target;
                Evaluated { value: 0.5 * error * error, gradient: error, curvature: 1.0 }
            }
            Self::Huber(threshold) => {
                let gradient = (score - target).max(-threshold).min(threshold);
                Evaluated {
                    value: gradient * (score - target - 0.5 * gradient),
                    gradient,
                    curvature: 1.0,
                }
            }
            Self::Poisson(unit) => {
                let (mean, target) = (mean_at(score) / unit, target.max(0.0) / unit);
                let value = target * ln_of_any(target / mean) - target + mean;
                Evaluated { value, gradient: mean - target, curvature: mean }
            }
            Self::Gamma => {
                let ratio = target.max(0.0) / mean_at(score);
                Evaluated {
                    value: ratio - 1.0 - ln_of_any(ratio),
                    gradient: 1.0 - ratio,
                    curvature: 1.0,
                }
            }
            Self::Tweedie(unit) => {
                let (root, target) = ((mean_at(score) / unit).sqrt(), target.max(0.0) / unit);
                let gap = root - target.sqrt();
                Evaluated {
                    value: 2.0 * gap * gap / root,
                    gradient: root - target / root,
                    curvature: root,
                }
            }
        }
    }

    pub fn has_log_link(self) -> bool {
        matches!(self, Self::Poisson(_) | Self::Gamma | Self::Tweedie(_))
    }

    pub fn can_regress(self) -> bool {
        !matches!(self, Self::Log | Self::Hinge | Self::SquaredHinge)
    }

    pub fn can_classify(self) -> bool {
        !self.can_regress() || self == Self::Squared
    }

    pub fn is_sound(self) -> bool {
        match self {
            Self::Huber(size) | Self::Poisson(size) | Self::Tweedie(size) => {
                size > 0.0 && size.is_finite()
            }
            _ => true,
        }
    }

    /// Visits `0..count` in a loop that is compiled for this loss alone.
    #[inline(always)]
    pub fn specialised(self, count: usize, mut visit: impl FnMut(Self, usize)) {
        macro_rules! loops {
            ($($loss:ident $(($size:ident))?),+) => {
                match self {
                    $(Self::$loss $(($size))? => for at in 0..count { visit(Self::$loss $(($size))?, at) },)+
                }
            };
        }
        loops!(Log, Hinge, SquaredHinge, Squared, Huber(size), Poisson(size), Gamma, Tweedie(size))
    }

    /// About its second derivative near a fit, where most rows' class losses have flattened out.
    pub fn usual_curvature(self) -> f64 {
        self.curvature() * if self.can_regress() { 1.0 } else { 0.25 }
    }

    /// The most that its second derivative can be, away from the hinge's corner. With a log link, it is
    /// that at the mean target.
    pub fn curvature(self) -> f64 {
        match self {
            Self::Log => 0.25,
            Self::SquaredHinge => 2.0,
            _ => 1.0,
        }
    }
}

#[inline(always)]
fn mean_at(score: f64) -> f64 {
    exp(score.clamp(-200.0, 200.0))
}

/// That of 0 is merely very low.
#[inline(always)]
fn ln_of_any(x: f64) -> f64 {
    let size = ln(if x < 1.0 { x.max(1e-300).recip() } else { x });
    if x < 1.0 { -size } else { size }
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
fn a_loss_of_regression_is_zero_at_its_target_and_has_its_gradient() {
    for loss in [Loss::Huber(0.5), Loss::Poisson(3.0), Loss::Gamma, Loss::Tweedie(3.0)] {
        let fitting = if loss.has_log_link() { 5f64.ln() } else { 5.0 };
        assert!(loss.at(fitting, 5.0).value.abs() < 1e-12, "{loss:?}");
        for score in [-2.0, 1.0, 4.8] {
            let rise = loss.at(score + 1e-6, 5.0).value - loss.at(score - 1e-6, 5.0).value;
            assert!(
                (loss.at(score, 5.0).gradient - rise / 2e-6).abs() < 1e-3,
                "{loss:?} at {score}"
            );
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
