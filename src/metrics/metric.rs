//! The figures that a job can choose by.

use serde::{Deserialize, Serialize};

use super::figures::ratio;
use super::{ClassMetrics, Metrics};
use crate::error::Invalid;
use crate::model::Head;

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
    /// Calibrated log loss, or RMSE.
    pub fn default_for(head: &Head) -> Self {
        if head.is_number() { Self::Rmse } else { Self::LogLoss }
    }

    pub fn check(self, head: &Head) -> Result<(), Invalid> {
        let problem = match self {
            Self::Rmse | Self::Mae if !head.is_number() => "is for regression",
            Self::Rmse | Self::Mae => return Ok(()),
            _ if head.is_number() => "is for classes",
            Self::Auc | Self::AveragePrecision if !head.is_binary() => "is for two classes",
            _ => return Ok(()),
        };
        Err(Invalid::field("metric", format!("{problem}; choose another")))
    }

    pub fn of(self, metrics: &Metrics, head: &Head) -> Option<f64> {
        let mean = |figure: fn(&ClassMetrics) -> Option<f64>| {
            let figures: Vec<_> = metrics.classes.iter().filter_map(figure).collect();
            ratio(figures.iter().sum(), figures.len() as f64)
        };
        match self {
            Self::LogLoss => metrics.log_loss,
            Self::Accuracy => metrics.accuracy,
            Self::BalancedAccuracy => mean(|class| class.recall),
            Self::F1 if head.is_binary() => metrics.classes[1].f1,
            Self::F1 => mean(|class| class.f1),
            Self::Auc => metrics.auc,
            Self::AveragePrecision => metrics.average_precision,
            Self::Rmse => metrics.rmse,
            Self::Mae => metrics.mae,
        }
    }
}
