//! Keeps the epoch that does best on held-out rows.

use std::num::NonZeroU32;

use super::Spec;
use super::held_out::{HeldOut, ValidationScore};
use crate::error::Result;
use crate::metrics::Metric;
use crate::model::{Head, Planes};
use crate::train::{Dataset, EarlyStopping, Observer};

pub struct BestEpoch<'a> {
    held_out: &'a Dataset,
    head: Head,
    metric: Option<Metric>,
    patience: u32,
    best_score: Option<ValidationScore>,
    best_planes: Option<Planes>,
    epochs_since_best: u32,
}

impl<'a> BestEpoch<'a> {
    pub fn new(held_out: &'a Dataset, head: Head, spec: &Spec) -> Self {
        Self {
            held_out,
            head,
            metric: spec.validation.metric,
            patience: spec.schedule.patience.map_or(10, NonZeroU32::get),
            best_score: None,
            best_planes: None,
            epochs_since_best: 0,
        }
    }
}

impl EarlyStopping for BestEpoch<'_> {
    fn validate(&mut self, planes: Planes, gain: f64, observer: &dyn Observer) -> Result<f64> {
        let held_out = HeldOut::score(self.held_out, &self.head, &planes, gain, observer)?;
        let score = held_out.validation_score(self.metric);
        let value = score.value;
        self.epochs_since_best += 1;
        if self.best_score.as_ref().is_none_or(|best| score.beats(best, 0.0)) {
            self.best_score = Some(score);
            self.best_planes = Some(planes);
            self.epochs_since_best = 0;
        }
        Ok(value)
    }

    fn is_out_of_patience(&self) -> bool {
        self.epochs_since_best >= self.patience
    }

    fn take_best(&mut self) -> Option<Planes> {
        self.best_planes.take()
    }
}
