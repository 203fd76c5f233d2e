//! Relaxation (Agmon, 1954; Motzkin and Schoenberg, 1954): the worse the mistake, the longer the
//! step.
//!
//! On a mistake, with `s = ηt(|u| + margin)`: `w ← w + sx` and `b ← b + sR²`.
//!
//! The default η = 1/R² is at the edge of stability, so row weights are scaled to at most 1. With
//! margin 0 the steps shrink as the plane nears a row, and it may never cross.

use serde::{Deserialize, Serialize};

use super::{Parameters, Setup};
use crate::error::{Invalid, Result, refuse};
use crate::train::step::Step;
use crate::train::trainer::Plan;
use crate::train::{Example, NonNegative, PlaneRule, Positive, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RelaxationParameters {
    learning_rate: Option<Positive>,
    margin: Option<NonNegative>,
    average: Option<bool>,
}

impl Parameters for RelaxationParameters {
    const REGRESSES: bool = false;

    fn take(settings: &mut Settings) -> Result<Self, Invalid> {
        Ok(Self {
            learning_rate: settings.take_learning_rate()?,
            margin: NonNegative::parse("margin", settings.margin.take())?,
            average: settings.average.take(),
        })
    }

    fn settings(&self) -> Settings {
        Settings {
            learning_rate: self.learning_rate.map(Positive::get),
            margin: self.margin.map(NonNegative::get),
            average: self.average,
            ..Settings::default()
        }
    }

    fn plan<'a>(&mut self, mut setup: Setup<'a, '_>) -> Result<Plan<'a>> {
        let data = setup.data;
        let squared_radius = setup.squared_radius();
        let margin = self.margin.get_or_insert(NonNegative(1.0)).get();
        if setup.start.is_none() {
            setup.start_or_zeros().biases.fill(0.1);
        }
        let start = setup.start_or_zeros();
        if margin == 0.0 && start.is_zero() {
            let problem =
                "is 0, so weights that start at zero never move; raise it or start elsewhere";
            refuse!(Invalid::field("margin", problem));
        }
        let stable_rate = squared_radius.recip();
        let rate = self.learning_rate.get_or_insert(Positive(stable_rate)).get();
        // A stable run's scores stay near the margin and the starting scores; an unstable run's grow
        // by a factor with each mistake.
        let usual_score = margin + start.norm() * (squared_radius + 1.0).sqrt();
        let usual_loss = usual_score * data.largest_weight * (data.rows * start.count()) as f64;
        let highest_loss = if rate > stable_rate { 1e3 * usual_loss } else { f64::MAX };

        let rule = Relaxation { rate: rate / data.largest_weight, margin, squared_radius };
        Ok(Plan { highest_loss, ..setup.mistake_driven(rule, self.average) })
    }

    fn set_average(&mut self, average: bool) {
        self.average = Some(average);
    }
}

struct Relaxation {
    rate: f64,
    margin: f64,
    squared_radius: f64,
}

impl PlaneRule for Relaxation {
    #[inline(always)]
    fn step(&self, score: f64, target: f64, example: &Example, _: &mut f32) -> Step {
        let weight = f64::from(example.weight);
        let step = self.rate * weight * target * (score.abs() + self.margin);
        Step { bias: step * self.squared_radius, ..Step::uniform(step, weight * score.abs()) }
            .if_mistaken(score, target)
    }
}

#[test]
fn the_step_grows_with_the_mistake() {
    let rule = Relaxation { rate: 0.25, margin: 1.0, squared_radius: 4.0 };
    let row = Example { weight: 1.0, ..Example::default() };

    assert_eq!(rule.step(-3.0, 1.0, &row, &mut 0.0), Step { bias: 4.0, ..Step::uniform(1.0, 3.0) });
    assert_eq!(rule.step(0.5, 1.0, &row, &mut 0.0), Step::default());
}
