//! Update rules, the loops that run them, metrics and the fitted model.

mod auto;
mod averaging;
mod dataset;
mod driver;
mod explain;
mod full_batch;
mod held_out;
mod loss;
mod metrics;
mod mini_batch;
mod online;
mod order;
mod planes;
mod predictor;
mod probability;
mod random;
mod rates;
mod rules;
mod solver;
mod spec;
mod split;
mod step;
mod stopping;
mod training;
mod weights;

pub use auto::{Trial, choose};
pub use driver::{Epoch, Observer, StopReason};
pub use explain::{Asked, Detail};
pub use loss::Loss;
pub use metrics::{Evaluation, Metric, Metrics};
pub use predictor::{Answer, Predictor};
pub use probability::Threshold;
pub use rules::{Algorithm, Convergence};
pub use spec::Spec;
pub use training::{Prepared, Report, Trained};
pub use weights::{GivenWeights, Plane, Units};
