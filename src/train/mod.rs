//! The objective, the update rules, and the loops and solvers that run them. It never knows which
//! rows are held out, or where anything is stored.

mod algorithm;
mod averaging;
mod boost;
mod dataset;
mod driver;
mod fitted;
mod full_batch;
mod loss;
mod merge;
mod mini_batch;
mod monotone;
mod objective;
mod observer;
mod online;
mod order;
mod random;
mod rates;
mod rule;
mod rules;
mod settings;
mod slope;
mod solver;
mod start;
mod step;
mod stepper;
mod stopping;
mod support;
mod trainer;
mod warm_start;

pub use algorithm::{Algorithm, AlgorithmName};
pub use boost::{BoostSettings, Booster, BoostingProblem, FOLDS, Scale, Table};
pub use dataset::{Dataset, Encoding, Example, MakeRoom, MemoryBudget, Reservation, Shortage};
pub use driver::{EarlyStopping, Outcome, drive};
pub use fitted::Fitted;
pub use loss::Loss;
pub use merge::Merger;
pub use monotone::Monotone;
pub use objective::{ClassWeights, Objective};
pub use observer::{Epoch, Observer, Trial};
pub use random::Random;
pub use rule::PlaneRule;
pub use rules::{
    AutoParameters, Convergence, LogisticParameters, PassiveAggressive, Perceptron,
    RidgeParameters, Setup, SvmParameters,
};
pub use settings::{NonNegative, Positive, Settings, at_least_one};
pub use slope::{ScoredRows, quantile};
pub use solver::{Problem, Solution, solve, solver};
pub use start::Start;
pub use step::Steps;
pub use stopping::{Goal, Schedule, StopReason};
pub use support::Support;
pub use trainer::Plan;
