//! Passive-aggressive (Crammer and others, 2006): the shortest step that would remove a row's loss,
//! held back by the aggressiveness C.
//!
//! The loss ℓ is max(0, 1 − tu), or max(0, |t − u| − ε) for regression. The step is min(C, ℓ/‖x‖²)
//! in PA-I, which goes with the hinge, and ℓ/(‖x‖² + 1/2C) in PA-II, which goes with its square.

use serde::{Deserialize, Serialize};

use super::{Parameters, Setup};
use crate::error::{Invalid, Result, refuse};
use crate::train::step::Step;
use crate::train::trainer::{Average, Plan};
use crate::train::{Example, Goal, Loss, NonNegative, PlaneRule, Positive, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PassiveAggressiveParameters {
    /// The hinge or its square.
    loss: Option<Loss>,
    aggressiveness: Option<Positive>,
    epsilon: Option<NonNegative>,
    tolerance: Option<NonNegative>,
    average: Option<bool>,
}

impl Parameters for PassiveAggressiveParameters {
    const REGRESSES: bool = true;

    fn take(settings: &mut Settings) -> Result<Self, Invalid> {
        if !matches!(settings.loss, None | Some(Loss::Hinge | Loss::SquaredHinge)) {
            return Err(Invalid::field(
                "loss",
                "must be hinge for PA-I or squared hinge for PA-II",
            ));
        }
        Ok(Self {
            loss: settings.loss.take(),
            aggressiveness: Positive::parse("aggressiveness", settings.aggressiveness.take())?,
            epsilon: NonNegative::parse("epsilon", settings.epsilon.take())?,
            tolerance: settings.take_tolerance()?,
            average: settings.average.take(),
        })
    }

    fn settings(&self) -> Settings {
        Settings {
            loss: self.loss,
            aggressiveness: self.aggressiveness.map(Positive::get),
            epsilon: self.epsilon.map(NonNegative::get),
            tolerance: self.tolerance.map(NonNegative::get),
            average: self.average,
            ..Settings::default()
        }
    }

    fn plan<'a>(&mut self, setup: Setup<'a, '_>) -> Result<Plan<'a>> {
        let data = setup.data;
        if data.head.is_number() {
            // PA-I would creep towards a distant target by at most C a row.
            self.loss.get_or_insert(Loss::SquaredHinge);
            self.epsilon.get_or_insert(NonNegative(0.1 * data.target_deviation.min(1.0)));
        } else if self.epsilon.is_some() {
            refuse!(Invalid::field("epsilon", "is only for regression; unset it"));
        }
        let is_squared = *self.loss.get_or_insert(Loss::Hinge) == Loss::SquaredHinge;
        // The bias takes the same step as the weights but is not in ‖x‖², so above ½ a short row
        // overshoots.
        let default = if is_squared { 0.5 } else { 1.0 } / data.largest_weight;
        let rule = PassiveAggressive {
            aggressiveness: self.aggressiveness.get_or_insert(Positive(default)).get(),
            is_squared,
            epsilon: self.epsilon.map(NonNegative::get),
        };
        let goal = Goal::LeastLoss { tolerance: self.tolerance.map(NonNegative::get) };
        Ok(setup.online(rule, goal, Average::as_asked(self.average, Average::UnlessConverged)))
    }

    fn set_average(&mut self, average: bool) {
        self.average = Some(average);
    }
}

pub struct PassiveAggressive {
    pub aggressiveness: f64,
    pub is_squared: bool,
    /// `None` for classes.
    pub epsilon: Option<f64>,
}

impl PlaneRule for PassiveAggressive {
    #[inline(always)]
    fn step(&self, score: f64, target: f64, example: &Example, _: &mut f32) -> Step {
        let error = target - score;
        let (loss, direction) = match self.epsilon {
            Some(epsilon) => ((error.abs() - epsilon).max(0.0), error.signum()),
            None => ((1.0 - target * score).max(0.0), target),
        };
        let squared_norm = f64::from(example.squared_norm);
        let weight = f64::from(example.weight);
        // A weight on the step itself would make it overshoot.
        let aggressiveness = self.aggressiveness * weight;
        let length = if self.is_squared {
            loss / (squared_norm + 0.5 / aggressiveness)
        } else {
            (loss / squared_norm.max(f64::MIN_POSITIVE)).min(aggressiveness)
        };
        Step::uniform(direction * length, weight * loss)
    }
}

#[test]
fn the_step_removes_the_loss_unless_it_is_held_back() {
    let row = Example { squared_norm: 4.0, weight: 1.0, ..Example::default() };
    let step = |aggressiveness, is_squared, epsilon| {
        PassiveAggressive { aggressiveness, is_squared, epsilon }.step(-1.0, 1.0, &row, &mut 0.0)
    };

    assert_eq!(step(9.0, false, None), Step::uniform(0.5, 2.0));
    assert_eq!(step(0.25, false, None), Step::uniform(0.25, 2.0));
    assert_eq!(step(0.125, true, None), Step::uniform(0.25, 2.0));
    assert_eq!(step(9.0, false, Some(1.0)), Step::uniform(0.25, 1.0));
}
