//! Relaxation (Agmon, 1954; Motzkin and Schoenberg, 1954): the worse the mistake, the longer the
//! step.
//!
//! On a mistake, with `s = ηt(|u| + margin)`: `w ← w + sx` and `b ← b + sR²`.
//!
//! The default η = 1/R² is at the edge of stability, so row weights are scaled to at most 1. With
//! margin 0 the steps shrink as the plane nears a row, and it may never cross.

use super::{Method, Setup};
use crate::error::{Invalid, Result, refuse};
use crate::learn::dataset::Example;
use crate::learn::driver::{Goal, Plan};
use crate::learn::step::{Rule, Step};

pub(super) const METHOD: Method = Method {
    name: "relaxation",
    goal: Goal::NoMistakes,
    regresses: false,
    averages: true,
    settings: &["learning_rate", "margin", "average", "initial weights"],
    plan,
};

fn plan<'a>(mut setup: Setup<'a, '_>) -> Result<Plan<'a>> {
    let (data, squared_radius, spec) = (setup.data, setup.squared_radius(), &mut *setup.spec);
    let margin = *spec.margin.get_or_insert(1.0);
    if !spec.gives_start() {
        setup.start.biases.fill(0.1);
    }
    if margin == 0.0 && setup.start.is_zero() {
        let problem = "is 0, so weights that start at zero never move; raise it or start elsewhere";
        refuse!(Invalid::field("margin", problem));
    }
    let stable_rate = squared_radius.recip();
    let rate = *spec.learning_rate.get_or_insert(stable_rate);
    // A stable run's scores stay near the margin and the starting scores; an unstable run's grow
    // by a factor with each mistake.
    let usual_score = margin + setup.start.norm() * (squared_radius + 1.0).sqrt();
    let usual_loss = usual_score * data.largest_weight * (data.rows * data.planes()) as f64;
    let ceiling = if rate > stable_rate { 1e3 * usual_loss } else { f64::MAX };

    let rule = Relaxation { rate: rate / data.largest_weight, margin, squared_radius };
    Ok(Plan { ceiling, ..setup.online(rule) })
}

struct Relaxation {
    rate: f64,
    margin: f64,
    squared_radius: f64,
}

impl Rule for Relaxation {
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
    let row = super::example(1.0);

    assert_eq!(rule.step(-3.0, 1.0, &row, &mut 0.0), Step { bias: 4.0, ..Step::uniform(1.0, 3.0) });
    assert_eq!(rule.step(0.5, 1.0, &row, &mut 0.0), Step::default());
}
