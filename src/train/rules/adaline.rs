//! ADALINE (Widrow and Hoff, 1960): gradient descent on J = ½Σ(t − u)².
//!
//! `w ← w + ηΣ(t − u)x` and `b ← b + ηΣ(t − u)`, summed over all rows or over a batch of them.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::{Parameters, Setup};
use crate::error::{Invalid, Result};
use crate::train::full_batch::{FullBatch, pass_copies, sum_steps};
use crate::train::mini_batch::MiniBatch;
use crate::train::online::Online;
use crate::train::rule::GradientDescent;
use crate::train::step::Step;
use crate::train::trainer::{Average, Plan, Trainer};
use crate::train::{
    Example, Goal, Loss, NonNegative, PlaneRule, Positive, Random, Settings, at_least_one,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdalineParameters {
    learning_rate: Option<Positive>,
    batch_size: Option<NonZeroU32>,
    tolerance: Option<NonNegative>,
    average: Option<bool>,
}

impl Parameters for AdalineParameters {
    const REGRESSES: bool = true;

    fn take(settings: &mut Settings) -> Result<Self, Invalid> {
        Ok(Self {
            learning_rate: settings.take_learning_rate()?,
            batch_size: at_least_one("batch_size", settings.batch_size.take())?,
            tolerance: settings.take_tolerance()?,
            average: settings.average.take(),
        })
    }

    fn settings(&self) -> Settings {
        Settings {
            learning_rate: self.learning_rate.map(Positive::get),
            batch_size: self.batch_size.map(NonZeroU32::get),
            tolerance: self.tolerance.map(NonNegative::get),
            average: self.average,
            ..Settings::default()
        }
    }

    fn plan<'a>(&mut self, mut setup: Setup<'a, '_>) -> Result<Plan<'a>> {
        let data = setup.data;
        let batch_size =
            self.batch_size.map(|size| size.get() as usize).filter(|&size| size < data.rows);
        let row_bytes = 8 * (data.values / data.rows) + 12 * data.head.planes() + 64;
        let batch_bytes = batch_size.filter(|&size| size > 1).map_or(0, |size| size * row_bytes);
        setup.budget.limits.job_memory.check(batch_bytes)?;
        let reservation =
            setup.budget.reserve(batch_bytes + pass_copies(data) * data.weight_bytes())?;
        let rate = match (self.learning_rate, batch_size) {
            (Some(rate), _) => rate.get(),
            (None, None) => largest_eigenvalue(&setup)?.recip(),
            // Stable whichever rows a batch holds; the floor of 10 keeps single steps from being noisy.
            (None, Some(size)) => {
                (size.max(10) as f64 * data.largest_weight * (data.squared_radius + 1.0)).recip()
            }
        };
        self.learning_rate = Some(Positive(rate));
        // On raw features progress can be so slow that it would pass for convergence.
        if setup.has_raw_features {
            self.tolerance.get_or_insert(NonNegative(0.0));
        }
        // With a stable rate J only falls, whereas smaller batches leave it noisy.
        let highest_loss =
            untrained_loss(&setup)? * if batch_size.is_some() { 10.0 } else { 1.001 };
        let rule = GradientDescent { loss: Loss::Squared, rate };
        let start = setup.take_start();
        let average = Average::as_asked(self.average, Average::Never);
        let trainer: Box<dyn Trainer> = match batch_size {
            None => Box::new(FullBatch::new(rule, data, start, average.is_possible())),
            Some(1) => Box::new(Online::new(rule, data, start, average.is_possible())),
            Some(size) => Box::new(MiniBatch::new(rule, data, start, average.is_possible(), size)),
        };
        let goal = Goal::LeastLoss { tolerance: self.tolerance.map(NonNegative::get) };
        let plan = Plan { reservation: Some(reservation), ..Plan::new(trainer, goal, average) };
        Ok(Plan { loss: Some(Loss::Squared), highest_loss, ..plan })
    }

    fn set_average(&mut self, average: bool) {
        self.average = Some(average);
    }
}

/// J at zero or at the start, whichever is higher.
fn untrained_loss(Setup { data, start, observer, .. }: &Setup) -> Result<f64> {
    let targets = data.head.plane_targets();
    let planes = data.head.planes() as f64;
    let mut at_zero = 0.0;
    data.shards.scan_annotations(|annotations| {
        for annotation in annotations {
            // Every plane's target is as large as the first's.
            let target = targets.at(0, annotation.target);
            at_zero += 0.5 * f64::from(annotation.weight) * planes * target * target;
        }
    })?;
    let Some(start) = start else { return Ok(at_zero) };
    let standing_still = GradientDescent { loss: Loss::Squared, rate: 0.0 };
    Ok(sum_steps(&standing_still, data, start, *observer)?.totals.loss.max(at_zero))
}

/// That of J's Hessian, by power iteration. Descent is stable at any rate below twice its
/// reciprocal, so the estimate need only be within a half.
fn largest_eigenvalue(Setup { data, observer, .. }: &Setup) -> Result<f64> {
    let upper_bound = data.rows as f64 * data.largest_weight * (data.squared_radius + 1.0);
    let hessian = HessianProduct { scale: upper_bound.recip() };
    let mut image = Random::new(0, 0).planes(1, data.widths, 1.0);
    // The start's share of the steepest direction is about 1/√features, and must come to dominate.
    for _ in 0..(image.features() + 1).ilog2() / 2 + 6 {
        let direction = image.scaled(image.norm().recip());
        observer.begin_pass(None);
        image = sum_steps(&hessian, data, &direction, *observer)?.steps;
    }
    Ok(if image.norm() > 0.0 { image.norm() * upper_bound } else { upper_bound })
}

/// Its steps add up to the Hessian times the plane, scaled down so that f32 cannot overflow.
struct HessianProduct {
    scale: f64,
}

impl PlaneRule for HessianProduct {
    #[inline(always)]
    fn step(&self, score: f64, _target: f64, example: &Example, _: &mut f32) -> Step {
        Step::uniform(self.scale * f64::from(example.weight) * score, 0.0)
    }
}
