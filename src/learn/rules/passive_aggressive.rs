//! Passive-aggressive (Crammer and others, 2006): the shortest step that would remove a row's loss,
//! held back by the aggressiveness C.
//!
//! The loss ℓ is max(0, 1 − tu), or max(0, |t − u| − ε) for regression. The step is min(C, ℓ/‖x‖²)
//! in PA-I, which goes with the hinge, and ℓ/(‖x‖² + 1/2C) in PA-II, which goes with its square.

use super::{Method, Setup};
use crate::error::{Invalid, Result, refuse};
use crate::learn::Loss;
use crate::learn::dataset::Example;
use crate::learn::driver::{Goal, Plan};
use crate::learn::step::{Rule, Step};

pub(super) const METHOD: Method = Method {
    name: "passive-aggressive",
    goal: Goal::LeastLoss,
    regresses: true,
    averages: true,
    settings: &["aggressiveness", "epsilon", "loss", "tolerance", "average", "initial weights"],
    plan,
};

fn plan<'a>(setup: Setup<'a, '_>) -> Result<Plan<'a>> {
    let (spec, is_regression) = (&mut *setup.spec, setup.data.classes == 0);
    // PA-I would creep towards a distant target by at most C a row.
    let is_squared =
        match spec.loss.get_or_insert(if is_regression { Loss::SquaredHinge } else { Loss::Hinge })
        {
            Loss::Hinge => false,
            Loss::SquaredHinge => true,
            _ => {
                refuse!(Invalid::field("loss", "must be hinge for PA-I or squared hinge for PA-II"))
            }
        };
    if !is_regression && spec.epsilon.is_some() {
        refuse!(Invalid::field("epsilon", "is only for regression; unset it"));
    }
    let epsilon = is_regression
        .then(|| *spec.epsilon.get_or_insert(0.1 * setup.data.target_deviation.min(1.0)));
    // The bias takes the same step as the weights but is not in ‖x‖², so above ½ a short row overshoots.
    let aggressiveness = *spec
        .aggressiveness
        .get_or_insert(if is_squared { 0.5 } else { 1.0 } / setup.data.largest_weight);
    Ok(setup.online(PassiveAggressive { aggressiveness, is_squared, epsilon }))
}

pub struct PassiveAggressive {
    pub aggressiveness: f64,
    pub is_squared: bool,
    /// `None` for classes.
    pub epsilon: Option<f64>,
}

impl Rule for PassiveAggressive {
    #[inline(always)]
    fn step(&self, score: f64, target: f64, example: &Example, _: &mut f32) -> Step {
        let (loss, side) = match self.epsilon {
            Some(epsilon) => {
                (((target - score).abs() - epsilon).max(0.0), (target - score).signum())
            }
            None => ((1.0 - target * score).max(0.0), target),
        };
        let (norm, weight) = (f64::from(example.squared_norm), f64::from(example.weight));
        // A weight on the step itself would make it overshoot.
        let aggressiveness = self.aggressiveness * weight;
        let length = if self.is_squared {
            loss / (norm + 0.5 / aggressiveness)
        } else {
            (loss / norm.max(f64::MIN_POSITIVE)).min(aggressiveness)
        };
        Step::uniform(side * length, weight * loss)
    }
}

#[test]
fn the_step_removes_the_loss_unless_it_is_held_back() {
    let row = Example { squared_norm: 4.0, ..super::example(1.0) };
    let step = |aggressiveness, is_squared, epsilon| {
        PassiveAggressive { aggressiveness, is_squared, epsilon }.step(-1.0, 1.0, &row, &mut 0.0)
    };

    assert_eq!(step(9.0, false, None), Step::uniform(0.5, 2.0));
    assert_eq!(step(0.25, false, None), Step::uniform(0.25, 2.0));
    assert_eq!(step(0.125, true, None), Step::uniform(0.25, 2.0));
    assert_eq!(step(9.0, false, Some(1.0)), Step::uniform(0.25, 1.0));
}
