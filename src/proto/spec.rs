//! Training specs, in both directions.

use std::collections::BTreeMap;

use super::known;
use crate::data::Role;
use crate::error::{Invalid, Result};
use crate::features::{FeatureSpec, Level, Tokenizer};
use crate::learn::{Algorithm, Spec};
use crate::proto as pb;

/// Pairs an enum with its wire form, whose "unspecified" is `None`.
macro_rules! wire_enum {
    ($ours:ident <=> $wire:ident: $($variant:ident),+) => {
        impl pb::$wire {
            pub(crate) fn decode(field: &'static str, value: i32) -> Result<Option<$ours>, Invalid> {
                Ok(match known(field, value)? {
                    Self::Unspecified => None,
                    $(Self::$variant => Some($ours::$variant),)+
                })
            }

            pub(crate) fn encode(value: Option<$ours>) -> i32 {
                let wire = match value {
                    None => Self::Unspecified,
                    $(Some($ours::$variant) => Self::$variant,)+
                };
                wire.into()
            }
        }
    };
}
pub(super) use wire_enum;

wire_enum!(Algorithm <=> Algorithm: Perceptron, Novikoff, Relaxation, Adaline);
wire_enum!(Level <=> Features: Raw, Standard);
wire_enum!(Tokenizer <=> Tokenizer: Unicode, CountVectorizer);

/// More starting weights than this are left out of replies, which must stay small.
const MOST_ECHOED_WEIGHTS: usize = 100_000;

impl TryFrom<pb::TrainingSpec> for Spec {
    type Error = Invalid;

    fn try_from(spec: pb::TrainingSpec) -> Result<Self, Invalid> {
        let mut roles: BTreeMap<_, _> =
            spec.text_columns.into_iter().map(|name| (name, Role::Text)).collect();
        for name in spec.category_columns {
            if roles.insert(name.clone(), Role::Category) == Some(Role::Text) {
                return Err(Invalid::column(
                    &name,
                    "is named as both text and a category; choose one",
                ));
            }
        }
        Ok(Self {
            algorithm: pb::Algorithm::decode("algorithm", spec.algorithm)?,
            features: FeatureSpec {
                level: pb::Features::decode("features", spec.features)?,
                tokenizer: pb::Tokenizer::decode("tokenizer", spec.tokenizer)?,
                ignored: spec.ignored_columns.into_iter().collect(),
                roles,
            },
            positive_label: spec.positive_label,
            learning_rate: spec.learning_rate,
            max_epochs: spec.max_epochs,
            patience: spec.patience,
            tolerance: spec.tolerance,
            shuffle: spec.shuffle,
            seed: spec.seed,
            average: spec.average,
            batch_size: spec.batch_size,
            margin: spec.margin,
            initial_planes: spec.initial_planes.into_iter().map(Into::into).collect(),
            initial_spread: spec.initial_spread,
        })
    }
}

impl From<&Spec> for pb::TrainingSpec {
    fn from(spec: &Spec) -> Self {
        let FeatureSpec { level, tokenizer, ignored, roles } = &spec.features;
        let columns = |wanted| {
            roles
                .iter()
                .filter(|(_, role)| **role == wanted)
                .map(|(name, _)| name.clone())
                .collect()
        };
        let is_small = spec.initial_planes.iter().map(|plane| plane.weights.len()).sum::<usize>()
            <= MOST_ECHOED_WEIGHTS;
        Self {
            algorithm: pb::Algorithm::encode(spec.algorithm),
            features: pb::Features::encode(*level),
            tokenizer: pb::Tokenizer::encode(*tokenizer),
            ignored_columns: ignored.iter().cloned().collect(),
            text_columns: columns(Role::Text),
            category_columns: columns(Role::Category),
            positive_label: spec.positive_label.clone(),
            learning_rate: spec.learning_rate,
            max_epochs: spec.max_epochs,
            patience: spec.patience,
            tolerance: spec.tolerance,
            shuffle: spec.shuffle,
            seed: spec.seed,
            average: spec.average,
            batch_size: spec.batch_size,
            margin: spec.margin,
            initial_planes: spec
                .initial_planes
                .iter()
                .filter(|_| is_small)
                .cloned()
                .map(Into::into)
                .collect(),
            initial_spread: spec.initial_spread,
        }
    }
}
