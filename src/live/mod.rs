//! Learning a row at a time, on top of any version or of none. It never knows of the log.

mod classes;
mod drift;
mod error_scale;
mod learner;
mod optimiser;
mod preconditioner;
mod progress;
mod spec;
mod state;

pub use learner::{Growth, Learner};
pub use optimiser::Optimiser;
pub use progress::{Figures, Progress, ProgressFigures};
pub use spec::LearnSpec;
pub use state::State;

/// Raise this with any change to what a learned row does to the weights. Rows that were logged under
/// another revision are then replayed once, and checkpointed.
pub const REVISION: u32 = 3;
