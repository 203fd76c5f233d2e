//! Logistic regression, the support vector machine and ridge regression: one penalised problem, with
//! the log, squared hinge and squared loss.

use super::{Method, Setup};
use crate::error::Result;
use crate::learn::Loss;
use crate::learn::driver::{Goal, Plan};
use crate::learn::solver::Problem;

pub(super) const LOGISTIC: Method =
    Method { name: "logistic", regresses: false, plan: |setup| plan(setup, Loss::Log), ..RIDGE };
pub(super) const SVM: Method = Method {
    name: "svm",
    regresses: false,
    plan: |setup| plan(setup, Loss::SquaredHinge),
    ..RIDGE
};
/// The search replaces it with one of the others before training begins.
pub(super) const AUTO: Method = Method { name: "auto", ..RIDGE };
pub(super) const RIDGE: Method = Method {
    name: "ridge",
    goal: Goal::Solution,
    regresses: true,
    averages: false,
    settings: &["l2", "tolerance"],
    plan: |setup| plan(setup, Loss::Squared),
};

fn plan<'a>(setup: Setup<'a, '_>, loss: Loss) -> Result<Plan<'a>> {
    let (l2, tolerance) =
        (*setup.spec.l2.get_or_insert(1.0), *setup.spec.tolerance.get_or_insert(1e-4));
    let trainer = Problem { loss, l2, tolerance }.solver(setup.data, None)?;
    Ok(Plan { trainer, gain: 1.0, ceiling: f64::MAX, has_log_odds: loss == Loss::Log })
}
