//! Runs a trainer's epochs, and owns stopping, progress and cancelling.

use super::stopping::Stopping;
use super::trainer::{Average, Plan};
use super::{Dataset, Epoch, Goal, Observer, Random, Schedule, StopReason};
use crate::error::{Error, Result};
use crate::model::Planes;

/// Measures each epoch by something other than its own figures, and keeps the best.
pub trait EarlyStopping {
    /// Returns the figure that it goes by.
    fn validate(&mut self, planes: Planes, gain: f64, observer: &dyn Observer) -> Result<f64>;

    fn is_out_of_patience(&self) -> bool;

    fn take_best(&mut self) -> Option<Planes>;
}

pub struct Outcome {
    pub planes: Planes,
    pub stop_reason: StopReason,
    pub epochs: u32,
    pub mistakes: u64,
    pub is_averaged: bool,
}

/// A solver ignores `early_stopping`.
pub fn drive(
    plan: Plan,
    schedule: &Schedule,
    data: &Dataset,
    mut early_stopping: Option<&mut dyn EarlyStopping>,
    observer: &dyn Observer,
) -> Result<Outcome> {
    let Plan { mut trainer, goal, average, gain, highest_loss, reservation: _held, .. } = plan;
    if goal == Goal::Solution {
        early_stopping = None;
    }
    let mut stopping = Stopping::new(goal, schedule, data.rows, early_stopping.is_some());
    let mut number = 0;
    let mut mistakes = 0;
    let (stop_reason, last_loss) = loop {
        number += 1;
        observer.begin_pass(Some(number));
        let order = schedule.shuffles().then(|| Random::new(schedule.seed(), number.into()));
        let totals = trainer.epoch(order, observer)?;
        mistakes += totals.mistakes;

        let mut stop = stopping.after(number, totals, trainer.is_solved());
        let mut validation = None;
        if !totals.loss.is_finite() || totals.loss > 1e4 * highest_loss {
            stop = Some(StopReason::Diverged);
        } else if let Some(early_stopping) = &mut early_stopping {
            let planes = trainer.planes(average.is_possible());
            validation = Some(early_stopping.validate(planes, gain, observer)?);
            if early_stopping.is_out_of_patience() {
                stop.get_or_insert(StopReason::Validation);
            }
        }
        if stop.is_some() || is_recorded(number) {
            let mistakes = if data.head.is_number() { None } else { Some(totals.mistakes) };
            observer.record(Epoch { number, mistakes, loss: gain * totals.loss, validation });
        }
        if let Some(reason) = stop {
            break (reason, totals.loss);
        }
    };

    let closing_loss = trainer.closing_loss(observer)?.unwrap_or(last_loss);
    let best = early_stopping.and_then(|early_stopping| early_stopping.take_best());
    let fits_every_row =
        stop_reason == StopReason::Converged && (goal == Goal::NoMistakes || last_loss == 0.0);
    let is_averaged = match average {
        Average::UnlessConverged => best.is_some() || !fits_every_row,
        _ => average.is_possible(),
    };
    let planes = best.unwrap_or_else(|| trainer.planes(is_averaged));
    if stop_reason != StopReason::Diverged && closing_loss <= highest_loss && planes.is_finite() {
        Ok(Outcome { planes, stop_reason, epochs: number, mistakes, is_averaged })
    } else {
        Err(Error::Diverged { epoch: number })
    }
}

/// Every epoch to 1,000, every tenth to 10,000 and so on, so that a job's events stay few.
fn is_recorded(epoch: u32) -> bool {
    epoch.is_multiple_of(10u32.pow(epoch.ilog10().saturating_sub(2)))
}
