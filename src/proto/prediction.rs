//! The replies to Predict and Evaluate.

use super::{MOST_LISTED, missing_counts, unfamiliar_values};
use crate::data::Task;
use crate::model::{Answer, Asked, Detail};
use crate::proto as pb;
use crate::service::{Evaluated, Prediction};

impl From<&pb::PredictRequest> for Asked {
    fn from(request: &pb::PredictRequest) -> Self {
        Self {
            top_k: request.top_k as usize,
            contributions: request.contributions as usize,
            all_classes: request.all_classes,
            skips_probabilities: false,
            threshold: request.decision.map(Into::into),
        }
    }
}

impl From<Prediction> for pb::PredictResponse {
    fn from(
        Prediction { version, learned_rows, head, asked, answers, details, coverage }: Prediction,
    ) -> Self {
        let labels = head.classes();
        let detail = |Detail { classes, contributions, others, bias, .. }| {
            let class = |Answer { class, score, probability }| pb::ClassScore {
                label: labels[class].clone(),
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
        let every_class = || details.iter().flat_map(|detail| &detail.all_classes);
        let is_detailed = asked.top_k > 0 || asked.contributions > 0;
        let reply = Self {
            classes: if asked.all_classes { labels.to_vec() } else { Vec::new() },
            class_scores: every_class().map(|class| class.score).collect(),
            class_probabilities: every_class().filter_map(|class| class.probability).collect(),
            probabilities: answers.iter().filter_map(|answer| answer.probability).collect(),
            details: details.into_iter().take_while(|_| is_detailed).map(detail).collect(),
            version: Some(version),
            learned_rows,
            unused_columns: coverage.unused.into_iter().take(MOST_LISTED).collect(),
            missing: missing_counts(coverage.missing),
            unseen: unfamiliar_values(coverage.unfamiliar.unseen),
            out_of_range: unfamiliar_values(coverage.unfamiliar.out_of_range),
            ..Self::default()
        };
        let scores = answers.iter().map(|answer| answer.score).collect();
        match head.task() {
            Task::Regression => Self { values: scores, ..reply },
            Task::Classification => Self {
                labels: answers.iter().map(|answer| labels[answer.class].clone()).collect(),
                scores,
                positive_label: head.positive_label().cloned(),
                ..reply
            },
        }
    }
}

impl From<Evaluated> for pb::EvaluateResponse {
    fn from(Evaluated { version, learned_rows, metrics, coverage }: Evaluated) -> Self {
        Self {
            version: Some(version),
            learned_rows,
            metrics: Some(metrics.into()),
            unused_columns: coverage.unused.into_iter().take(MOST_LISTED).collect(),
            missing: missing_counts(coverage.missing),
            unseen: unfamiliar_values(coverage.unfamiliar.unseen),
            out_of_range: unfamiliar_values(coverage.unfamiliar.out_of_range),
        }
    }
}
