//! Predicting and evaluating.

use std::sync::Arc;

use super::{Rows, Service};
use crate::error::Result;
use crate::features::Coverage;
use crate::live::State;
use crate::metrics::{Evaluation, Metrics};
use crate::model::{self, Answer, Asked, Detail, Head, Threshold};

/// A prediction with less work than this is over before another thread could have woken up.
const INLINE_WORK: usize = 1 << 18;

pub struct Prediction {
    pub version: u32,
    pub learned_rows: u64,
    pub head: Head,
    pub asked: Asked,
    pub answers: Vec<Answer>,
    pub details: Vec<Detail>,
    pub coverage: Coverage,
}

/// An evaluation under way.
pub struct OpenEvaluation {
    state: Arc<State>,
    threshold: Option<Threshold>,
    rows: usize,
    evaluation: Evaluation,
    coverage: Coverage,
}

pub struct Evaluated {
    pub version: u32,
    pub learned_rows: u64,
    pub metrics: Metrics,
    pub coverage: Coverage,
}

impl Service {
    pub async fn predict(
        self: &Arc<Self>,
        model: &str,
        number: Option<u32>,
        rows: Rows,
        asked: Asked,
    ) -> Result<Prediction> {
        let model = self.model(model)?;
        // Borrowing under the lock, unlike a clone of the `Arc`, never makes Learn copy the model.
        let borrow =
            move |live: &Option<Arc<State>>, rows: &Rows, most_work: fn(&State) -> usize| {
                let state = live
                    .as_deref()
                    .filter(|state| state.is(number))
                    .filter(|state| state.predictor().work(&rows.batch) < most_work(state))?;
                Some(predict(state, rows, asked))
            };
        self.residents.touch(&model);
        self.monitor.count_rows("predicted", rows.batch.rows());
        if let Some(prediction) =
            model.live.try_read().and_then(|live| borrow(&live, &rows, |_| INLINE_WORK))
        {
            return prediction;
        }
        self.offload(move |service| {
            // Learn waits for this, unless waiting would take longer than the copy.
            let borrowed = borrow(&model.live.read(), &rows, |state| {
                INLINE_WORK + 4 * state.predictor().bytes()
            });
            borrowed.unwrap_or_else(|| predict(&*service.state(&model, number)?, &rows, asked))
        })
        .await
    }

    pub fn begin_evaluation(
        &self,
        model: &str,
        number: Option<u32>,
        threshold: Option<Threshold>,
    ) -> Result<OpenEvaluation> {
        let state = self.state(&self.model(model)?, number)?;
        let evaluation = Evaluation::new(&state.predictor().head);
        Ok(OpenEvaluation { state, threshold, rows: 0, evaluation, coverage: Coverage::default() })
    }
}

fn predict(state: &State, rows: &Rows, asked: Asked) -> Result<Prediction> {
    let predictor = state.predictor();
    let mut coverage = Coverage::default();
    rows.check(predictor, &mut coverage)?;
    rows.check_reply(predictor)?;
    let (answers, details) = model::predict(predictor, &rows.batch, asked)?;
    Ok(Prediction {
        version: state.version,
        learned_rows: state.learned_rows,
        head: predictor.head.clone(),
        asked,
        answers,
        details,
        coverage,
    })
}

impl OpenEvaluation {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn append(&mut self, rows: &Rows) -> Result<()> {
        rows.check(self.state.predictor(), &mut self.coverage)?;
        self.rows += rows.batch.rows();
        self.evaluation.add_batch(self.state.predictor(), &rows.batch, self.threshold)
    }

    pub fn finish(self, service: &Service) -> Result<Evaluated> {
        let Self { state, evaluation, coverage, rows, .. } = self;
        service.monitor.count_rows("evaluated", rows);
        let metrics = evaluation.finish()?;
        coverage.check_complete(state.predictor().encoder.schema())?;
        Ok(Evaluated {
            version: state.version,
            learned_rows: state.learned_rows,
            metrics,
            coverage,
        })
    }
}
