//! Reading and setting weights.

use super::known;
use crate::error::{Invalid, Result};
use crate::features::{Feature, Part};
use crate::model::{Curve, GivenWeights, Plane, PlaneCurve, Units};
use crate::proto as pb;
use crate::proto::feature::Part as SentPart;
use crate::service::{PageRequest, WeightsPage, WeightsRequest};

impl From<pb::Plane> for Plane {
    fn from(pb::Plane { label, weights, bias }: pb::Plane) -> Self {
        Self { label, weights, bias: bias.unwrap_or_default() }
    }
}

impl From<Plane> for pb::Plane {
    fn from(Plane { label, weights, bias }: Plane) -> Self {
        Self { label, weights, bias: Some(bias) }
    }
}

impl TryFrom<pb::Feature> for Feature {
    type Error = Invalid;

    fn try_from(feature: pb::Feature) -> Result<Self, Invalid> {
        let part = match feature.part {
            None => Part::Whole,
            Some(SentPart::Position(position)) => Part::Position(position as usize),
            Some(SentPart::Index(index)) => Part::Index(index),
            Some(SentPart::Category(value)) => Part::Category(value),
            Some(SentPart::Word(word)) => Part::Word(word),
            Some(SentPart::Derived(_)) => {
                let problem = "bins, pairs, conditions and n-grams cannot be set by hand";
                return Err(Invalid::column(&feature.column, problem));
            }
        };
        Ok(Self { column: feature.column, part })
    }
}

impl From<Feature> for pb::Feature {
    fn from(feature: Feature) -> Self {
        let name = feature.to_string();
        let part = match feature.part {
            Part::Whole => None,
            Part::Position(position) => Some(SentPart::Position(position as u32)),
            Part::Index(index) => Some(SentPart::Index(index)),
            Part::Category(value) => Some(SentPart::Category(value)),
            Part::Word(word) => Some(SentPart::Word(word)),
            Part::Phrase(_)
            | Part::Characters(_)
            | Part::Cell(_)
            | Part::Calendar(_)
            | Part::Condition(_) => Some(SentPart::Derived(true)),
        };
        Self { name, column: feature.column, part }
    }
}

impl pb::SetWeightsRequest {
    pub(crate) fn decode(self) -> Result<(String, GivenWeights)> {
        let given = GivenWeights {
            labels: self.labels,
            planes: self.planes.into_iter().map(Into::into).collect(),
            features: self.features.into_iter().map(Feature::try_from).collect::<Result<_, _>>()?,
            tokenizer: pb::Tokenizer::decode("tokenizer", self.tokenizer)?.unwrap_or_default(),
        };
        Ok((self.model, given))
    }
}

impl TryFrom<pb::GetWeightsRequest> for WeightsRequest {
    type Error = Invalid;

    fn try_from(request: pb::GetWeightsRequest) -> Result<Self, Invalid> {
        Ok(Self {
            model: request.model,
            version: request.version,
            units: match known("units", request.units)? {
                pb::Units::Unspecified | pb::Units::Encoded => Units::Encoded,
                pb::Units::Original => Units::Original,
            },
            top: request.top as usize,
            label: request.label,
            names: request.names.into_iter().collect(),
            page: PageRequest { size: request.page_size, token: request.page_token },
        })
    }
}

impl From<WeightsPage> for pb::GetWeightsResponse {
    fn from(page: WeightsPage) -> Self {
        Self {
            version: page.version,
            learned_rows: page.learned_rows,
            labels: page.classes,
            features: page.features.into_iter().map(Into::into).collect(),
            planes: page.planes.into_iter().map(Into::into).collect(),
            next_page_token: page.next_token,
        }
    }
}

impl From<Curve> for pb::GetCurvesResponse {
    fn from(Curve { input, knots, planes }: Curve) -> Self {
        let curves =
            planes.into_iter().map(|PlaneCurve { label, scores }| pb::Curve { label, scores });
        Self { input, knots, curves: curves.collect() }
    }
}
