//! What a solver is to minimise.

use crate::train::Loss;

#[derive(Clone, Copy)]
pub struct Problem {
    pub loss: Loss,
    /// Whether the log loss is that of a softmax over all the planes.
    pub is_softmax: bool,
    pub l2: f64,
    /// How far above its least value the objective may end, as a fraction.
    pub tolerance: f64,
}
