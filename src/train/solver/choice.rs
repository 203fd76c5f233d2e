//! Which solver suits some data.

use super::Problem;
use super::dual::dual_solver;
use super::lbfgs::Lbfgs;
use crate::error::Result;
use crate::model::Planes;
use crate::train::trainer::Trainer;
use crate::train::{Dataset, MemoryBudget, Observer, Random};

/// The dual keeps a variable for each row and plane.
const MOST_DUAL_VARIABLES: usize = 1 << 26;

const MOST_EPOCHS: usize = 150;

pub struct Solution {
    pub planes: Planes,
    pub epochs: usize,
}

/// Runs a solver without reports, and gives up on its tolerance if that takes long.
pub fn solve(
    problem: Problem,
    data: &Dataset,
    near: Option<&Planes>,
    seed: u64,
    budget: &MemoryBudget,
    observer: &dyn Observer,
) -> Result<Solution> {
    let mut solver = solver(problem, data, near, budget)?;
    let mut epochs = 0;
    while !solver.is_solved() && epochs < MOST_EPOCHS {
        epochs += 1;
        solver.epoch(Some(Random::new(seed, epochs as u64)), observer)?;
    }
    Ok(Solution { planes: solver.planes(false), epochs })
}

/// `near` is a solution to a similar problem, which L-BFGS can start from.
pub fn solver<'a>(
    problem: Problem,
    data: &'a Dataset,
    near: Option<&Planes>,
    budget: &MemoryBudget,
) -> Result<Box<dyn Trainer + 'a>> {
    // Coordinate steps are long when the penalty outweighs one row's curvature, or when rows share
    // few features, as texts do.
    let row_curvature = problem.loss.curvature() * data.mean_weight() * data.mean_squared_norm;
    let has_short_rows = data.mean_squared_norm <= 4.0;
    let is_wide = data.widths.total() >= data.rows / if has_short_rows { 4 } else { 1 };
    // An embedding has short rows that point many ways, as texts do.
    let is_embedding = has_short_rows && data.widths.dense > 128;
    let is_well_conditioned =
        row_curvature / problem.l2 <= if is_wide || is_embedding { 1e4 } else { 4.0 };
    let is_small = data.rows * data.head.planes() <= MOST_DUAL_VARIABLES;
    if (data.widths.sparse > 0 || is_embedding)
        && problem.loss.can_classify()
        && data.monotone.is_empty()
        && is_small
        && is_well_conditioned
    {
        return dual_solver(problem, data, budget);
    }
    Ok(Box::new(Lbfgs::new(problem, data, near, budget)?))
}
