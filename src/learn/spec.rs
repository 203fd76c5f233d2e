//! The settings of a job.

use serde::{Deserialize, Serialize};

use super::driver::Goal;
use super::{Algorithm, Plane};
use crate::data::{Summary, Task, order_classes};
use crate::error::{Error, Invalid, Result, list, quote, refuse};
use crate::features::FeatureSpec;

/// Each field is described in `spec.proto`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub algorithm: Option<Algorithm>,
    pub features: FeatureSpec,
    pub positive_label: Option<String>,
    pub learning_rate: Option<f64>,
    pub max_epochs: Option<u32>,
    pub patience: Option<u32>,
    pub tolerance: Option<f64>,
    pub shuffle: Option<bool>,
    pub seed: Option<u64>,
    pub average: Option<bool>,
    pub batch_size: Option<u32>,
    pub margin: Option<f64>,
    pub initial_planes: Vec<Plane>,
    pub initial_spread: Option<f64>,
}

impl Spec {
    pub(super) fn algorithm_for(&self, samples: &Summary) -> Algorithm {
        let is_regression = samples.task == Some(Task::Regression);
        self.algorithm.unwrap_or(if is_regression {
            Algorithm::Adaline
        } else {
            Algorithm::Perceptron
        })
    }

    pub(super) fn shuffles(&self) -> bool {
        self.shuffle.unwrap_or(true)
    }

    pub(super) fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    pub(super) fn gives_start(&self) -> bool {
        !self.initial_planes.is_empty() || self.initial_spread.is_some()
    }

    /// The classes in the order that the planes take them; none for regression.
    pub fn classes(&self, samples: &Summary) -> Result<Vec<String>, Invalid> {
        order_classes(samples.labels.keys().cloned().collect(), self.positive_label.as_deref())
    }

    /// Finds what can be found wrong without reading the samples.
    pub fn check(&self, samples: &Summary) -> Result<()> {
        self.check_ranges()?;
        let method = self.algorithm_for(samples).method();
        let particular = [
            ("tolerance", self.tolerance.is_some()),
            ("batch_size", self.batch_size.is_some()),
            ("margin", self.margin.is_some()),
        ];
        for (name, is_set) in particular {
            if is_set && !method.settings.contains(&name) {
                refuse!(Invalid::field(
                    name,
                    format!("is not a setting of {}; unset it", method.name)
                ));
            }
        }
        if !self.initial_planes.is_empty() && self.initial_spread.is_some() {
            refuse!(Invalid::field("initial_spread", "is set beside initial_planes; choose one"));
        }

        match samples.task {
            None => {
                refuse!(Error::NotReady("there are no samples to train on; add some first".into()))
            }
            Some(Task::Regression) if method.goal == Goal::NoMistakes => {
                let problem =
                    format!("{} only classifies; use adaline for regression", method.name);
                refuse!(Invalid::field("algorithm", problem));
            }
            Some(Task::Classification) if samples.labels.len() < 2 => {
                let counts = samples
                    .labels
                    .iter()
                    .map(|(label, rows)| format!("{} ({rows} rows)", quote(label)));
                refuse!(Error::NotReady(format!(
                    "the only label is {}; add rows of another class",
                    list(counts)
                )));
            }
            Some(_) => {}
        }
        self.classes(samples)?;
        Ok(self.features.check(&samples.schema)?)
    }

    fn check_ranges(&self) -> Result<(), Invalid> {
        let largest = f64::from(f32::MAX);
        let above_zero = ("finite and above zero", f64::MIN_POSITIVE..=largest);
        let at_least_zero = ("finite and 0 or more", 0.0..=largest);
        let at_least_one = ("1 or more", 1.0..=largest);
        let settings = [
            ("learning_rate", self.learning_rate, &above_zero),
            ("initial_spread", self.initial_spread, &above_zero),
            ("tolerance", self.tolerance, &at_least_zero),
            ("margin", self.margin, &at_least_zero),
            ("max_epochs", self.max_epochs.map(f64::from), &at_least_one),
            ("patience", self.patience.map(f64::from), &at_least_one),
            ("batch_size", self.batch_size.map(f64::from), &at_least_one),
        ];
        for (name, value, (wanted, allowed)) in settings {
            if let Some(value) = value.filter(|value| !allowed.contains(value)) {
                return Err(Invalid::field(name, format!("is {value:?}; it must be {wanted}")));
            }
        }
        Ok(())
    }
}
