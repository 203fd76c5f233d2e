//! Logistic regression, the support vector machine and ridge regression: one penalised problem, with
//! the log, squared hinge and squared loss.

use serde::{Deserialize, Serialize};

use super::{Parameters, Setup};
use crate::error::{Error, Invalid, Result};
use crate::train::trainer::{Average, Plan};
use crate::train::{Goal, Loss, NonNegative, Positive, Problem, Settings, solver};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SolverParameters {
    pub l2: Option<Positive>,
    pub tolerance: Option<NonNegative>,
    /// Only `ridge` and `auto` have a choice of it.
    pub loss: Option<Loss>,
}

impl SolverParameters {
    fn take(settings: &mut Settings) -> Result<Self, Invalid> {
        if settings.l2 == Some(0.0) {
            let problem = "is 0, but a solver needs a penalty; make it small instead";
            return Err(Invalid::field("l2", problem));
        }
        let l2 = Positive::parse("l2", settings.l2.take())?;
        Ok(Self { l2, tolerance: settings.take_tolerance()?, loss: None })
    }

    fn take_with_loss(settings: &mut Settings) -> Result<Self, Invalid> {
        let loss = settings.take_loss()?;
        if loss.is_some_and(|loss| !loss.can_regress()) {
            let problem = "must be squared, huber, poisson, gamma or tweedie; for another, name logistic, svm or sgd";
            return Err(Invalid::field("loss", problem));
        }
        Ok(Self { loss, ..Self::take(settings)? })
    }

    fn settings(&self) -> Settings {
        Settings {
            l2: self.l2.map(Positive::get),
            tolerance: self.tolerance.map(NonNegative::get),
            ..Settings::of_loss(self.loss)
        }
    }

    fn plan<'a>(&mut self, setup: Setup<'a, '_>, loss: Loss) -> Result<Plan<'a>> {
        let loss = setup.data.suit(self.loss.unwrap_or(loss))?;
        self.loss = self.loss.and(Some(loss));
        let l2 = self.l2.get_or_insert(Positive(1.0)).get();
        let tolerance = self.tolerance.get_or_insert(NonNegative(1e-4)).get();
        let problem = Problem { loss, is_softmax: setup.is_softmax, l2, tolerance };
        let trainer = solver(problem, setup.data, None, setup.budget)?;
        Ok(Plan { loss: Some(loss), l2, ..Plan::new(trainer, Goal::Solution, Average::Never) })
    }
}

/// For the solvers that have no other settings.
macro_rules! solver_parameters {
    ($name:ident, $loss:expr, $take:ident, regresses: $regresses:literal) => {
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name(pub SolverParameters);

        impl Parameters for $name {
            const REGRESSES: bool = $regresses;
            const IS_SOLVER: bool = true;

            fn take(settings: &mut Settings) -> Result<Self, Invalid> {
                SolverParameters::$take(settings).map(Self)
            }

            fn settings(&self) -> Settings {
                self.0.settings()
            }

            fn plan<'a>(&mut self, setup: Setup<'a, '_>) -> Result<Plan<'a>> {
                self.0.plan(setup, $loss)
            }
        }
    };
}

solver_parameters!(SvmParameters, Loss::SquaredHinge, take, regresses: false);
solver_parameters!(RidgeParameters, Loss::Squared, take_with_loss, regresses: true);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogisticParameters {
    pub solver: SolverParameters,
    pub one_vs_rest: Option<bool>,
}

impl Parameters for LogisticParameters {
    const REGRESSES: bool = false;
    const IS_SOLVER: bool = true;

    fn take(settings: &mut Settings) -> Result<Self, Invalid> {
        Ok(Self {
            solver: SolverParameters::take(settings)?,
            one_vs_rest: settings.one_vs_rest.take(),
        })
    }

    fn settings(&self) -> Settings {
        Settings { one_vs_rest: self.one_vs_rest, ..self.solver.settings() }
    }

    fn plan<'a>(&mut self, setup: Setup<'a, '_>) -> Result<Plan<'a>> {
        self.solver.plan(setup, Loss::Log)
    }

    fn is_softmax(&self) -> bool {
        self.one_vs_rest != Some(true)
    }
}

/// What is fixed for whichever solver the search chooses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AutoParameters(pub LogisticParameters);

impl Parameters for AutoParameters {
    const REGRESSES: bool = true;
    const IS_SOLVER: bool = true;

    fn take(settings: &mut Settings) -> Result<Self, Invalid> {
        let solver = SolverParameters::take_with_loss(settings)?;
        Ok(Self(LogisticParameters { solver, one_vs_rest: settings.one_vs_rest.take() }))
    }

    fn settings(&self) -> Settings {
        self.0.settings()
    }

    fn plan<'a>(&mut self, _: Setup<'a, '_>) -> Result<Plan<'a>> {
        Err(Error::Internal("`auto` was trained before a search had replaced it".into()))
    }
}
