//! How a model learns from single rows.

use serde::{Deserialize, Serialize};

use crate::error::Invalid;
use crate::features::Level;
use crate::train::AlgorithmName;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LearnSpec {
    pub algorithm: Option<AlgorithmName>,
    pub learning_rate: Option<f64>,
    /// For a model that begins empty.
    pub level: Option<Level>,
}

impl LearnSpec {
    pub fn check(self) -> Result<Self, Invalid> {
        use AlgorithmName::{PassiveAggressive, Perceptron, Sgd};
        let problem = if !matches!(self.algorithm(), Sgd | Perceptron | PassiveAggressive) {
            "its algorithm must be sgd, perceptron or passive-aggressive"
        } else if !(self.learning_rate() > 0.0 && self.learning_rate() <= 1e6) {
            "its learning_rate must be above 0 and at most 1e6"
        } else if self.level() == Level::Auto {
            "its features must be raw or standard"
        } else {
            return Ok(self);
        };
        Err(Invalid::field("learn_spec", problem))
    }

    pub fn algorithm(self) -> AlgorithmName {
        self.algorithm.unwrap_or(AlgorithmName::Sgd)
    }

    pub fn learning_rate(self) -> f64 {
        self.learning_rate.unwrap_or(1.0)
    }

    /// The perceptron is for following by hand, so its numbers stay as they are sent.
    pub fn level(self) -> Level {
        let is_perceptron = self.algorithm() == AlgorithmName::Perceptron;
        self.level.unwrap_or(if is_perceptron { Level::Raw } else { Level::Standard })
    }
}
