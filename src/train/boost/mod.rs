//! Finds conditions by gradient boosting (Friedman, 2001) on histograms of binned attributes.
//!
//! A round samples some rows, grows a tree on them and adds it to every row's score. Only the sample
//! is read out of order, so the table may be on disk.

mod booster;
mod gradients;
mod grow;
mod histogram;
mod lanes;
mod leaves;
mod ranks;
mod sample;
mod settings;
mod table;

pub use booster::{Booster, Problem as BoostingProblem};
pub use gradients::Scale;
pub use ranks::FOLDS;
pub use settings::BoostSettings;
pub use table::Table;
