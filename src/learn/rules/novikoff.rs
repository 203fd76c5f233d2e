//! The perceptron in the form that Novikoff's theorem is often proved for, where the bias keeps
//! pace with the weights whatever the scale of the rows.
//!
//! On a mistake, `w ← w + ηtx` and `b ← b + ηtR²`, where R is the largest ‖x‖.

use super::Method;
use crate::learn::dataset::Example;
use crate::learn::driver::Goal;
use crate::learn::step::{Rule, Step};

pub(super) const METHOD: Method = Method {
    name: "novikoff",
    goal: Goal::NoMistakes,
    regresses: false,
    averages: true,
    settings: &["learning_rate", "average", "initial weights"],
    plan: |setup| {
        let squared_radius = setup.squared_radius();
        Ok(setup.scale_free(|rate| Novikoff { rate, squared_radius }))
    },
};

struct Novikoff {
    rate: f64,
    squared_radius: f64,
}

impl Rule for Novikoff {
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
    let (rule, row) = (Novikoff { rate: 0.5, squared_radius: 8.0 }, super::example(1.0));

    assert_eq!(
        rule.step(3.0, -1.0, &row, &mut 0.0),
        Step { bias: -4.0, ..Step::uniform(-0.5, 3.0) }
    );
    assert_eq!(rule.step(3.0, 1.0, &row, &mut 0.0), Step::default());
}
