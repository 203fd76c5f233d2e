//! The perceptron (Rosenblatt, 1958): on a mistake, move the plane towards the row.
//!
//! `w ← w + ηtx` and `b ← b + ηt`, for a target `t` of ±1.
//!
//! On separable rows it stops after at most (R/δ)² updates (Novikoff, 1962).

use serde::{Deserialize, Serialize};

use super::{Parameters, Setup};
use crate::error::{Invalid, Result};
use crate::kernel::vectorised;
use crate::model::Scorer;
use crate::train::step::Step;
use crate::train::trainer::Plan;
use crate::train::{Dataset, Example, Outcome, PlaneRule, Positive, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PerceptronParameters {
    pub learning_rate: Option<Positive>,
    pub average: Option<bool>,
}

impl Parameters for PerceptronParameters {
    const REGRESSES: bool = false;

    fn take(settings: &mut Settings) -> Result<Self, Invalid> {
        Ok(Self { learning_rate: settings.take_learning_rate()?, average: settings.average.take() })
    }

    fn settings(&self) -> Settings {
        let learning_rate = self.learning_rate.map(Positive::get);
        Settings { learning_rate, average: self.average, ..Settings::default() }
    }

    fn plan<'a>(&mut self, setup: Setup<'a, '_>) -> Result<Plan<'a>> {
        Ok(setup.scale_free(&mut self.learning_rate, self.average, |rate| Perceptron { rate }))
    }

    fn set_average(&mut self, average: bool) {
        self.average = Some(average);
    }
}

pub struct Perceptron {
    pub rate: f64,
}

impl PlaneRule for Perceptron {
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
    pub fn of(outcome: &Outcome, data: &Dataset, began_at_zero: bool) -> Result<Self> {
        let targets = data.head.plane_targets();
        let mut scorer = Scorer::default();
        let mut nearest = f64::INFINITY;
        data.scan(0..data.rows, |examples| {
            vectorised!(simd => for example in examples.counted() {
                let score = scorer.score(simd, &outcome.planes, 1.0, example.row)[0];
                nearest = nearest.min(targets.at(0, example.target) * score);
            });
            Ok(())
        })?;
        let margin = if nearest > 0.0 { nearest / outcome.planes.norm() } else { 0.0 };
        let radius = (data.squared_radius + 1.0).sqrt();
        let theorem_applies = margin > 0.0 && began_at_zero && !data.is_weighted;
        let bound = theorem_applies.then(|| (radius / margin) * (radius / margin));
        Ok(Self { updates: outcome.mistakes, radius, margin, bound })
    }
}

#[test]
fn it_moves_only_on_a_mistake_and_a_tie_is_positive() {
    let rule = Perceptron { rate: 0.5 };
    let row = Example { weight: 2.0, ..Example::default() };

    assert_eq!(rule.step(-3.0, 1.0, &row, &mut 0.0), Step::uniform(1.0, 6.0));
    assert_eq!(rule.step(0.0, -1.0, &row, &mut 0.0), Step::uniform(-1.0, 0.0));
    assert_eq!(rule.step(0.0, 1.0, &row, &mut 0.0), Step::default());
}
