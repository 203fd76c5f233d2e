//! The replies to Predict and Evaluate.

use super::{MOST_LISTED, missing_counts};
use crate::learn::{Answer, Asked, Detail};
use crate::proto as pb;
use crate::service::{Evaluated, Prediction};

impl From<&pb::PredictRequest> for Asked {
    fn from(request: &pb::PredictRequest) -> Self {
        Self {
            top_k: request.top_k as usize,
            contributions: request.contributions as usize,
            threshold: request.decision.map(Into::into),
        }
    }
}

impl From<Prediction> for pb::PredictResponse {
    fn from(Prediction { version, asked, answers, details, coverage }: Prediction) -> Self {
        let detail = |Detail { classes, contributions, others, bias }| {
            let class = |Answer { class, score, probability }| pb::ClassScore {
                label: version.predictor.classes[class].clone(),
                score: Some(score),
                probability,
            };
            let explains = asked.contributions > 0;
            pb::Detail {
                classes: classes.into_iter().map(class).collect(),
                contributions: contributions
                    .into_iter()
                    .map(|(feature, value)| pb::Contribution { feature, value })
                    .collect(),
                bias: explains.then_some(bias),
                others: explains.then_some(others),
            }
        };
        let reply = Self {
            probabilities: answers.iter().filter_map(|answer| answer.probability).collect(),
            details: details.into_iter().map(detail).collect(),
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
