//! One point of the search: features, a loss and a penalty.

use super::prepared::Recipe;
use super::{Prepared, Spec, Workspace};
use crate::data::Samples;
use crate::error::Result;
use crate::features::FeatureSpec;
use crate::kernel::vectorised;
use crate::model::{Head, Multiclass, Planes, Scorer};
use crate::train::{
    Algorithm, AutoParameters, ClassWeights, Dataset, LogisticParameters, Loss, Objective,
    Positive, Problem, Random, RidgeParameters, SvmParameters, solver,
};

/// A trial is solved only well enough to be compared with others.
const TOLERANCE: f64 = 3e-3;
const MOST_EPOCHS: usize = 150;

#[derive(Clone)]
pub struct Proposal {
    pub features: FeatureSpec,
    pub loss: Loss,
    pub l2: f64,
    /// What the job's spec has fixed.
    pub fixed: LogisticParameters,
}

pub struct Solution {
    pub planes: Planes,
    pub epochs: usize,
}

impl Proposal {
    /// Where the search for a spec begins. Rules that are no solvers take the features that suit one.
    pub fn first(spec: &Spec, head: &Head, features: FeatureSpec) -> Self {
        let quickest = if head.is_number() { Loss::Squared } else { Loss::SquaredHinge };
        let without_softmax = |solver| LogisticParameters { solver, one_vs_rest: None };
        let (loss, fixed) = match spec.algorithm() {
            Algorithm::Logistic(fixed) => (Loss::Log, fixed),
            Algorithm::Svm(SvmParameters(solver)) => (Loss::SquaredHinge, without_softmax(solver)),
            Algorithm::Ridge(RidgeParameters(solver)) => (Loss::Squared, without_softmax(solver)),
            // Only the log loss has the softmax that this asks for.
            Algorithm::Auto(AutoParameters(fixed))
                if fixed.one_vs_rest == Some(false) && !head.is_number() =>
            {
                (Loss::Log, fixed)
            }
            Algorithm::Auto(AutoParameters(fixed)) => (quickest, fixed),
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
            Loss::Squared => Algorithm::Ridge(RidgeParameters(parameters.solver)),
        }
    }

    fn head(&self, data: &Dataset) -> Head {
        let is_softmax = self.algorithm().is_softmax();
        data.head.with(if is_softmax { Multiclass::Softmax } else { Multiclass::OneVsRest })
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
        let problem = Problem { loss: self.loss, is_softmax, l2: self.l2, tolerance: TOLERANCE };
        let mut solver = solver(problem, data, near, budget)?;
        let mut epochs = 0;
        while !solver.is_solved() && epochs < MOST_EPOCHS {
            epochs += 1;
            solver.epoch(Some(Random::new(seed, epochs as u64)), observer)?;
        }
        Ok(Solution { planes: solver.planes(false), epochs })
    }

    /// Each row's weighted gradient on each plane, which is large where the planes fit it badly.
    pub fn residuals(&self, data: &Dataset, planes: &Planes) -> Result<Vec<f32>> {
        let head = self.head(data);
        let objective = Objective::new(self.loss, ClassWeights::default());
        let mut scorer = Scorer::default();
        let mut gradients = Vec::new();
        let mut residuals = Vec::with_capacity(data.rows * planes.count());
        data.scan(0..data.rows, |examples| {
            vectorised!(simd => for example in examples {
                let scores = scorer.score(simd, planes, 1.0, example.row);
                objective.gradients(&head, scores, example.target, &mut gradients);
                for gradient in &gradients {
                    residuals.push((f64::from(example.weight) * gradient / data.target_deviation) as f32);
                }
            });
            Ok(())
        })?;
        Ok(residuals)
    }
}
