//! The perceptron (Rosenblatt, 1958): on a mistake, move the plane towards the row.
//!
//! `w ← w + ηtx` and `b ← b + ηt`, for a target `t` of ±1.
//!
//! On separable rows it stops after at most (R/δ)² updates (Novikoff, 1962).

use serde::{Deserialize, Serialize};

use super::Method;
use crate::error::Result;
use crate::kernel::vectorised;
use crate::learn::dataset::{Dataset, Example};
use crate::learn::driver::{Goal, Run};
use crate::learn::step::{Rule, Step};

pub(super) const METHOD: Method = Method {
    name: "perceptron",
    goal: Goal::NoMistakes,
    regresses: false,
    averages: true,
    settings: &["learning_rate", "average", "initial weights"],
    plan: |setup| Ok(setup.scale_free(|rate| Perceptron { rate })),
};

pub struct Perceptron {
    pub rate: f64,
}

impl Rule for Perceptron {
    #[inline(always)]
    fn step(&self, score: f64, target: f64, example: &Example, _: &mut f32) -> Step {
        let weight = f64::from(example.weight);
        let step = self.rate * weight * target;
        Step::uniform(step, weight * score.abs()).if_mistaken(score, target)
    }
}

/// The terms of Novikoff's theorem. Norms count the bias as a constant feature.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Convergence {
    pub updates: u64,
    pub radius: f64,
    pub margin: f64,
    pub bound: Option<f64>,
}

impl Convergence {
    /// For a run that separated two classes.
    pub(in crate::learn) fn of(run: &Run, data: &Dataset, began_at_zero: bool) -> Result<Self> {
        let (mut nearest, mut scorer) = (f64::INFINITY, run.planes.scorer(1.0));
        data.scan(0..data.rows, |rows| {
            vectorised!(simd => for example in rows.counted() {
                let score = scorer.score(simd, example.row)[0];
                nearest = nearest.min(if example.truth > 0.0 { score } else { -score });
            });
            Ok(())
        })?;
        let margin = if nearest > 0.0 { nearest / run.planes.norm() } else { 0.0 };
        let radius = (data.squared_radius + 1.0).sqrt();
        let theorem_applies = margin > 0.0 && began_at_zero && !data.is_weighted;
        let bound = theorem_applies.then(|| (radius / margin) * (radius / margin));
        Ok(Self { updates: run.mistakes, radius, margin, bound })
    }
}

#[test]
fn it_moves_only_on_a_mistake_and_a_tie_is_positive() {
    let (rule, row) = (Perceptron { rate: 0.5 }, super::example(2.0));

    assert_eq!(rule.step(-3.0, 1.0, &row, &mut 0.0), Step::uniform(1.0, 6.0));
    assert_eq!(rule.step(0.0, -1.0, &row, &mut 0.0), Step::uniform(-1.0, 0.0));
    assert_eq!(rule.step(0.0, 1.0, &row, &mut 0.0), Step::default());
}
