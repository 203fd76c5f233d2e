//! The replies to Predict and Evaluate.

use super::{MOST_LISTED, missing_counts};
use crate::proto as pb;
use crate::service::{Evaluated, Prediction};

impl From<Prediction> for pb::PredictResponse {
    fn from(Prediction { version, answers, coverage }: Prediction) -> Self {
        let reply = Self {
            version: version.number,
            unused_columns: coverage.unused.into_iter().take(MOST_LISTED).collect(),
            missing: missing_counts(coverage.missing),
            ..Self::default()
        };
        let scores = answers.iter().map(|answer| answer.score).collect();
        match &version.predictor.classes[..] {
            [] => Self { values: scores, ..reply },
            classes => Self {
                labels: answers.iter().map(|answer| classes[answer.class].clone()).collect(),
                scores,
                positive_label: (classes.len() == 2).then(|| classes[1].clone()),
                ..reply
            },
        }
    }
}

impl From<Evaluated> for pb::EvaluateResponse {
    fn from(Evaluated { version, metrics, coverage }: Evaluated) -> Self {
        Self {
            version,
            metrics: Some(metrics.into()),
            unused_columns: coverage.unused.into_iter().take(MOST_LISTED).collect(),
            missing: missing_counts(coverage.missing),
        }
    }
}
