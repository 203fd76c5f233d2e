//! The weighted mean of some versions, as in iterative parameter mixing (McDonald, Hall and Mann,
//! 2010).

use super::{Fitted, Monotone, Objective};
use crate::error::{Error, Result, refuse};
use crate::model::Head;

/// Takes versions one at a time, so that only two are ever in memory.
pub struct Merger {
    /// All but its weights go into the result.
    first: Fitted,
    share_an_objective: bool,
    rows: f64,
    /// Sums over the versions, of rows × each weight, bias or threshold.
    weights: Vec<f64>,
    biases: Vec<f64>,
    threshold: f64,
    dense_support: f64,
    sparse_support: Vec<f32>,
}

impl Merger {
    /// It has none yet, not even `first`.
    pub fn like(first: Fitted) -> Self {
        let planes = &first.predictor.planes;
        Self {
            share_an_objective: true,
            rows: 0.0,
            weights: vec![0.0; planes.matrix.flat().len()],
            biases: vec![0.0; planes.count()],
            threshold: 0.0,
            dense_support: 0.0,
            sparse_support: vec![0.0; planes.widths().sparse],
            first,
        }
    }

    /// By default it stands for the rows that it was trained on, or for one.
    pub fn add(&mut self, part: &Fitted, rows: Option<f64>) -> Result<()> {
        let Fitted { predictor, objective, support } = part;
        let first = &mut self.first.predictor;
        if predictor.head.classes() != first.head.classes()
            || !predictor.encoder.is_same(&first.encoder)
        {
            let problem =
                "their features or classes differ; train them from one version, with keep_features";
            refuse!(Error::NotReady(format!("the versions cannot be merged, as {problem}")));
        }
        if let Head::Number(link) = &mut first.head {
            let problem = "the versions cannot be merged, as only some of them have a log link";
            *link = link
                .merged(predictor.head.link())
                .ok_or_else(|| Error::NotReady(problem.into()))?;
        }
        if objective.monotone != self.first.objective.monotone {
            self.first.objective.monotone = Monotone::default();
        }
        let trained_rows = support.rows.max(1.0);
        let rows = rows.unwrap_or(trained_rows);
        let scale = rows * predictor.gain;
        for (sum, &weight) in self.weights.iter_mut().zip(predictor.planes.matrix.flat()) {
            *sum += scale * f64::from(weight);
        }
        for (sum, bias) in self.biases.iter_mut().zip(&predictor.planes.biases) {
            *sum += scale * bias;
        }
        // What is assumed of weights that were set by hand does not grow with their share.
        let multiple = if support.rows > 0.0 { rows / trained_rows } else { 1.0 };
        self.dense_support += multiple * support.dense;
        for (sum, amount) in self.sparse_support.iter_mut().zip(support.sparse()) {
            *sum += multiple as f32 * amount;
        }
        if first.calibration != predictor.calibration {
            first.calibration = None;
        }
        self.share_an_objective &= *objective == self.first.objective;
        self.threshold += rows * predictor.threshold;
        self.rows += rows;
        Ok(())
    }

    pub fn finish(self) -> Result<Fitted> {
        let Fitted { mut predictor, mut objective, mut support } = self.first;
        for (mean, sum) in predictor.planes.matrix.flat_mut().iter_mut().zip(self.weights) {
            *mean = (sum / self.rows) as f32;
        }
        predictor.planes.biases = self.biases.into_iter().map(|sum| sum / self.rows).collect();
        if !predictor.planes.is_finite() {
            refuse!(Error::NotReady("the versions' weights are too large to merge".into()));
        }
        predictor.gain = 1.0;
        predictor.threshold = self.threshold / self.rows;
        if !self.share_an_objective && !predictor.head.is_number() {
            let adopted = Objective::adopt(&mut predictor, None, objective.class_weights);
            objective = Objective { monotone: objective.monotone, ..adopted };
        }
        support.rows = self.rows;
        support.dense = self.dense_support;
        support.set_sparse(self.sparse_support.into_iter());
        Ok(Fitted { predictor, objective, support })
    }
}
