//! When to stop: by the training figures, or by held-out rows.

use super::Spec;
use super::dataset::Dataset;
use super::driver::{Goal, Observer, StopReason};
use super::held_out::{HeldOut, Standing};
use super::planes::Planes;
use super::step::Tally;
use crate::error::Result;

pub struct Stopping {
    goal: Goal,
    max_epochs: u32,
    patience: Option<u32>,
    tolerance: Option<f64>,
    previous_loss: Option<f64>,
    best: f64,
    best_epoch: u32,
}

impl Stopping {
    pub fn new(goal: Goal, spec: &Spec, rows: usize) -> Self {
        // Mistakes wander for a long time before a small set separates, and its epochs are cheap.
        let patience = 2_000_000usize.div_ceil(rows).max(5) as u32;
        let by_default = spec.max_epochs.is_none();
        Self {
            goal,
            max_epochs: spec.max_epochs.unwrap_or(if goal == Goal::Solution {
                10_000
            } else {
                1000
            }),
            patience: spec
                .patience
                .or(by_default.then_some(patience))
                .filter(|_| goal != Goal::Solution && spec.validation_fraction.is_none()),
            tolerance: spec.tolerance.or(by_default.then_some(1e-6)),
            previous_loss: None,
            best: f64::INFINITY,
            best_epoch: 0,
        }
    }

    pub fn after(
        &mut self,
        epoch: u32,
        Tally { mistakes, loss, .. }: Tally,
        is_solved: bool,
    ) -> Option<StopReason> {
        let (figure, converged) = match self.goal {
            Goal::NoMistakes => (mistakes as f64, mistakes == 0),
            Goal::Solution => (loss, is_solved),
            Goal::LeastLoss => {
                let change =
                    self.previous_loss.replace(loss).map(|previous| (previous - loss).abs());
                let limit = self.tolerance.map(|tolerance| tolerance * loss);
                (
                    loss,
                    loss == 0.0 || change.zip(limit).is_some_and(|(change, limit)| change <= limit),
                )
            }
        };
        // Among many rows, chance alone keeps setting tiny records.
        if figure < self.best * 0.999 {
            (self.best, self.best_epoch) = (figure, epoch);
        }
        if converged {
            Some(StopReason::Converged)
        } else if epoch >= self.max_epochs {
            Some(StopReason::MaxEpochs)
        } else {
            let is_spent = |patience| epoch - self.best_epoch >= patience;
            self.patience.is_some_and(is_spent).then_some(StopReason::Plateau)
        }
    }
}

pub struct EarlyStopping<'a> {
    held_out: &'a Dataset,
    spec: &'a Spec,
    pub best: Option<(Standing, Planes)>,
    epochs_since_best: u32,
}

impl<'a> EarlyStopping<'a> {
    pub fn new(held_out: &'a Dataset, spec: &'a Spec) -> Self {
        Self { held_out, spec, best: None, epochs_since_best: 0 }
    }

    /// Returns the spec's metric for an epoch's planes.
    pub fn see(&mut self, planes: Planes, gain: f64, observer: &dyn Observer) -> Result<f64> {
        let standing =
            HeldOut::score(self.held_out, &planes, gain, observer)?.standing(self.spec.metric);
        let value = standing.value;
        self.epochs_since_best += 1;
        if self.best.as_ref().is_none_or(|(best, _)| standing.beats(best, 0.0)) {
            (self.best, self.epochs_since_best) = (Some((standing, planes)), 0);
        }
        Ok(value)
    }

    pub fn is_spent(&self) -> bool {
        self.epochs_since_best >= self.spec.patience.unwrap_or(10)
    }
}
