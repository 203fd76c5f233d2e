//! One file for each algorithm, and the list of them.

mod adaline;
mod novikoff;
mod passive_aggressive;
mod perceptron;
mod regularised;
mod relaxation;
mod sgd;

pub(super) use passive_aggressive::PassiveAggressive;
pub use perceptron::Convergence;
pub(super) use perceptron::Perceptron;
use serde::{Deserialize, Serialize};

use super::Spec;
use super::dataset::Dataset;
use super::driver::{Goal, Observer, Plan};
use super::online::Online;
use super::planes::Planes;
use super::step::Rule;
use crate::error::Result;

macro_rules! algorithms {
    ($($variant:ident => $method:path,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Algorithm {
            $($variant,)+
        }

        impl Algorithm {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub(super) fn method(self) -> &'static Method {
                match self {
                    $(Self::$variant => &$method,)+
                }
            }

            pub fn name(self) -> &'static str {
                self.method().name
            }
        }
    };
}

algorithms! {
    Perceptron => perceptron::METHOD,
    Novikoff => novikoff::METHOD,
    Relaxation => relaxation::METHOD,
    Adaline => adaline::METHOD,
    PassiveAggressive => passive_aggressive::METHOD,
    Logistic => regularised::LOGISTIC,
    Svm => regularised::SVM,
    Ridge => regularised::RIDGE,
    Sgd => sgd::METHOD,
    Auto => regularised::AUTO,
}

/// What the rest of the program needs to know about an algorithm.
pub(super) struct Method {
    /// Its value in `spec.proto` is this, in capitals.
    pub name: &'static str,
    pub goal: Goal,
    pub regresses: bool,
    /// Whether it keeps the mean of its weights by default, if it does not converge.
    pub averages: bool,
    /// The settings that it takes, beyond those that all do.
    pub settings: &'static [&'static str],
    pub plan: for<'a> fn(Setup<'a, '_>) -> Result<Plan<'a>>,
}

/// What an algorithm starts from.
pub(super) struct Setup<'a, 's> {
    /// The algorithm writes the defaults that it uses into this.
    pub spec: &'s mut Spec,
    pub data: &'a Dataset,
    pub start: Planes,
    /// Whether the mean of the weights may be wanted at the end.
    pub keep_history: bool,
    pub observer: &'a dyn Observer,
}

impl<'a> Setup<'a, '_> {
    fn online(self, rule: impl Rule + 'a) -> Plan<'a> {
        Plan::new(Online::new(rule, self.data, self.start, self.keep_history))
    }

    /// For a rule whose step is the learning rate times something that the weights' scale does not
    /// affect. From zero the rate only scales the result, so it is applied last, where its
    /// rounding cannot decide a tie.
    fn scale_free<R: Rule + 'a>(self, rule: impl FnOnce(f64) -> R) -> Plan<'a> {
        let rate = *self.spec.learning_rate.get_or_insert(1.0);
        if self.start.is_zero() {
            Plan { gain: rate, ..self.online(rule(1.0)) }
        } else {
            self.online(rule(rate))
        }
    }

    /// R², or 1 if every row is zero, so that the bias can still move.
    fn squared_radius(&self) -> f64 {
        if self.data.squared_radius > 0.0 { self.data.squared_radius } else { 1.0 }
    }
}

#[cfg(test)]
fn example(weight: f32) -> super::dataset::Example<'static> {
    super::dataset::Example { weight, ..Default::default() }
}
