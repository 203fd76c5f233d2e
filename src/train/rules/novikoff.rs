//! The perceptron in the form that Novikoff's theorem is often proved for, where the bias keeps
//! pace with the weights whatever the scale of the rows.
//!
//! On a mistake, `w ← w + ηtx` and `b ← b + ηtR²`, where R is the largest ‖x‖.

use serde::{Deserialize, Serialize};

use super::{Parameters, PerceptronParameters, Setup};
use crate::error::{Invalid, Result};
use crate::train::step::Step;
use crate::train::trainer::Plan;
use crate::train::{Example, PlaneRule, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NovikoffParameters(PerceptronParameters);

impl Parameters for NovikoffParameters {
    const REGRESSES: bool = false;

    fn take(settings: &mut Settings) -> Result<Self, Invalid> {
        PerceptronParameters::take(settings).map(Self)
    }

    fn settings(&self) -> Settings {
        self.0.settings()
    }

    fn plan<'a>(&mut self, setup: Setup<'a, '_>) -> Result<Plan<'a>> {
        let Self(PerceptronParameters { learning_rate, average }) = self;
        let squared_radius = setup.squared_radius();
        Ok(setup.scale_free(learning_rate, *average, |rate| Novikoff { rate, squared_radius }))
    }

    fn set_average(&mut self, average: bool) {
        self.0.set_average(average);
    }
}

struct Novikoff {
    rate: f64,
    squared_radius: f64,
}

impl PlaneRule for Novikoff {
    #[inline(always)]
    fn step(&self, score: f64, target: f64, example: &Example, _: &mut f32) -> Step {
        let weight = f64::from(example.weight);
        let step = self.rate * weight * target;
        Step { bias: step * self.squared_radius, ..Step::uniform(step, weight * score.abs()) }
            .if_mistaken(score, target)
    }
}

#[test]
fn the_bias_moves_by_the_squared_radius() {
    let rule = Novikoff { rate: 0.5, squared_radius: 8.0 };
    let row = Example { weight: 1.0, ..Example::default() };

    assert_eq!(
        rule.step(3.0, -1.0, &row, &mut 0.0),
        Step { bias: -4.0, ..Step::uniform(-0.5, 3.0) }
    );
    assert_eq!(rule.step(3.0, 1.0, &row, &mut 0.0), Step::default());
}
