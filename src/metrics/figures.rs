//! The figures themselves. Each field is described in `metrics.proto`.

use serde::{Deserialize, Serialize};

use crate::data::LabelCounts;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Metrics {
    pub rows: u64,
    pub accuracy: Option<f64>,
    pub majority_baseline: Option<f64>,
    pub classes: Vec<ClassMetrics>,
    /// The true label, the predicted one, and how many rows.
    pub confusion: Vec<(String, String, u64)>,
    pub unknown_labels: LabelCounts,
    pub auc: Option<f64>,
    pub average_precision: Option<f64>,
    pub log_loss: Option<f64>,
    pub rmse: Option<f64>,
    pub mae: Option<f64>,
    pub r2: Option<f64>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClassMetrics {
    pub label: String,
    pub rows: u64,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
    #[serde(default)]
    pub average_precision: Option<f64>,
}

pub fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}
