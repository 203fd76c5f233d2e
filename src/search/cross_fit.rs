//! Scores each row by lines that were fitted without it.
//!
//! Lines fit their own rows too well, above all where they have words or rare categories. Trees on
//! those residuals would find nothing to mend, and their validation would flatter them.

use rayon::prelude::*;

use super::workspace::{Quiet, Workspace};
use crate::error::Result;
use crate::kernel::vectorised;
use crate::model::{Planes, Scorer};
use crate::train::{Dataset, Problem, Scale, solve};

/// The folds are joined into this many parts, and each is left out in turn.
const PARTS: u8 = 4;

/// A problem, and its solution for all the rows.
pub struct Solved<'a> {
    pub data: &'a Dataset,
    pub problem: Problem,
    pub planes: &'a Planes,
}

impl Solved<'_> {
    /// Row after row, one for each plane.
    pub fn out_of_fold_scores(
        &self,
        folds: &[u8],
        scale: Scale,
        seed: u64,
        Workspace { budget, observer, .. }: Workspace,
    ) -> Result<Vec<f32>> {
        let (data, observer) = (self.data, &Quiet(observer));
        let _planes = budget.reserve(usize::from(PARTS) * (data.weight_bytes() + data.rows))?;
        // Under a heavy penalty, what a row has taught the solution is too slight for a solver to
        // notice, but calibration would magnify it.
        let near = Some(self.planes).filter(|_| self.problem.l2 <= data.mean_weight());
        let fit = |part: u8| {
            let rest = data.without(folds.iter().map(|fold| fold % PARTS == part).collect());
            Ok(solve(self.problem, &rest, near, seed, budget, observer)?.planes)
        };
        let run_length = if budget.is_frugal { PARTS.into() } else { 1 };
        let planes: Vec<_> =
            (0..PARTS).into_par_iter().with_min_len(run_length).map(fit).collect::<Result<_>>()?;

        let (mut scorer, mut scores) = (Scorer::default(), Vec::new());
        scores.reserve_exact(data.rows * self.planes.count());
        data.scan(0..data.rows, |examples| {
            vectorised!(simd => for example in examples {
                let planes = &planes[usize::from(folds[example.position as usize] % PARTS)];
                let own = scorer.score(simd, planes, 1.0, example.row);
                scores.extend(own.iter().map(|&score| scale.narrow(score)));
            });
            Ok(())
        })?;
        Ok(scores)
    }
}
