//! Runs a job's spec: validation splits, the `auto` search, and the final fit with its calibration.

mod auto;
mod early_stopping;
mod folds;
mod held_out;
mod job;
mod pairs;
mod prepared;
mod proposal;
mod spec;
mod split;

pub use auto::{Choice, choose};
pub use held_out::validate;
pub use job::{Report, Trained, train};
pub use prepared::{Prepared, Workspace};
pub use spec::{ClassSpec, Spec, ValidationSpec};
