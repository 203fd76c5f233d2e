//! The settings of a job.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::driver::Goal;
use super::rules::Method;
use super::{Algorithm, Loss, Metric, Plane, Threshold};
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
    pub initial_version: Option<u32>,
    pub keep_features: bool,
    pub loss: Option<Loss>,
    pub l1: Option<f64>,
    pub l2: Option<f64>,
    pub adaptive: Option<bool>,
    pub aggressiveness: Option<f64>,
    pub epsilon: Option<f64>,
    pub class_weights: BTreeMap<String, f64>,
    pub balance_classes: bool,
    pub validation_fraction: Option<f64>,
    pub metric: Option<Metric>,
    pub threshold: Option<Threshold>,
    pub probability_slope: Option<f64>,
}

impl Spec {
    pub(super) fn method(&self) -> &'static Method {
        self.algorithm.unwrap_or(Algorithm::Auto).method()
    }

    /// Each class's weight, in the order of `classes`; none if they are all alike.
    pub(super) fn class_weights(&self, classes: &[String], samples: &Summary) -> Vec<f64> {
        let balanced = |class| {
            samples.rows as f64 / (classes.len() as f64 * samples.labels[class].max(1) as f64)
        };
        let weight = |class| {
            self.class_weights.get(class).unwrap_or(&1.0)
                * if self.balance_classes { balanced(class) } else { 1.0 }
        };
        classes
            .iter()
            .filter(|_| self.balance_classes || !self.class_weights.is_empty())
            .map(weight)
            .collect()
    }

    pub(super) fn shuffles(&self) -> bool {
        self.shuffle.unwrap_or(true)
    }

    pub(super) fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    pub(super) fn gives_start(&self) -> bool {
        self.starts() > 0
    }

    fn starts(&self) -> usize {
        usize::from(!self.initial_planes.is_empty())
            + self.initial_spread.iter().len()
            + self.initial_version.iter().len()
    }

    /// The classes in the order that the planes take them; none for regression.
    pub fn classes(&self, samples: &Summary) -> Result<Vec<String>, Invalid> {
        order_classes(samples.labels.keys().cloned().collect(), self.positive_label.as_deref())
    }

    /// Finds what can be found wrong without reading the samples.
    pub fn check(&self, samples: &Summary) -> Result<()> {
        self.check_ranges()?;
        let method = self.method();
        let particular = [
            ("tolerance", self.tolerance.is_some()),
            ("batch_size", self.batch_size.is_some()),
            ("margin", self.margin.is_some()),
            ("learning_rate", self.learning_rate.is_some()),
            ("average", self.average == Some(true)),
            ("initial weights", self.gives_start()),
            ("loss", self.loss.is_some()),
            ("l1", self.l1.is_some()),
            ("l2", self.l2.is_some()),
            ("adaptive", self.adaptive.is_some()),
            ("aggressiveness", self.aggressiveness.is_some()),
            ("epsilon", self.epsilon.is_some()),
        ];
        for (name, is_set) in particular {
            if is_set && !method.settings.contains(&name) {
                refuse!(Invalid::field(
                    name,
                    format!(
                        "is not a setting of {}; unset it, or name an algorithm that has it",
                        method.name
                    )
                ));
            }
        }
        if self.starts() > 1 {
            refuse!(Invalid::field(
                "spec",
                "has more than one kind of initial weights; choose one"
            ));
        }

        match samples.task {
            None => {
                refuse!(Error::NotReady("there are no samples to train on; add some first".into()))
            }
            Some(Task::Regression) if !method.regresses => {
                let problem = format!(
                    "{} only classifies; name no algorithm, or ridge, for regression",
                    method.name
                );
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
        if method.goal == Goal::Solution && self.l2 == Some(0.0) {
            refuse!(Invalid::field(
                "l2",
                format!("is 0, but {} needs a penalty; make it small instead", method.name)
            ));
        }
        let classes = self.classes(samples)?;
        if let Some(label) = self.class_weights.keys().find(|label| !classes.contains(label)) {
            refuse!(Invalid::field(
                "class_weights",
                format!("no sample has the label {}", quote(label))
            ));
        }
        if classes.is_empty() && (self.balance_classes || self.probability_slope.is_some()) {
            refuse!(Invalid::field(
                "spec",
                "regression has no classes to balance and no probabilities"
            ));
        }
        self.metric.iter().try_for_each(|metric| metric.check(classes.len()))?;
        self.threshold.iter().try_for_each(|threshold| threshold.check(classes.len()))?;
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
            ("l1", self.l1, &at_least_zero),
            ("l2", self.l2, &at_least_zero),
            ("epsilon", self.epsilon, &at_least_zero),
            ("aggressiveness", self.aggressiveness, &above_zero),
            ("probability_slope", self.probability_slope, &above_zero),
            (
                "validation_fraction",
                self.validation_fraction,
                &("above 0 and at most 0.9", f64::MIN_POSITIVE..=0.9),
            ),
            ("max_epochs", self.max_epochs.map(f64::from), &at_least_one),
            ("patience", self.patience.map(f64::from), &at_least_one),
            ("batch_size", self.batch_size.map(f64::from), &at_least_one),
        ];
        let class_weight = ("from 1e-6 to 1e6", 1e-6..=1e6);
        let class_weights = self
            .class_weights
            .values()
            .map(|&weight| ("class_weights", Some(weight), &class_weight));
        for (name, value, (wanted, allowed)) in settings.into_iter().chain(class_weights) {
            if let Some(value) = value.filter(|value| !allowed.contains(value)) {
                return Err(Invalid::field(name, format!("is {value:?}; it must be {wanted}")));
            }
        }
        Ok(())
    }
}
