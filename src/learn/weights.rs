//! Weights as users read and write them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::explain::greatest;
use super::live::Optimiser;
use super::planes::Planes;
use super::{Loss, Predictor};
use crate::data::{Float, Schema, Task, check_name, limits, order_classes, plain};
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

/// What one number adds to each plane's score. It is straight between the knots.
pub struct Curve {
    pub input: String,
    pub knots: Vec<f64>,
    pub planes: Vec<(Option<String>, Vec<f64>)>,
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
        // Positions that are left out weigh zero, and take room all the same.
        if (encoder.feature_count() - features.len()) * planes.len() > 1 << 22 {
            refuse!(Invalid::field(
                "features",
                "leave out most of a wide vector; name every position, or use a sparse column"
            ));
        }
        let numbers: Vec<_> =
            features.iter().filter_map(|feature| encoder.number(feature)).collect();
        let planes = Planes::given("planes", &planes, &classes, &encoder, &numbers)?;
        let task = Task::with_classes(&classes);
        let loss = if task == Task::Regression { Loss::Squared } else { Loss::SquaredHinge };
        let optimiser = Optimiser::new(loss, 1.0, std::iter::empty(), (0, 0.0));
        Ok(Self {
            task,
            encoder: Arc::new(encoder),
            classes: Arc::new(classes),
            column_order: Arc::default(),
            planes,
            gain: 1.0,
            probabilities: None,
            threshold: 0.0,
            optimiser,
        })
    }

    /// The features with the largest weights, by number: in one class's plane, or else in any.
    pub fn strongest(&self, count: usize, label: Option<&str>) -> Result<Vec<usize>, Invalid> {
        let plane = label.map(|label| {
            let unknown = || {
                Invalid::field(
                    "label",
                    format!("{} is not among {}", quote(label), list_quoted(&*self.classes)),
                )
            };
            self.classes.iter().position(|class| class == label).ok_or_else(unknown)
        });
        let strength = |number: usize, class: Option<usize>| match (class, self.classes.len()) {
            (Some(0), 2) => -self.planes.weight(0, number),
            (Some(_), 2) => self.planes.weight(0, number),
            (Some(plane), _) => self.planes.weight(plane, number),
            (None, _) => (0..self.planes.count())
                .map(|plane| self.planes.weight(plane, number).abs())
                .fold(0.0, f32::max),
        };
        let class = plane.transpose()?;
        let strengths =
            (0..self.planes.features()).map(|number| (number, f64::from(strength(number, class))));
        Ok(greatest(
            strengths.filter(|&(_, strength)| strength > 0.0).collect(),
            count,
            |strength| strength,
        )
        .into_iter()
        .map(|(number, _)| number)
        .collect())
    }

    pub fn curve(&self, nth: usize) -> Option<Curve> {
        let binned = self.encoder.binned().nth(nth)?;
        let knots = binned.knots();
        let features: Vec<_> = knots.iter().map(|&knot| binned.features_at(knot)).collect();
        let plane = |plane: usize| {
            let added = |&(number, value): &(usize, f64)| {
                value * f64::from(self.planes.weight(plane, number))
            };
            let scores = features.iter().map(|set| self.gain * set.iter().map(added).sum::<f64>());
            (plane_labels(&self.classes).get(plane).cloned(), scores.collect())
        };
        Some(Curve {
            input: binned.input.name(),
            knots,
            planes: (0..self.planes.count()).map(plane).collect(),
        })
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
            let shift: f64 = self.encoder.centred().map(|n| weight(n) * scaling(n).0).sum();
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
    pub(super) fn check_size(count: usize, encoder: &Encoder) -> Result<()> {
        limits::FEATURES.check(encoder.feature_count())?;
        limits::WEIGHTS.check(count * encoder.feature_count())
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
        Self::check_size(count, encoder)?;
        let mut planes = Self::zeros(count, encoder.widths());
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
