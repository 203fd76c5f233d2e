//! Predicting and evaluating.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Service;
use super::versions::Loaded;
use crate::data::Batch;
use crate::error::Result;
use crate::features::Coverage;
use crate::learn::{Answer, Asked, Detail, Evaluation, Metrics, Threshold};

/// A prediction with less work than this is over before another thread could have woken up.
const INLINE_WORK: usize = 1 << 18;

pub struct Rows {
    pub batch: Batch,
    /// Whether they came as columns, where one that is absent is a mistake and not a gap.
    pub is_table: bool,
    /// Fields that were sent without a value, which the batch may lack.
    pub named: BTreeSet<String>,
}

pub struct Prediction {
    pub version: Arc<Loaded>,
    pub asked: Asked,
    pub answers: Vec<Answer>,
    pub details: Vec<Detail>,
    pub coverage: Coverage,
}

/// An evaluation under way.
pub struct OpenEvaluation {
    version: Arc<Loaded>,
    threshold: Option<Threshold>,
    rows: usize,
    evaluation: Evaluation,
    coverage: Coverage,
}

pub struct Evaluated {
    pub version: u32,
    pub metrics: Metrics,
    pub coverage: Coverage,
}

impl Service {
    async fn version(self: &Arc<Self>, model: &str, number: Option<u32>) -> Result<Arc<Loaded>> {
        let model = self.model(model)?;
        match model.loaded(number) {
            Some(version) => Ok(version),
            None => self.offload(move |service| service.load(&model, number)).await,
        }
    }

    pub async fn predict(
        self: &Arc<Self>,
        model: &str,
        number: Option<u32>,
        rows: Rows,
        asked: Asked,
    ) -> Result<Prediction> {
        let version = self.version(model, number).await?;
        let is_small = version.predictor.work(&rows.batch) < INLINE_WORK;
        let predict = move || {
            let mut coverage = Coverage::default();
            rows.check(&version, &mut coverage)?;
            let (answers, details) = version.predictor.predict(&rows.batch, asked)?;
            Ok(Prediction { version, asked, answers, details, coverage })
        };
        if is_small { predict() } else { self.offload(|_| predict()).await }
    }

    pub async fn begin_evaluation(
        self: &Arc<Self>,
        model: &str,
        number: Option<u32>,
        threshold: Option<Threshold>,
    ) -> Result<OpenEvaluation> {
        let version = self.version(model, number).await?;
        let evaluation = Evaluation::new(&version.predictor.classes);
        Ok(OpenEvaluation {
            version,
            threshold,
            rows: 0,
            evaluation,
            coverage: Coverage::default(),
        })
    }
}

impl OpenEvaluation {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn append(&mut self, rows: &Rows) -> Result<()> {
        rows.check(&self.version, &mut self.coverage)?;
        self.rows += rows.batch.rows();
        self.evaluation.see_batch(&self.version.predictor, &rows.batch, self.threshold)
    }

    pub fn finish(self) -> Result<Evaluated> {
        let Self { version, evaluation, coverage, .. } = self;
        let metrics = evaluation.finish()?;
        coverage.check_complete(version.predictor.encoder.schema())?;
        Ok(Evaluated { version: version.number, metrics, coverage })
    }
}

impl Rows {
    fn check(&self, version: &Loaded, coverage: &mut Coverage) -> Result<()> {
        Ok(coverage.see(
            version.predictor.encoder.schema(),
            &self.batch,
            self.is_table,
            &self.named,
        )?)
    }
}
