//! Metrics, on their way out.

use super::MOST_LISTED;
use super::model::label_counts;
use crate::metrics::Metrics;
use crate::proto as pb;

impl From<Metrics> for pb::Metrics {
    fn from(metrics: Metrics) -> Self {
        let positive_label = match &metrics.classes[..] {
            [_, positive] => Some(positive.label.clone()),
            _ => None,
        };
        let classes = metrics.classes.into_iter().map(|class| pb::ClassMetrics {
            label: class.label,
            rows: Some(class.rows),
            precision: class.precision,
            recall: class.recall,
            f1: class.f1,
            average_precision: class.average_precision,
        });
        let cell = |(actual, predicted, rows)| pb::Confusion { actual, predicted, rows };
        Self {
            rows: metrics.rows,
            accuracy: metrics.accuracy,
            majority_baseline: metrics.majority_baseline,
            classes: classes.collect(),
            confusion: metrics.confusion.into_iter().map(cell).collect(),
            unknown_labels: label_counts(metrics.unknown_labels).take(MOST_LISTED).collect(),
            auc: metrics.auc,
            average_precision: metrics.average_precision,
            log_loss: metrics.log_loss,
            rmse: metrics.rmse,
            mae: metrics.mae,
            r2: metrics.r2,
            notes: metrics.notes,
            positive_label,
        }
    }
}
