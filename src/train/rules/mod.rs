//! One file for each algorithm: its parameters, its defaults and its update rule.

mod adaline;
mod novikoff;
mod passive_aggressive;
mod perceptron;
mod regularised;
mod relaxation;
mod setup;
mod sgd;

pub use adaline::AdalineParameters;
pub use novikoff::NovikoffParameters;
pub use passive_aggressive::{PassiveAggressive, PassiveAggressiveParameters};
pub use perceptron::{Convergence, Perceptron, PerceptronParameters};
pub use regularised::{AutoParameters, LogisticParameters, RidgeParameters, SvmParameters};
pub use relaxation::RelaxationParameters;
pub use setup::{Parameters, Setup};
pub use sgd::SgdParameters;
