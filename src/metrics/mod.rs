//! Compares answers with the truth.

mod classes;
mod evaluation;
mod figures;
mod metric;
mod numbers;
mod ranking;

pub use evaluation::{Evaluation, Reading};
pub use figures::{ClassMetrics, Metrics};
pub use metric::Metric;
