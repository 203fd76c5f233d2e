//! How many epochs to run, by the training figures.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::step::Totals;

/// The settings that every algorithm's epochs have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub max_epochs: Option<NonZeroU32>,
    pub patience: Option<NonZeroU32>,
    pub shuffle: Option<bool>,
    pub seed: Option<u64>,
}

impl Schedule {
    pub fn shuffles(&self) -> bool {
        self.shuffle.unwrap_or(true)
    }

    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }
}

/// What counts as converging.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    NoMistakes,
    /// An epoch that changes the loss by less than this fraction.
    LeastLoss {
        tolerance: Option<f64>,
    },
    /// The trainer says when.
    Solution,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum StopReason {
    Converged,
    MaxEpochs,
    Plateau,
    Validation,
    Diverged,
}

pub struct Stopping {
    goal: Goal,
    max_epochs: u32,
    patience: Option<u32>,
    previous_loss: Option<f64>,
    best: f64,
    best_epoch: u32,
}

impl Stopping {
    /// With `stops_early`, patience is a matter for the held-out rows.
    pub fn new(mut goal: Goal, schedule: &Schedule, rows: usize, stops_early: bool) -> Self {
        let mut patience = schedule.patience.map(NonZeroU32::get);
        if schedule.max_epochs.is_none() {
            // Mistakes wander for a long time before a small set separates, and its epochs are cheap.
            patience.get_or_insert(2_000_000usize.div_ceil(rows).max(5) as u32);
            if let Goal::LeastLoss { tolerance } = &mut goal {
                tolerance.get_or_insert(1e-6);
            }
        }
        if goal == Goal::Solution || stops_early {
            patience = None;
        }
        let default_epochs = if goal == Goal::Solution { 10_000 } else { 1000 };
        let max_epochs = schedule.max_epochs.map_or(default_epochs, NonZeroU32::get);
        Self { goal, max_epochs, patience, previous_loss: None, best: f64::INFINITY, best_epoch: 0 }
    }

    pub fn after(&mut self, epoch: u32, totals: Totals, is_solved: bool) -> Option<StopReason> {
        let Totals { mistakes, loss, .. } = totals;
        let has_converged = match (self.goal, self.previous_loss.replace(loss)) {
            (Goal::NoMistakes, _) => mistakes == 0,
            (Goal::Solution, _) => is_solved,
            (Goal::LeastLoss { tolerance: Some(tolerance) }, Some(previous)) => {
                loss == 0.0 || (previous - loss).abs() <= tolerance * loss
            }
            (Goal::LeastLoss { .. }, _) => loss == 0.0,
        };
        let figure = if self.goal == Goal::NoMistakes { mistakes as f64 } else { loss };
        // Among many rows, chance alone keeps setting tiny records.
        if figure < self.best * 0.999 {
            self.best = figure;
            self.best_epoch = epoch;
        }
        if has_converged {
            Some(StopReason::Converged)
        } else if epoch >= self.max_epochs {
            Some(StopReason::MaxEpochs)
        } else if self.patience.is_some_and(|patience| epoch - self.best_epoch >= patience) {
            Some(StopReason::Plateau)
        } else {
            None
        }
    }
}
