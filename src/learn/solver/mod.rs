//! Minimises Σ loss + ½·l2·‖w‖² for a smooth loss, with no learning rate. The bias is not penalised.

mod dual;
mod lbfgs;

use super::Loss;
use super::dataset::Dataset;
use super::driver::Trainer;
use super::planes::Planes;
use crate::error::Result;

#[derive(Clone, Copy)]
pub struct Problem {
    pub loss: Loss,
    pub l2: f64,
    /// How far above its least value the objective may end, as a fraction.
    pub tolerance: f64,
}

impl Problem {
    /// `near` is a solution to a similar problem, which one of the solvers can start from.
    pub fn solver<'a>(
        self,
        data: &'a Dataset,
        near: Option<&Planes>,
    ) -> Result<Box<dyn Trainer + Send + 'a>> {
        // Coordinate steps are long when the penalty outweighs one row's curvature, or when rows
        // share few features, as texts do.
        let stiffness = self.loss.curvature() * data.mean_weight * data.mean_squared_norm / self.l2;
        let (features, is_short) = (data.widths.0 + data.widths.1, data.mean_squared_norm <= 4.0);
        let is_wide = features >= data.rows / if is_short { 4 } else { 1 };
        // The dual keeps a number for each row and plane.
        let is_small = data.rows * data.planes() <= 1 << 26;
        if data.widths.1 > 0 && is_small && stiffness <= if is_wide { 1e4 } else { 4.0 } {
            return Ok(Box::new(dual::Dual::new(self, data)));
        }
        let start = near.cloned().unwrap_or_else(|| data.flat_planes(self.loss));
        Ok(Box::new(lbfgs::Lbfgs::new(self, data, start)?))
    }

    fn penalty(self, planes: &Planes) -> f64 {
        0.5 * self.l2 * planes.weights_dot(planes)
    }
}
