//! The algorithms, each with the type of its parameters.

use serde::{Deserialize, Serialize};

use super::Settings;
use super::rules::{
    AdalineParameters, AutoParameters, LogisticParameters, NovikoffParameters, Parameters,
    PassiveAggressiveParameters, PerceptronParameters, RelaxationParameters, RidgeParameters,
    Setup, SgdParameters, SvmParameters,
};
use super::trainer::Plan;
use crate::error::{Invalid, Result};

macro_rules! algorithms {
    ($($variant:ident($parameters:ty) = $name:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        pub enum AlgorithmName {
            $($variant,)+
        }

        impl AlgorithmName {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// Its value in `spec.proto` is this, in capitals.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }

        /// A parameter that is unset has its default, which training fills in.
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Algorithm {
            $($variant($parameters),)+
        }

        impl Algorithm {
            fn parse(name: AlgorithmName, mut settings: Settings) -> Result<Self, Invalid> {
                let algorithm = match name {
                    $(AlgorithmName::$variant => Self::$variant(Parameters::take(&mut settings)?),)+
                };
                match settings.leftover() {
                    Some(setting) => Err(algorithm.lacks(setting)),
                    None => Ok(algorithm),
                }
            }

            pub fn name(&self) -> AlgorithmName {
                match self {
                    $(Self::$variant(_) => AlgorithmName::$variant,)+
                }
            }

            /// The inverse of [`parse`](Self::parse).
            pub fn settings(&self) -> Settings {
                match self {
                    $(Self::$variant(parameters) => parameters.settings(),)+
                }
            }

            pub fn regresses(&self) -> bool {
                match self {
                    $(Self::$variant(_) => <$parameters>::REGRESSES,)+
                }
            }

            /// Whether it solves a penalised problem, and so needs no start.
            pub fn is_solver(&self) -> bool {
                match self {
                    $(Self::$variant(_) => <$parameters>::IS_SOLVER,)+
                }
            }

            /// Whether it will learn more than two classes as a softmax.
            pub fn is_softmax(&self) -> bool {
                match self {
                    $(Self::$variant(parameters) => parameters.is_softmax(),)+
                }
            }

            /// Also fills in the defaults that it uses.
            pub fn plan<'a>(&mut self, setup: Setup<'a, '_>) -> Result<Plan<'a>> {
                match self {
                    $(Self::$variant(parameters) => parameters.plan(setup),)+
                }
            }

            /// Records whether the weights were averaged, if it can average.
            pub fn set_average(&mut self, average: bool) {
                match self {
                    $(Self::$variant(parameters) => parameters.set_average(average),)+
                }
            }
        }
    };
}

algorithms! {
    Perceptron(PerceptronParameters) = "perceptron",
    Novikoff(NovikoffParameters) = "novikoff",
    Relaxation(RelaxationParameters) = "relaxation",
    Adaline(AdalineParameters) = "adaline",
    PassiveAggressive(PassiveAggressiveParameters) = "passive-aggressive",
    Logistic(LogisticParameters) = "logistic",
    Svm(SvmParameters) = "svm",
    Ridge(RidgeParameters) = "ridge",
    Sgd(SgdParameters) = "sgd",
    Auto(AutoParameters) = "auto",
}

impl Algorithm {
    /// `None` if a request neither names an algorithm nor gives `auto` any setting.
    pub fn parse_request(
        name: Option<AlgorithmName>,
        settings: Settings,
    ) -> Result<Option<Self>, Invalid> {
        if name.is_none() && settings.leftover().is_none() {
            return Ok(None);
        }
        Self::parse(name.unwrap_or(AlgorithmName::Auto), settings).map(Some)
    }

    /// The refusal of a setting that it does not have.
    pub fn lacks(&self, setting: &'static str) -> Invalid {
        let name = self.name().as_str();
        Invalid::field(
            setting,
            format!("is not a setting of {name}; unset it, or name an algorithm that has it"),
        )
    }
}
