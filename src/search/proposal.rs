//! One point of the search: features, a loss and a penalty.

use super::prepared::Recipe;
use super::{Prepared, Spec, Workspace};
use crate::data::Samples;
use crate::error::Result;
use crate::features::FeatureSpec;
use crate::kernel::vectorised;
use crate::model::{Head, Planes, Scorer};
use crate::train::{
    Algorithm, AutoParameters, ClassWeights, Dataset, LogisticParameters, Loss, Objective,
    Positive, Problem, RidgeParameters, Solution, SvmParameters, solve,
};

/// A trial is solved only well enough to be compared with others.
pub const TOLERANCE: f64 = 3e-3;

#[derive(Clone)]
pub struct Proposal {
    pub features: FeatureSpec,
    pub loss: Loss,
    pub l2: f64,
    /// What the job's spec has fixed.
    pub fixed: LogisticParameters,
}

impl Proposal {
    /// Where the search for a spec begins. Rules that are no solvers take the features that suit one.
    pub fn first(spec: &Spec, head: &Head, features: FeatureSpec) -> Self {
        let quickest = if head.is_number() { Loss::Squared } else { Loss::SquaredHinge };
        let without_softmax = |solver| LogisticParameters { solver, one_vs_rest: None };
        let (loss, fixed) = match spec.algorithm() {
            Algorithm::Logistic(fixed) => (Loss::Log, fixed),
            Algorithm::Svm(SvmParameters(solver)) => (Loss::SquaredHinge, without_softmax(solver)),
            Algorithm::Ridge(RidgeParameters(solver)) => {
                (solver.loss.unwrap_or(Loss::Squared), without_softmax(solver))
            }
            // Only the log loss has the softmax that this asks for.
            Algorithm::Auto(AutoParameters(fixed))
                if fixed.one_vs_rest == Some(false) && !head.is_number() =>
            {
                (Loss::Log, fixed)
            }
            Algorithm::Auto(AutoParameters(fixed)) => {
                (fixed.solver.loss.unwrap_or(quickest), fixed)
            }
            _ => (quickest, LogisticParameters::default()),
        };
        Self { features, loss, l2: fixed.solver.l2.map_or(1.0, Positive::get), fixed }
    }

    pub fn tunes_l2(&self) -> bool {
        self.fixed.solver.l2.is_none()
    }

    pub fn algorithm(&self) -> Algorithm {
        let mut parameters = self.fixed;
        parameters.solver.l2 = Some(Positive::chosen(self.l2));
        match self.loss {
            Loss::Log => Algorithm::Logistic(parameters),
            Loss::Hinge | Loss::SquaredHinge => Algorithm::Svm(SvmParameters(parameters.solver)),
            loss => {
                parameters.solver.loss = Some(loss).filter(|&loss| loss != Loss::Squared);
                Algorithm::Ridge(RidgeParameters(parameters.solver))
            }
        }
    }

    /// For planes that are trained on this data.
    pub fn head(&self, data: &Dataset) -> Head {
        data.head_for(self.algorithm().is_softmax(), Some(self.loss), self.features.is_robust())
    }

    /// Encodes some rows with its features, and the rest of a job's recipe.
    pub fn prepare(
        &self,
        training: &dyn Samples,
        held_out: Option<&dyn Samples>,
        recipe: &Recipe,
        workspace: Workspace,
    ) -> Result<Prepared> {
        let mut recipe = recipe.clone();
        recipe.features = self.features.clone();
        Prepared::of_parts(training, held_out, recipe, None, workspace)
    }

    pub fn solve(
        &self,
        data: &Dataset,
        near: Option<&Planes>,
        seed: u64,
        Workspace { budget, observer, .. }: Workspace,
    ) -> Result<Solution> {
        let is_softmax = self.head(data).is_softmax();
        let problem =
            Problem { loss: data.suit(self.loss)?, is_softmax, l2: self.l2, tolerance: TOLERANCE };
        solve(problem, data, near, seed, budget, observer)
    }

    /// How badly the planes fit the rows.
    pub fn mean_squared_gradient(&self, data: &Dataset, planes: &Planes) -> Result<f64> {
        let (head, loss) = (self.head(data), data.suit(self.loss)?);
        let objective = Objective::new(loss, ClassWeights::default());
        let (mut scorer, mut gradients, mut squares) = (Scorer::default(), Vec::new(), 0.0);
        data.scan(0..data.rows, |examples| {
            vectorised!(simd => for example in examples {
                let scores = scorer.score(simd, planes, 1.0, example.row);
                objective.gradients(&head, scores, example.target, &mut gradients);
                for gradient in &gradients {
                    let weighted = f64::from(example.weight) * gradient / data.error_scale(loss);
                    squares += weighted * weighted;
                }
            });
            Ok(())
        })?;
        Ok(squares / data.rows as f64)
    }
}
