//! A version, and what it has learned since it began to be served.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{LearnSpec, Learner, Progress};
use crate::data::Batch;
use crate::error::Result;
use crate::model::{Answer, Predictor};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    /// 0 if the model began empty.
    pub version: u32,
    /// The order in which the version takes columns that are sent by position.
    pub column_order: Arc<Vec<String>>,
    pub learned_rows: u64,
    pub progress: Progress,
    pub learner: Learner,
}

impl State {
    pub fn new(version: u32, column_order: Arc<Vec<String>>, learner: Learner) -> Self {
        Self { version, column_order, learned_rows: 0, progress: Progress::default(), learner }
    }

    pub fn predictor(&self) -> &Predictor {
        &self.learner.fitted.predictor
    }

    /// Whether it is that version exactly. Without a number, any will do.
    pub fn is(&self, number: Option<u32>) -> bool {
        number.is_none_or(|number| self.version == number && self.learned_rows == 0)
    }

    /// Passes on each row's answer and label, from just before it was learned.
    pub fn learn(
        &mut self,
        batch: &Batch,
        rows: Range<usize>,
        spec: LearnSpec,
        mut tell: impl FnMut(Answer, Option<&str>),
    ) -> Result<()> {
        let truth = batch.required_truth()?;
        self.learner.learn(batch, rows, spec, |row, answer, label| {
            self.learned_rows += 1;
            self.progress.add(truth, row, answer, label);
            tell(answer, label);
        })
    }

    /// About how many multiplications learning a batch takes.
    pub fn learning_work(&self, batch: &Batch) -> usize {
        4 * self.predictor().work(batch) + 1024 * batch.rows()
    }
}
