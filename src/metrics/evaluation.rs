//! Metrics in the making.

use super::Metrics;
use super::classes::ClassTally;
use super::numbers::ErrorTally;
use crate::data::{Batch, Limits, Truth};
use crate::error::{Invalid, Result, refuse};
use crate::model::{Answer, Head, Needs, Predictor, Scored, Target, Threshold};

pub struct Evaluation {
    rows: u64,
    tally: Tally,
}

enum Tally {
    Classes(ClassTally),
    Numbers(ErrorTally),
}

/// What metrics need to know of one row.
#[derive(Clone, Copy)]
pub struct Reading {
    target: Target,
    answer: Answer,
    /// That of the true class, if there are probabilities.
    log_probability: Option<f64>,
}

impl Reading {
    pub fn new(head: &Head, scored: Scored, threshold: f64, target: Target) -> Self {
        let log_probability = scored.log_probabilities.get(target.class()).copied();
        Self { target, answer: scored.answer(head, threshold), log_probability }
    }
}

impl Evaluation {
    pub fn new(head: &Head) -> Self {
        let tally = match head {
            Head::Number(_) => Tally::Numbers(ErrorTally::default()),
            _ => Tally::Classes(ClassTally::new(head)),
        };
        Self { rows: 0, tally }
    }

    pub fn add(&mut self, Reading { target, answer, log_probability }: Reading, weight: f64) {
        self.rows += 1;
        match &mut self.tally {
            Tally::Classes(tally) => tally.add(target.class(), weight, answer, log_probability),
            Tally::Numbers(tally) => tally.add(target.number(), weight, answer.score),
        }
    }

    pub fn add_batch(
        &mut self,
        predictor: &Predictor,
        batch: &Batch,
        threshold: Option<Threshold>,
        limits: &Limits,
    ) -> Result<()> {
        if batch.rows() == 0 {
            return Ok(());
        }
        let truth = batch.required_truth()?;
        let threshold = predictor.threshold(threshold)?;
        predictor.head.task().admit(truth.task())?;
        let targets: Vec<_> = match (truth, &mut self.tally) {
            (Truth::Labels(labels), Tally::Classes(tally)) => {
                let target = |label| tally.position(label, limits.classes).map(Target::of_class);
                labels.iter().map(target).collect::<Result<_>>()?
            }
            (Truth::Targets(numbers), _) => numbers.iter().map(Target::of_number).collect(),
            (Truth::Labels(_), Tally::Numbers(_)) => return Ok(()),
        };
        let needs = Needs { probabilities: true, all_features: false };
        let readings = predictor.map_rows(batch, needs, |row, _, scored| {
            Reading::new(&predictor.head, scored, threshold, targets[row])
        })?;
        for (row, reading) in readings.into_iter().enumerate() {
            self.add(reading, batch.weight(row));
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

    pub fn metrics(self) -> Metrics {
        let metrics = match self.tally {
            Tally::Classes(tally) => tally.metrics(),
            Tally::Numbers(tally) => tally.metrics(),
        };
        Metrics { rows: self.rows, ..metrics }
    }
}
