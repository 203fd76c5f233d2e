//! Training specs, in both directions.

use std::collections::BTreeMap;

use super::known;
use crate::data::Role;
use crate::error::{Invalid, Result};
use crate::features::{FeatureSpec, Level, Tokenizer};
use crate::learn::{Algorithm, LearnSpec, Loss, Metric, Spec, Threshold};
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

wire_enum!(Level <=> Features: Raw, Standard, Auto);
wire_enum!(Loss <=> Loss: Log, Hinge, SquaredHinge, Squared);
wire_enum!(Metric <=> Metric: LogLoss, Accuracy, BalancedAccuracy, F1, Auc, AveragePrecision, Rmse, Mae);
wire_enum!(Tokenizer <=> Tokenizer: Unicode, CountVectorizer);

/// Paired by name, so that a new algorithm needs nothing here.
impl pb::Algorithm {
    fn decode(field: &'static str, value: i32) -> Result<Option<Algorithm>, Invalid> {
        known::<Self>(field, value)?;
        Ok(Algorithm::ALL.iter().copied().find(|&ours| Self::encode(Some(ours)) == value))
    }

    fn encode(algorithm: Option<Algorithm>) -> i32 {
        let name = algorithm.map_or("", Algorithm::name).to_uppercase().replace('-', "_");
        Self::from_str_name(&format!("ALGORITHM_{name}")).unwrap_or_default().into()
    }
}

/// Each message has its own type for the same choice.
macro_rules! decisions {
    ($($message:ident),+) => {$(
        impl From<pb::$message::Decision> for Threshold {
            fn from(decision: pb::$message::Decision) -> Self {
                match decision {
                    pb::$message::Decision::Threshold(probability) => Self::Probability(probability),
                    pb::$message::Decision::ScoreThreshold(score) => Self::Score(score),
                }
            }
        }
    )+};
}
decisions!(training_spec, predict_request, evaluate_request);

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
                bins: spec.bins,
                ngrams: spec.ngrams,
                pairs: spec.pairs.into_iter().map(|pair| [pair.first, pair.second]).collect(),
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
            initial_version: spec.initial_version,
            keep_features: spec.keep_features,
            l1: spec.l1,
            l2: spec.l2,
            adaptive: spec.adaptive,
            aggressiveness: spec.aggressiveness,
            epsilon: spec.epsilon,
            balance_classes: spec.balance_classes,
            validation_fraction: spec.validation_fraction,
            probability_slope: spec.probability_slope,
            loss: pb::Loss::decode("loss", spec.loss)?,
            metric: pb::Metric::decode("metric", spec.metric)?,
            class_weights: spec.class_weights.into_iter().collect(),
            threshold: spec.decision.map(Into::into),
        })
    }
}

impl From<&Spec> for pb::TrainingSpec {
    fn from(spec: &Spec) -> Self {
        let FeatureSpec { level, tokenizer, ignored, roles, bins, ngrams, pairs } = &spec.features;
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
            initial_version: spec.initial_version,
            keep_features: spec.keep_features,
            l1: spec.l1,
            l2: spec.l2,
            adaptive: spec.adaptive,
            aggressiveness: spec.aggressiveness,
            epsilon: spec.epsilon,
            balance_classes: spec.balance_classes,
            validation_fraction: spec.validation_fraction,
            probability_slope: spec.probability_slope,
            loss: pb::Loss::encode(spec.loss),
            metric: pb::Metric::encode(spec.metric),
            class_weights: spec.class_weights.clone().into_iter().collect(),
            decision: spec.threshold.map(|threshold| match threshold {
                Threshold::Probability(probability) => {
                    pb::training_spec::Decision::Threshold(probability)
                }
                Threshold::Score(score) => pb::training_spec::Decision::ScoreThreshold(score),
            }),
            bins: *bins,
            ngrams: *ngrams,
            pairs: pairs
                .iter()
                .cloned()
                .map(|[first, second]| pb::Pair { first, second })
                .collect(),
        }
    }
}

impl TryFrom<pb::LearnSpec> for LearnSpec {
    type Error = Invalid;

    fn try_from(spec: pb::LearnSpec) -> Result<Self, Invalid> {
        Ok(Self {
            algorithm: pb::Algorithm::decode("algorithm", spec.algorithm)?,
            learning_rate: spec.learning_rate,
            level: pb::Features::decode("features", spec.features)?,
        })
    }
}

impl From<LearnSpec> for pb::LearnSpec {
    fn from(LearnSpec { algorithm, learning_rate, level }: LearnSpec) -> Self {
        Self {
            algorithm: pb::Algorithm::encode(algorithm),
            learning_rate,
            features: pb::Features::encode(level),
        }
    }
}
