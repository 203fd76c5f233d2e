//! Update rules, the loops that run them, metrics and the fitted model.

mod averaging;
mod dataset;
mod driver;
mod full_batch;
mod metrics;
mod mini_batch;
mod online;
mod order;
mod planes;
mod predictor;
mod random;
mod rules;
mod spec;
mod step;
mod training;
mod weights;

pub use driver::{Epoch, Observer, StopReason};
pub use metrics::{Evaluation, Metrics};
pub use predictor::{Answer, Predictor};
pub use rules::{Algorithm, Convergence};
pub use spec::Spec;
pub use training::{Prepared, Report, Trained};
pub use weights::{GivenWeights, Plane, Units};
