//! Measuring one state on a stream of rows.

use std::sync::Arc;

use super::context::Context;
use super::loaded::Loaded;
use super::model::Model;
use super::rows::Rows;
use crate::error::Result;
use crate::features::Coverage;
use crate::metrics::{Evaluation, Metrics};
use crate::model::Threshold;

/// An evaluation under way.
pub struct OpenEvaluation {
    context: Arc<Context>,
    loaded: Arc<Loaded>,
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

pub async fn begin(
    model: &Arc<Model>,
    number: Option<u32>,
    threshold: Option<Threshold>,
) -> Result<OpenEvaluation> {
    let loaded = model.read(number, |model, reading| reading.pin(&model.context)).await?;
    Ok(OpenEvaluation {
        context: model.context.clone(),
        evaluation: Evaluation::new(&loaded.state.predictor().head),
        loaded,
        threshold,
        rows: 0,
        coverage: Coverage::default(),
    })
}

impl OpenEvaluation {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn append(&mut self, rows: &Rows) -> Result<()> {
        let predictor = self.loaded.state.predictor();
        let rows = rows.settled(predictor)?;
        rows.check(predictor, &mut self.coverage)?;
        self.rows += rows.batch.rows();
        self.evaluation.add_batch(predictor, &rows.batch, self.threshold, &self.context.limits)
    }

    pub fn finish(self) -> Result<Evaluated> {
        let Self { context, loaded, evaluation, coverage, rows, .. } = self;
        context.monitor.count_rows("evaluated", rows);
        let (metrics, state) = (evaluation.finish()?, &loaded.state);
        coverage.check_complete(state.predictor().encoder.schema())?;
        Ok(Evaluated {
            version: state.version,
            learned_rows: state.learned_rows,
            metrics,
            coverage,
        })
    }
}
