//! What it costs to score u where the target is t.

use serde::{Deserialize, Serialize};

use super::dataset::Example;
use super::exp::{exp, ln};
use super::step::{Rule, Step};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Loss {
    /// ln(1 + e^(−tu))
    Log,
    /// max(0, 1 − tu)
    Hinge,
    /// max(0, 1 − tu)²
    SquaredHinge,
    /// ½(t − u)²
    Squared,
}

impl Loss {
    /// The loss, and its pull on the score: minus its derivative.
    #[inline(always)]
    pub fn at(self, score: f64, target: f64) -> (f64, f64) {
        let margin = target * score;
        let shortfall = (1.0 - margin).max(0.0);
        match self {
            Self::Log => {
                let small = exp(-margin.abs());
                let doubt = if margin > 0.0 { small } else { 1.0 } / (1.0 + small);
                // So weak a pull changes nothing, and a plane without one costs no update.
                (ln(1.0 + small) - margin.min(0.0), if doubt > 1e-9 { target * doubt } else { 0.0 })
            }
            Self::Hinge => (shortfall, if shortfall > 0.0 { target } else { 0.0 }),
            Self::SquaredHinge => (shortfall * shortfall, 2.0 * target * shortfall),
            Self::Squared => (0.5 * (target - score) * (target - score), target - score),
        }
    }

    /// Visits `0..count` in a loop that is compiled for this loss alone.
    #[inline(always)]
    pub fn repeat(self, count: usize, mut visit: impl FnMut(Self, usize)) {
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

/// The rule that steps down a loss's slope.
pub struct Gradient {
    pub loss: Loss,
    pub rate: f64,
}

impl Rule for Gradient {
    #[inline(always)]
    fn step(&self, score: f64, target: f64, example: &Example, _: &mut f32) -> Step {
        let ((loss, pull), weight) = (self.loss.at(score, target), f64::from(example.weight));
        Step::uniform(self.rate * weight * pull, weight * loss)
    }

    #[inline(always)]
    fn repeat(&self, count: usize, mut visit: impl FnMut(&Self, usize)) {
        self.loss.repeat(
            count,
            #[inline(always)]
            |loss, at| visit(&Self { loss, ..*self }, at),
        );
    }
}

#[test]
fn the_pull_is_minus_the_derivative() {
    for loss in [Loss::Log, Loss::Hinge, Loss::SquaredHinge, Loss::Squared] {
        for (score, target) in [(-900.0, 1.0), (0.3, 1.0), (0.3, -1.0), (4.0, 1.0)] {
            let slope = (loss.at(score + 1e-6, target).0 - loss.at(score - 1e-6, target).0) / 2e-6;
            assert!((loss.at(score, target).1 + slope).abs() < 1e-3, "{loss:?} at {score}");
        }
    }
}
