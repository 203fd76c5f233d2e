//! Format 1's spec, which had every algorithm's settings side by side.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::Deserialize;

use crate::features::FeatureSpec;
use crate::metrics::Metric;
use crate::model::{Plane, Threshold};
use crate::search::{self, ClassSpec, ValidationSpec};
use crate::train::{Algorithm, AlgorithmName, Loss, Positive, Schedule, Settings, Start};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    algorithm: Option<AlgorithmName>,
    features: FeatureSpec,
    positive_label: Option<String>,
    learning_rate: Option<f64>,
    max_epochs: Option<NonZeroU32>,
    patience: Option<NonZeroU32>,
    tolerance: Option<f64>,
    shuffle: Option<bool>,
    seed: Option<u64>,
    average: Option<bool>,
    batch_size: Option<u32>,
    margin: Option<f64>,
    initial_planes: Vec<Plane>,
    initial_spread: Option<f64>,
    initial_version: Option<u32>,
    keep_features: bool,
    loss: Option<Loss>,
    l1: Option<f64>,
    l2: Option<f64>,
    adaptive: Option<bool>,
    aggressiveness: Option<f64>,
    epsilon: Option<f64>,
    class_weights: BTreeMap<String, f64>,
    balance_classes: bool,
    validation_fraction: Option<f64>,
    metric: Option<Metric>,
    threshold: Option<Threshold>,
    probability_slope: Option<f64>,
}

impl Spec {
    /// For a version of more than two classes, where the log loss was always taken one against the
    /// rest. The spec has to say so now, if it is to make that version again.
    pub fn convert_multiclass(self) -> search::Spec {
        let has_log_loss =
            self.algorithm == Some(AlgorithmName::Logistic) || self.loss == Some(Loss::Log);
        self.convert_with(has_log_loss.then_some(true))
    }

    pub fn convert(self) -> search::Spec {
        self.convert_with(None)
    }

    fn convert_with(self, one_vs_rest: Option<bool>) -> search::Spec {
        let settings = Settings {
            learning_rate: self.learning_rate,
            tolerance: self.tolerance,
            average: self.average,
            batch_size: self.batch_size,
            margin: self.margin,
            loss: self.loss,
            l1: self.l1,
            l2: self.l2,
            adaptive: self.adaptive,
            aggressiveness: self.aggressiveness,
            epsilon: self.epsilon,
            one_vs_rest,
        };
        // A job could be accepted with a loss that its algorithm does not have, and then fail.
        let algorithm = Algorithm::parse_request(self.algorithm, settings).or_else(|_| {
            Algorithm::parse_request(self.algorithm, Settings { loss: None, ..settings })
        });
        let start = Start::parse(
            self.initial_planes,
            self.initial_spread,
            self.initial_version,
            self.keep_features,
        );
        search::Spec {
            algorithm: algorithm.unwrap_or_default(),
            features: self.features,
            start: start.unwrap_or_default(),
            schedule: Schedule {
                max_epochs: self.max_epochs,
                patience: self.patience,
                shuffle: self.shuffle,
                seed: self.seed,
            },
            classes: ClassSpec {
                positive_label: self.positive_label,
                weights: self.class_weights,
                is_balanced: self.balance_classes,
                threshold: self.threshold,
                probability_slope: self.probability_slope.map(Positive::chosen),
            },
            validation: ValidationSpec { fraction: self.validation_fraction, metric: self.metric },
        }
    }
}
