//! How a job tells of its progress, and learns that it should stop.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::metrics::Metric;

/// Follows a job from the threads that run it.
pub trait Observer: Sync {
    /// A pass over the rows begins: an epoch, or work before or after the epochs.
    fn begin_pass(&self, _epoch: Option<u32>) {}

    /// Some more rows of the pass are done. An error stops the job.
    fn advance(&self, rows: usize) -> Result<()>;

    fn record(&self, _epoch: Epoch) {}

    fn note(&self, _note: String) {}

    fn tried(&self, _trial: Trial) {}
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Epoch {
    pub number: u32,
    pub mistakes: Option<u64>,
    pub loss: f64,
    pub validation: Option<f64>,
}

/// One thing that a search tried.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub description: String,
    pub metric: Metric,
    pub value: f64,
    pub kept: bool,
}
