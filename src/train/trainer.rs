//! An algorithm that has been set up for some data.

use super::step::Totals;
use super::{Goal, Loss, Observer, Random, Reservation};
use crate::error::Result;
use crate::model::Planes;

pub trait Trainer {
    /// Meets every row once: in an order drawn from `order`, or else in stored order.
    fn epoch(&mut self, order: Option<Random>, observer: &dyn Observer) -> Result<Totals>;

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

/// When the result is the mean of the weights over every step, and not the last ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Average {
    Always,
    Never,
    UnlessConverged,
}

impl Average {
    pub fn as_asked(asked: Option<bool>, default: Self) -> Self {
        match asked {
            Some(true) => Self::Always,
            Some(false) => Self::Never,
            None => default,
        }
    }

    pub fn is_possible(self) -> bool {
        self != Self::Never
    }
}

pub struct Plan<'a> {
    pub trainer: Box<dyn Trainer + 'a>,
    pub goal: Goal,
    pub average: Average,
    /// The loss whose optimum it seeks, if there is one.
    pub loss: Option<Loss>,
    pub l2: f64,
    /// What the trainer's weights and losses are to be multiplied by.
    pub gain: f64,
    /// A run that ends with a higher loss has diverged.
    pub highest_loss: f64,
    /// Memory that the trainer needs beyond the usual few copies of the weights.
    pub reservation: Option<Reservation>,
}

impl<'a> Plan<'a> {
    pub fn new(trainer: Box<dyn Trainer + 'a>, goal: Goal, average: Average) -> Self {
        Self {
            trainer,
            goal,
            average,
            loss: None,
            l2: 0.0,
            gain: 1.0,
            highest_loss: f64::MAX,
            reservation: None,
        }
    }
}
