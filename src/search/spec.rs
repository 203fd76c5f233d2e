//! The settings of a job. Each field is described in `spec.proto`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::data::{Summary, Task, order_classes};
use crate::error::{Error, Invalid, Result, list, quote, refuse};
use crate::features::FeatureSpec;
use crate::metrics::Metric;
use crate::model::{Head, Multiclass, Threshold};
use crate::train::{Algorithm, AutoParameters, ClassWeights, Positive, Schedule, Start};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// `None` if the request said nothing of it.
    pub algorithm: Option<Algorithm>,
    pub features: FeatureSpec,
    pub start: Option<Start>,
    pub schedule: Schedule,
    pub classes: ClassSpec,
    pub validation: ValidationSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClassSpec {
    pub positive_label: Option<String>,
    pub weights: BTreeMap<String, f64>,
    pub is_balanced: bool,
    pub threshold: Option<Threshold>,
    pub probability_slope: Option<Positive>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ValidationSpec {
    pub fraction: Option<f64>,
    pub metric: Option<Metric>,
}

impl Spec {
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm.unwrap_or(Algorithm::Auto(AutoParameters::default()))
    }

    pub fn initial_version(&self) -> Option<u32> {
        if let Some(Start::Version { number, .. }) = self.start { Some(number) } else { None }
    }

    pub fn keeps_features(&self) -> bool {
        matches!(self.start, Some(Start::Version { keeps_features: true, .. }))
    }

    /// Finds what can be found wrong without reading the samples.
    pub fn check(&self, samples: &Summary) -> Result<()> {
        let algorithm = self.algorithm();
        if let Some(start) = &self.start
            && algorithm.is_solver()
        {
            refuse!(algorithm.lacks(start.field()));
        }
        match samples.task {
            None => {
                refuse!(Error::NotReady("there are no samples to train on; add some first".into()))
            }
            Some(Task::Regression) if !algorithm.regresses() => {
                let name = algorithm.name().as_str();
                let problem =
                    format!("{name} only classifies; name no algorithm, or ridge, for regression");
                refuse!(Invalid::field("algorithm", problem));
            }
            Some(_) => {}
        }
        let head = self.classes.head(samples)?;
        if let Head::OneClass(_) = head {
            let count = |(label, rows): (&String, _)| format!("{} ({rows} rows)", quote(label));
            let counts = list(samples.labels.iter().map(count));
            refuse!(Error::NotReady(format!(
                "the only label is {counts}; add rows of another class"
            )));
        }
        self.classes.check(&head)?;
        self.validation.check(&head)?;
        if !self.features.monotone.is_empty() && (!algorithm.is_solver() || head.planes() > 1) {
            let problem = "is for regression or two classes, with auto, logistic, svm or ridge";
            refuse!(Invalid::field("monotone", problem));
        }
        Ok(self.features.check(&samples.schema)?)
    }
}

impl ClassSpec {
    /// With the samples' classes in the order that the planes take them.
    pub fn head(&self, samples: &Summary) -> Result<Head, Invalid> {
        let labels = samples.labels.keys().cloned().collect();
        Ok(Head::new(order_classes(labels, self.positive_label.as_deref())?, Multiclass::OneVsRest))
    }

    /// `rows_of` says how many rows have a label.
    pub fn class_weights(&self, head: &Head, rows_of: impl Fn(&str) -> u64) -> ClassWeights {
        if !self.is_balanced && self.weights.is_empty() {
            return ClassWeights::default();
        }
        let classes = head.classes();
        let rows: u64 = classes.iter().map(|class| rows_of(class)).sum();
        let mut weights = Vec::new();
        for class in classes {
            let mut weight = self.weights.get(class).copied().unwrap_or(1.0);
            if self.is_balanced && rows > 0 {
                weight *= rows as f64 / (classes.len() as f64 * rows_of(class).max(1) as f64);
            }
            weights.push(weight);
        }
        ClassWeights(weights)
    }

    fn check(&self, head: &Head) -> Result<(), Invalid> {
        for (label, &weight) in &self.weights {
            let problem = if !(1e-6..=1e6).contains(&weight) {
                format!("is {weight:?}; it must be from 1e-6 to 1e6")
            } else if head.position(label).is_none() {
                format!("no sample has the label {}", quote(label))
            } else {
                continue;
            };
            return Err(Invalid::field("class_weights", problem));
        }
        if head.is_number() && (self.is_balanced || self.probability_slope.is_some()) {
            let problem = "regression has no classes to balance and no probabilities";
            return Err(Invalid::field("spec", problem));
        }
        self.threshold.map_or(Ok(()), |threshold| threshold.check(head))
    }
}

impl ValidationSpec {
    fn check(&self, head: &Head) -> Result<(), Invalid> {
        if let Some(fraction) = self.fraction
            && !(fraction > 0.0 && fraction <= 0.9)
        {
            let problem = format!("is {fraction:?}; it must be above 0 and at most 0.9");
            return Err(Invalid::field("validation_fraction", problem));
        }
        self.metric.map_or(Ok(()), |metric| metric.check(head))
    }
}
