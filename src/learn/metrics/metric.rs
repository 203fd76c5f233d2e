//! The figures that a job can choose by.

use serde::{Deserialize, Serialize};

use super::{ClassMetrics, Metrics};
use crate::error::Invalid;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Metric {
    LogLoss,
    Accuracy,
    BalancedAccuracy,
    F1,
    Auc,
    AveragePrecision,
    Rmse,
    Mae,
}

impl Metric {
    pub fn check(self, classes: usize) -> Result<(), Invalid> {
        let problem = match self {
            Self::Rmse | Self::Mae if classes > 0 => "is for regression",
            Self::Rmse | Self::Mae => return Ok(()),
            _ if classes == 0 => "is for classes",
            Self::Auc | Self::AveragePrecision if classes > 2 => "is for two classes",
            _ => return Ok(()),
        };
        Err(Invalid::field("metric", format!("{problem}; choose another")))
    }

    pub fn of(self, metrics: &Metrics) -> Option<f64> {
        let mean = |figure: fn(&ClassMetrics) -> Option<f64>| {
            let figures: Vec<_> = metrics.classes.iter().filter_map(figure).collect();
            super::ratio(figures.iter().sum(), figures.len() as f64)
        };
        match self {
            Self::LogLoss => metrics.log_loss,
            Self::Accuracy => metrics.accuracy,
            Self::BalancedAccuracy => mean(|class| class.recall),
            Self::F1 if metrics.classes.len() == 2 => metrics.classes[1].f1,
            Self::F1 => mean(|class| class.f1),
            Self::Auc => metrics.auc,
            Self::AveragePrecision => metrics.average_precision,
            Self::Rmse => metrics.rmse,
            Self::Mae => metrics.mae,
        }
    }
}
