//! Minimises Σ loss + ½·l2·‖w‖² for a smooth loss, with no learning rate. The bias is not penalised.

mod choice;
mod dual;
mod lbfgs;
mod preconditioner;
mod problem;

pub use choice::{Solution, solve, solver};
pub use problem::Problem;
