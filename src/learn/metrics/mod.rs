//! Compares answers with the truth.

mod classes;
mod metric;
mod numbers;
mod ranking;

use classes::ClassTally;
pub use metric::Metric;
use numbers::ErrorTally;
use serde::{Deserialize, Serialize};

use super::predictor::Scored;
use super::{Answer, Predictor, Threshold};
use crate::data::{Batch, LabelCounts, Truth};
use crate::error::{Invalid, Result, refuse};

/// Each field is described in `metrics.proto`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Metrics {
    pub rows: u64,
    pub accuracy: Option<f64>,
    pub majority_baseline: Option<f64>,
    pub classes: Vec<ClassMetrics>,
    /// The true label, the predicted one, and how many rows.
    pub confusion: Vec<(String, String, u64)>,
    pub unknown_labels: LabelCounts,
    pub auc: Option<f64>,
    pub average_precision: Option<f64>,
    pub log_loss: Option<f64>,
    pub rmse: Option<f64>,
    pub mae: Option<f64>,
    pub r2: Option<f64>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClassMetrics {
    pub label: String,
    pub rows: u64,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
}

/// Metrics in the making.
pub struct Evaluation {
    rows: u64,
    tally: Tally,
}

enum Tally {
    Classes(ClassTally),
    Numbers(ErrorTally),
}

impl Evaluation {
    /// With no classes, for regression.
    pub fn new(classes: &[String]) -> Self {
        let tally = match classes {
            [] => Tally::Numbers(ErrorTally::default()),
            classes => Tally::Classes(ClassTally::new(classes)),
        };
        Self { rows: 0, tally }
    }

    /// What metrics need from a row's scores: the answer, and the true class's log probability.
    pub(super) fn read(
        scored: Scored,
        truth: f64,
        classes: usize,
        threshold: f64,
    ) -> (Answer, Option<f64>) {
        (scored.answer(classes, threshold), scored.logs.get(truth as usize).copied())
    }

    /// `truth` is the target, or the position of the row's class.
    pub(super) fn see(&mut self, truth: f64, weight: f64, (answer, log): (Answer, Option<f64>)) {
        self.rows += 1;
        match &mut self.tally {
            Tally::Classes(tally) => tally.see(truth as usize, weight, answer, log),
            Tally::Numbers(tally) => tally.see(truth, weight, answer.score),
        }
    }

    pub fn see_batch(
        &mut self,
        predictor: &Predictor,
        batch: &Batch,
        threshold: Option<Threshold>,
    ) -> Result<()> {
        if batch.rows() == 0 {
            return Ok(());
        }
        let (truth, threshold) = (batch.required_truth()?, predictor.threshold(threshold)?);
        predictor.task.admit(truth.task())?;
        let truths: Vec<_> = match (truth, &mut self.tally) {
            (Truth::Labels(labels), Tally::Classes(tally)) => labels
                .iter()
                .map(|label| tally.position(label).map(|at| at as f64))
                .collect::<Result<_>>()?,
            (Truth::Targets(targets), _) => targets.iter().collect(),
            (Truth::Labels(_), Tally::Numbers(_)) => return Ok(()),
        };
        let classes = predictor.classes.len();
        let readings = predictor.map_rows(batch, true, |row, _, scored| {
            Self::read(scored, truths[row], classes, threshold)
        })?;
        for (row, reading) in readings.into_iter().enumerate() {
            self.see(truths[row], batch.weight(row), reading);
        }
        Ok(())
    }

    /// Refuses to give a figure that could only mislead.
    pub fn finish(self) -> Result<Metrics> {
        if self.rows == 0 {
            refuse!(Invalid::field("rows", "there are none; send some to evaluate"));
        }
        if let Tally::Classes(tally) = &self.tally {
            tally.check_some_are_known()?;
        }
        Ok(self.metrics())
    }

    pub(super) fn metrics(self) -> Metrics {
        let metrics = match self.tally {
            Tally::Classes(tally) => tally.metrics(),
            Tally::Numbers(tally) => tally.metrics(),
        };
        Metrics { rows: self.rows, ..metrics }
    }
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}
