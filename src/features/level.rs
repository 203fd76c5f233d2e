//! How much is done to columns on their way to the weights.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Level {
    Raw,
    Standard,
    /// Standard, with whatever else a search finds to help.
    Auto,
}
