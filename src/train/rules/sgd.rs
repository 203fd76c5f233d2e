//! Stochastic gradient descent on Σ loss + ½·l2·‖w‖² + l1·‖w‖₁, with a rate for each weight
//! (AdaGrad: Duchi, Hazan and Singer, 2011) or one for all.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::{Parameters, Setup};
use crate::error::{Invalid, Result};
use crate::train::online::Online;
use crate::train::rates::Descent;
use crate::train::rule::{GradientDescent, SoftmaxDescent};
use crate::train::trainer::{Average, Plan, Trainer};
use crate::train::{Dataset, Goal, Loss, NonNegative, Positive, Settings};

/// A softmax gives every class some gradient on every row. Below this it is lost in SGD's noise, and
/// leaving it out spares most classes an update.
const LEAST_SOFTMAX_GRADIENT: f64 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SgdParameters {
    loss: Option<Loss>,
    learning_rate: Option<Positive>,
    adaptive: Option<bool>,
    l1: Option<NonNegative>,
    l2: Option<NonNegative>,
    tolerance: Option<NonNegative>,
    one_vs_rest: Option<bool>,
}

impl Parameters for SgdParameters {
    const REGRESSES: bool = true;

    fn take(settings: &mut Settings) -> Result<Self, Invalid> {
        if settings.one_vs_rest == Some(false)
            && settings.loss.is_some_and(|loss| loss != Loss::Log)
        {
            let problem = "is false, but only the log loss has a softmax; unset it";
            return Err(Invalid::field("one_vs_rest", problem));
        }
        Ok(Self {
            loss: settings.take_loss()?,
            learning_rate: settings.take_learning_rate()?,
            adaptive: settings.adaptive.take(),
            l1: NonNegative::parse("l1", settings.l1.take())?,
            l2: NonNegative::parse("l2", settings.l2.take())?,
            tolerance: settings.take_tolerance()?,
            one_vs_rest: settings.one_vs_rest.take(),
        })
    }

    fn settings(&self) -> Settings {
        Settings {
            learning_rate: self.learning_rate.map(Positive::get),
            adaptive: self.adaptive,
            l1: self.l1.map(NonNegative::get),
            l2: self.l2.map(NonNegative::get),
            tolerance: self.tolerance.map(NonNegative::get),
            one_vs_rest: self.one_vs_rest,
            ..Settings::of_loss(self.loss)
        }
    }

    fn is_softmax(&self) -> bool {
        self.one_vs_rest != Some(true) && self.loss.is_none_or(|loss| loss == Loss::Log)
    }

    fn plan<'a>(&mut self, setup: Setup<'a, '_>) -> Result<Plan<'a>> {
        let Setup { data, is_softmax, start, start_link, schedule, .. } = setup;
        let default_loss = if start_link.is_log() {
            Loss::Poisson(1.0)
        } else if data.head.is_number() {
            Loss::Squared
        } else {
            Loss::Log
        };
        let loss = *self.loss.insert(data.suit(self.loss.unwrap_or(default_loss))?);
        let descent = self.descent(data, loss);
        if schedule.max_epochs.is_none() {
            schedule.patience = schedule.patience.or(NonZeroU32::new(5));
        }

        let target_variance = data.error_scale(loss) * data.error_scale(loss);
        let mut highest_loss =
            100.0 * data.total_weight * data.head.planes() as f64 * target_variance;
        let mut squares = None;
        if start.is_some() {
            highest_loss = f64::MAX;
        }
        if start.is_some() && descent.is_adaptive {
            // From nothing, each weight's first step is a whole `rate` long, which would undo given
            // weights. An epoch near a fit leaves squared gradients that add up to about the curvature.
            let curvatures = data.curvatures(loss, descent.l2)?;
            squares = Some(curvatures.scaled(data.mean_weight() * target_variance));
        }
        let start = start.unwrap_or_else(|| data.constant_planes(loss, is_softmax));
        let rate = if descent.is_adaptive { 1.0 } else { descent.rate };
        let trainer: Box<dyn Trainer> = if is_softmax {
            let rule = SoftmaxDescent { rate, least_gradient: LEAST_SOFTMAX_GRADIENT };
            Box::new(Online::new(rule, data, start, false).descending(descent, squares))
        } else {
            let rule = GradientDescent { loss, rate };
            Box::new(Online::new(rule, data, start, false).descending(descent, squares))
        };
        let goal = Goal::LeastLoss { tolerance: self.tolerance.map(NonNegative::get) };
        let plan = Plan::new(trainer, goal, Average::Never);
        Ok(Plan { loss: Some(loss), l2: descent.l2, highest_loss, ..plan })
    }
}

impl SgdParameters {
    fn descent(&mut self, data: &Dataset, loss: Loss) -> Descent {
        let is_adaptive = *self.adaptive.get_or_insert(true);
        let default_rate = if is_adaptive {
            // It is how far a weight first moves, so it follows the scales of row and target.
            data.error_scale(loss) / (loss.curvature() * data.mean_squared_norm.max(1.0)).sqrt()
        } else {
            0.25 / (loss.curvature() * data.largest_weight * (data.squared_radius + 1.0))
        };
        // Short rows, such as texts, need large weights.
        let default_l2 = (0.1 * data.mean_squared_norm).clamp(0.1, 1.0);
        Descent {
            rate: self.learning_rate.get_or_insert(Positive(default_rate)).get(),
            is_adaptive,
            l1: self.l1.get_or_insert(NonNegative(0.0)).get(),
            l2: self.l2.get_or_insert(NonNegative(default_l2)).get(),
        }
    }
}
