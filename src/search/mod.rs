//! Runs a job's spec: validation splits, the `auto` search, and the final fit with its calibration.

mod auto;
mod baseline;
mod conditions;
mod cross_fit;
mod early_stopping;
mod ensemble;
mod folds;
mod held_out;
mod job;
mod prepared;
mod proposal;
mod spec;
mod split;
mod trials;
mod truth_table;
mod workspace;

pub use auto::{Choice, choose};
pub use held_out::validate;
pub use job::{Report, Trained, train};
pub use prepared::Prepared;
pub use spec::{ClassSpec, Spec, ValidationSpec};
pub use workspace::Workspace;
