//! Weights as users read and write them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Predictor;
use super::planes::Planes;
use crate::data::{Float, Schema, check_name, limits, order_classes, plain};
use crate::error::{Invalid, Result, list_quoted, quote, refuse};
use crate::features::{Encoder, Feature, Tokenizer};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plane {
    /// The class that scores high.
    pub label: Option<String>,
    #[serde(with = "plain")]
    pub weights: Vec<f64>,
    pub bias: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Units {
    Encoded,
    Original,
}

/// A model written out by hand.
pub struct GivenWeights {
    pub labels: Vec<String>,
    pub planes: Vec<Plane>,
    /// What each weight multiplies, or none to follow the model's schema.
    pub features: Vec<Feature>,
    pub tokenizer: Tokenizer,
}

impl Predictor {
    pub fn from_weights(given: GivenWeights, schema: &Schema) -> Result<Self> {
        let GivenWeights { labels, mut planes, mut features, tokenizer } = given;
        limits::CLASSES.check(labels.len())?;
        for label in &labels {
            check_name(label)
                .map_err(|problem| Invalid::field("labels", format!("one {problem}")))?;
        }
        if labels.len() > 2 {
            for (plane, label) in planes.iter_mut().zip(&labels) {
                plane.label.get_or_insert_with(|| label.clone());
            }
        }
        let positive =
            planes.first().filter(|_| labels.len() == 2).and_then(|p| p.label.as_deref());
        let classes = order_classes(labels, positive)?;
        if classes.len() == 1 || classes.windows(2).any(|pair| pair[0] == pair[1]) {
            refuse!(Invalid::field(
                "labels",
                "name two or more distinct classes, or none for regression"
            ));
        }

        if features.is_empty() {
            let Some(first) = planes.first().filter(|plane| !plane.weights.is_empty()) else {
                refuse!(Invalid::field("planes", "hold no weights; send a plane with some"));
            };
            features = Feature::implied(schema, first.weights.len())?;
        }
        let encoder = Encoder::raw(&features, schema, tokenizer)?;
        let numbers: Vec<_> =
            features.iter().filter_map(|feature| encoder.number(feature)).collect();
        let planes = Planes::given("planes", &planes, &classes, &encoder, &numbers)?;
        Ok(Self { encoder: Arc::new(encoder), classes, planes, gain: 1.0 })
    }

    /// The weights of some features, given by number, in every plane.
    pub fn weights(&self, numbers: &[usize], units: Units) -> Vec<Plane> {
        let scaling = |number| match units {
            Units::Encoded => (0.0, 1.0),
            Units::Original => self.encoder.scaling(number),
        };
        let plane = |plane: usize| {
            let weight = |number| {
                self.gain * f64::from(self.planes.weight(plane, number)) * scaling(number).1
            };
            // Only dense features are centred.
            let shift: f64 = (0..self.encoder.widths().0).map(|n| weight(n) * scaling(n).0).sum();
            Plane {
                label: plane_labels(&self.classes).get(plane).cloned(),
                weights: numbers.iter().map(|&number| weight(number)).collect(),
                bias: self.gain * self.planes.biases[plane] - shift,
            }
        };
        (0..self.planes.count()).map(plane).collect()
    }
}

/// The class that each plane stands for.
fn plane_labels(classes: &[String]) -> &[String] {
    if classes.len() == 2 { &classes[1..] } else { classes }
}

impl Planes {
    pub(super) fn zeros_for(classes: usize, encoder: &Encoder) -> Result<Self> {
        limits::WEIGHTS.check(Self::count_for(classes) * encoder.feature_count())?;
        Ok(Self::zeros(Self::count_for(classes), encoder.widths()))
    }

    /// `numbers` says which feature each of a given plane's weights belongs to.
    pub(super) fn given(
        field: &'static str,
        given: &[Plane],
        classes: &[String],
        encoder: &Encoder,
        numbers: &[usize],
    ) -> Result<Self> {
        let invalid = |problem: String| Invalid::field(field, problem);
        let (labels, count) = (plane_labels(classes), Self::count_for(classes.len()));
        if given.len() != count {
            refuse!(invalid(format!(
                "{} were sent, not {count}; send one for regression or two classes, else one a class",
                given.len()
            )));
        }
        let mut planes = Self::zeros_for(classes.len(), encoder)?;
        let mut is_set = vec![false; count];
        for (at, Plane { label, weights, bias }) in given.iter().enumerate() {
            let plane = label.as_ref().map_or(Ok(at), |label| {
                labels.iter().position(|known| known == label).ok_or_else(|| {
                    invalid(format!("{} has no plane; use [{}]", quote(label), list_quoted(labels)))
                })
            })?;
            if std::mem::replace(&mut is_set[plane], true) {
                refuse!(invalid(format!("{} has two; send one a class", quote(&labels[plane]))));
            }
            if weights.len() != numbers.len() {
                let (found, wanted) = (weights.len(), numbers.len());
                refuse!(invalid(format!(
                    "one has {found} weights, but there are {wanted} features"
                )));
            }
            if let Some(value) =
                weights.iter().chain([bias]).find(|x| x.is_nan() || x.is_too_large())
            {
                refuse!(invalid(format!("hold {value:e}; send finite numbers within ±3.4e38")));
            }
            for (&number, &weight) in numbers.iter().zip(weights) {
                planes.set_weight(plane, number, weight as f32);
            }
            planes.biases[plane] = *bias;
        }
        Ok(planes)
    }
}
