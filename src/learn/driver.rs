//! Runs a trainer's epochs, and owns stopping, progress and cancelling.

use serde::{Deserialize, Serialize};

use super::dataset::Dataset;
use super::planes::Planes;
use super::random::Random;
use super::step::Tally;
use super::stopping::{EarlyStopping, Stopping};
use super::{Spec, Trial};
use crate::error::{Error, Result};

/// Follows a job from the threads that run it.
pub trait Observer: Sync {
    /// A pass over the rows begins: an epoch, or work before or after the epochs.
    fn begin_pass(&self, _epoch: Option<u32>) {}
    /// Some more rows of the pass are done. An error stops the job.
    fn advance(&self, rows: usize) -> Result<()>;
    fn record(&self, _epoch: Epoch) {}

    fn note(&self, _note: String) {}

    fn tried(&self, _trial: Trial) {}
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Epoch {
    pub number: u32,
    pub mistakes: Option<u64>,
    pub loss: f64,
    pub validation: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum StopReason {
    Converged,
    MaxEpochs,
    Plateau,
    Validation,
    Diverged,
}

pub trait Trainer {
    /// Meets every row once: in an order drawn from `order`, or else in stored order.
    fn epoch(&mut self, order: Option<Random>, observer: &dyn Observer) -> Result<Tally>;

    /// The loss of the present weights, if the last epoch's loss says nothing about them.
    fn closing_loss(&self, _observer: &dyn Observer) -> Result<Option<f64>> {
        Ok(None)
    }

    /// Whether a solver has reached its tolerance.
    fn is_solved(&self) -> bool {
        false
    }

    /// The present planes, or their mean over every step.
    fn planes(&mut self, average: bool) -> Planes;
}

/// What counts as converging.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    NoMistakes,
    LeastLoss,
    /// The trainer says when.
    Solution,
}

/// An algorithm, set up for some data.
pub struct Plan<'a> {
    pub trainer: Box<dyn Trainer + 'a>,
    /// What the trainer's weights and losses are to be multiplied by.
    pub gain: f64,
    /// A run that ends with a higher loss has diverged.
    pub ceiling: f64,
    /// Whether the scores are the log odds of their classes.
    pub has_log_odds: bool,
}

impl<'a> Plan<'a> {
    pub fn new(trainer: impl Trainer + 'a) -> Self {
        Self { trainer: Box::new(trainer), gain: 1.0, ceiling: f64::MAX, has_log_odds: false }
    }
}

pub struct Run {
    pub planes: Planes,
    pub stop_reason: StopReason,
    pub epochs: u32,
    pub mistakes: u64,
    pub averaged: bool,
}

/// With `held_out`, it keeps the weights of the epoch that did best there, unless it is a solver.
pub fn drive(
    plan: Plan,
    spec: &Spec,
    data: &Dataset,
    held_out: Option<&Dataset>,
    observer: &dyn Observer,
) -> Result<Run> {
    let (Plan { mut trainer, gain, ceiling, .. }, method) = (plan, spec.method());
    let mut stopping = Stopping::new(method.goal, spec, data.rows);
    let mut early = held_out
        .filter(|_| method.goal != Goal::Solution)
        .map(|held_out| EarlyStopping::new(held_out, spec));
    let mut averaged = spec.average.unwrap_or(method.averages);
    let (mut number, mut mistakes) = (0, 0);
    let (stop_reason, last_loss) = loop {
        number += 1;
        observer.begin_pass(Some(number));
        let order = spec.shuffles().then(|| Random::new(spec.seed(), number.into()));
        let tally = trainer.epoch(order, observer)?;
        mistakes += tally.mistakes;

        let has_run_away = !tally.loss.is_finite() || tally.loss > 1e4 * ceiling;
        let mut stop = if has_run_away {
            Some(StopReason::Diverged)
        } else {
            stopping.after(number, tally, trainer.is_solved())
        };
        let mut validation = None;
        if let Some(early) = early.as_mut().filter(|_| !has_run_away) {
            validation = Some(early.see(trainer.planes(averaged), gain, observer)?);
            stop = stop.or(early.is_spent().then_some(StopReason::Validation));
        }
        if stop.is_some() || is_recorded(number) {
            let mistakes = (data.classes > 0).then_some(tally.mistakes);
            observer.record(Epoch { number, mistakes, loss: gain * tally.loss, validation });
        }
        if let Some(reason) = stop {
            break (reason, tally.loss);
        }
    };

    let closing_loss = trainer.closing_loss(observer)?.unwrap_or(last_loss);
    let planes = early.and_then(|early| early.best).map_or_else(
        || {
            averaged = spec.average.unwrap_or(
                method.averages
                    && !(stop_reason == StopReason::Converged
                        && (method.goal == Goal::NoMistakes || last_loss == 0.0)),
            );
            trainer.planes(averaged)
        },
        |(_, planes)| planes,
    );
    if stop_reason != StopReason::Diverged && closing_loss <= ceiling && planes.is_finite() {
        Ok(Run { planes, stop_reason, epochs: number, mistakes, averaged })
    } else {
        Err(Error::Diverged { epoch: number })
    }
}

/// Every epoch to 1,000, every tenth to 10,000 and so on, so that a job's events stay few.
fn is_recorded(epoch: u32) -> bool {
    epoch.is_multiple_of(10u32.pow(epoch.ilog10().saturating_sub(2)))
}
