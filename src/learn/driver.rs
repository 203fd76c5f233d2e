//! Runs a trainer's epochs, and owns stopping, progress and cancelling.

use serde::{Deserialize, Serialize};

use super::Spec;
use super::dataset::Dataset;
use super::planes::Planes;
use super::random::Random;
use super::step::Tally;
use crate::error::{Error, Result};

/// Follows a job from the threads that run it.
pub trait Observer: Sync {
    /// A pass over the rows begins: an epoch, or work before or after the epochs.
    fn begin_pass(&self, epoch: Option<u32>);
    /// Some more rows of the pass are done. An error stops the job.
    fn advance(&self, rows: usize) -> Result<()>;
    fn record(&self, epoch: Epoch);
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Epoch {
    pub number: u32,
    pub mistakes: Option<u64>,
    pub loss: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum StopReason {
    Converged,
    MaxEpochs,
    Plateau,
    Diverged,
}

pub trait Trainer {
    /// Meets every row once: in an order drawn from `order`, or else in stored order.
    fn epoch(&mut self, order: Option<Random>, observer: &dyn Observer) -> Result<Tally>;

    /// The loss of the present weights, if the last epoch's loss says nothing about them.
    fn closing_loss(&self, _observer: &dyn Observer) -> Result<Option<f64>> {
        Ok(None)
    }

    fn finish(self: Box<Self>, average: bool) -> Planes;
}

/// What counts as converging.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    NoMistakes,
    LeastLoss,
}

/// An algorithm, set up for some data.
pub struct Plan<'a> {
    pub trainer: Box<dyn Trainer + 'a>,
    pub learning_rate: f64,
    /// What the trainer's weights and losses are to be multiplied by.
    pub gain: f64,
    /// A run that ends with a higher loss has diverged.
    pub ceiling: f64,
}

impl<'a> Plan<'a> {
    pub fn new(trainer: impl Trainer + 'a, learning_rate: f64) -> Self {
        Self { trainer: Box::new(trainer), learning_rate, gain: 1.0, ceiling: f64::MAX }
    }
}

pub struct Run {
    pub planes: Planes,
    pub stop_reason: StopReason,
    pub epochs: u32,
    pub mistakes: u64,
    pub averaged: bool,
}

pub fn drive(
    plan: Plan,
    goal: Goal,
    spec: &Spec,
    data: &Dataset,
    observer: &dyn Observer,
) -> Result<Run> {
    let Plan { mut trainer, gain, ceiling, .. } = plan;
    let mut stopping = Stopping::new(goal, spec, data.rows);
    let (mut number, mut mistakes) = (0, 0);
    let (stop_reason, last_loss) = loop {
        number += 1;
        observer.begin_pass(Some(number));
        let order = spec.shuffles().then(|| Random::new(spec.seed(), number.into()));
        let tally = trainer.epoch(order, observer)?;
        mistakes += tally.mistakes;

        let has_run_away = !tally.loss.is_finite() || tally.loss > 1e4 * ceiling;
        let stop =
            if has_run_away { Some(StopReason::Diverged) } else { stopping.after(number, tally) };
        if stop.is_some() || is_recorded(number) {
            let mistakes = (data.classes > 0).then_some(tally.mistakes);
            observer.record(Epoch { number, mistakes, loss: gain * tally.loss });
        }
        if let Some(reason) = stop {
            break (reason, tally.loss);
        }
    };

    let closing_loss = trainer.closing_loss(observer)?.unwrap_or(last_loss);
    let failed_to_separate = goal == Goal::NoMistakes && stop_reason != StopReason::Converged;
    let averaged = spec.average.unwrap_or(failed_to_separate);
    let planes = trainer.finish(averaged);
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

struct Stopping {
    goal: Goal,
    max_epochs: u32,
    patience: Option<u32>,
    tolerance: Option<f64>,
    previous_loss: Option<f64>,
    best: f64,
    best_epoch: u32,
}

impl Stopping {
    fn new(goal: Goal, spec: &Spec, rows: usize) -> Self {
        // Mistakes wander for a long time before a small set separates, and its epochs are cheap.
        let patience = 2_000_000usize.div_ceil(rows).max(5) as u32;
        let by_default = spec.max_epochs.is_none();
        Self {
            goal,
            max_epochs: spec.max_epochs.unwrap_or(1000),
            patience: spec.patience.or(by_default.then_some(patience)),
            tolerance: spec.tolerance.or(by_default.then_some(1e-6)),
            previous_loss: None,
            best: f64::INFINITY,
            best_epoch: 0,
        }
    }

    fn after(&mut self, epoch: u32, Tally { mistakes, loss }: Tally) -> Option<StopReason> {
        let (figure, converged) = match self.goal {
            Goal::NoMistakes => (mistakes as f64, mistakes == 0),
            Goal::LeastLoss => {
                let change =
                    self.previous_loss.replace(loss).map(|previous| (previous - loss).abs());
                let limit = self.tolerance.map(|tolerance| tolerance * loss);
                (loss, change.zip(limit).is_some_and(|(change, limit)| change <= limit))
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
