//! Weights as users write them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Head, Multiclass, Planes, Predictor, check_size};
use crate::data::{Float, Limits, Schema, check_name, order_classes, plain};
use crate::error::{Invalid, Result, list_quoted, quote, refuse};
use crate::features::{Encoder, Feature, Tokenizer, implied_features, raw_encoder};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plane {
    /// The class that scores high.
    pub label: Option<String>,
    #[serde(with = "plain")]
    pub weights: Vec<f64>,
    pub bias: f64,
}

/// A model written out by hand.
pub struct GivenWeights {
    pub labels: Vec<String>,
    pub planes: Vec<Plane>,
    /// What each weight multiplies, or none to follow the model's schema.
    pub features: Vec<Feature>,
    pub tokenizer: Tokenizer,
}

impl GivenWeights {
    pub fn into_predictor(self, schema: &Schema, limits: &Limits) -> Result<Predictor> {
        let Self { labels, mut planes, mut features, tokenizer } = self;
        limits.classes.check(labels.len())?;
        let head = given_head(labels, &mut planes)?;
        if features.is_empty() {
            let Some(first) = planes.first().filter(|plane| !plane.weights.is_empty()) else {
                refuse!(Invalid::field("planes", "hold no weights; send a plane with some"));
            };
            features = implied_features(schema, first.weights.len())?;
        }
        let encoder = raw_encoder(&features, schema, tokenizer, limits)?;
        check_size(head.planes(), encoder.feature_count(), limits)?;
        // Positions that are left out weigh zero, and take room all the same.
        if (encoder.feature_count() - features.len()) * planes.len() > 1 << 22 {
            refuse!(Invalid::field(
                "features",
                "leave out most of a wide vector; name every position, or use a sparse column"
            ));
        }
        let numbers: Vec<_> =
            features.iter().filter_map(|feature| encoder.number(feature)).collect();
        let planes = given_planes("planes", &planes, &head, &encoder, &numbers)?;
        Ok(Predictor::new(Arc::new(encoder), head, planes))
    }
}

/// Also labels the planes that follow the labels' order, which is not the head's.
fn given_head(labels: Vec<String>, planes: &mut [Plane]) -> Result<Head> {
    for label in &labels {
        check_name(label).map_err(|problem| Invalid::field("labels", format!("one {problem}")))?;
    }
    let as_sent = Head::new(labels, Multiclass::Softmax);
    if !as_sent.is_sound() || matches!(as_sent, Head::OneClass(_)) {
        let problem = "name two or more distinct classes, or none for regression";
        refuse!(Invalid::field("labels", problem));
    }
    let mut positive = None;
    if as_sent.is_binary() {
        positive = planes.first().and_then(|plane| plane.label.as_deref());
    } else {
        for (plane, label) in planes.iter_mut().zip(as_sent.classes()) {
            plane.label.get_or_insert_with(|| label.clone());
        }
    }
    Ok(Head::new(order_classes(as_sent.classes().to_vec(), positive)?, Multiclass::Softmax))
}

/// `numbers` says which feature each of a given plane's weights belongs to.
pub fn given_planes(
    field: &'static str,
    given: &[Plane],
    head: &Head,
    encoder: &Encoder,
    numbers: &[usize],
) -> Result<Planes> {
    let invalid = |problem: String| Invalid::field(field, problem);
    let labels = head.plane_labels();
    let count = head.planes();
    if given.len() != count {
        refuse!(invalid(format!(
            "{} were sent, not {count}; send one for regression or two classes, else one a class",
            given.len()
        )));
    }
    let mut planes = Planes::zeros(count, encoder.widths());
    let mut is_set = vec![false; count];
    for (nth, Plane { label, weights, bias }) in given.iter().enumerate() {
        let plane = match label {
            None => nth,
            Some(label) => labels.iter().position(|known| known == label).ok_or_else(|| {
                invalid(format!("{} has no plane; use [{}]", quote(label), list_quoted(labels)))
            })?,
        };
        if std::mem::replace(&mut is_set[plane], true) {
            refuse!(invalid(format!("{} has two; send one a class", quote(&labels[plane]))));
        }
        if weights.len() != numbers.len() {
            refuse!(invalid(format!(
                "one has {} weights, but there are {} features",
                weights.len(),
                numbers.len()
            )));
        }
        if let Some(value) = weights.iter().chain([bias]).find(|x| x.is_nan() || x.is_too_large()) {
            refuse!(invalid(format!("hold {value:e}; send finite numbers within ±3.4e38")));
        }
        for (&number, &weight) in numbers.iter().zip(weights) {
            *planes.weight_mut(plane, number) =
                (weight / encoder.unit(number)).clamp(f32::MIN.into(), f32::MAX.into()) as f32;
        }
        planes.biases[plane] = *bias;
    }
    Ok(planes)
}
