//! Training specs, in both directions.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use super::known;
use crate::data::Role;
use crate::error::{Invalid, Result};
use crate::features::{Direction, FeatureSpec, Level, Tokenizer};
use crate::live::LearnSpec;
use crate::metrics::Metric;
use crate::model::Threshold;
use crate::proto as pb;
use crate::search::{ClassSpec, Spec, ValidationSpec};
use crate::train::{
    Algorithm, AlgorithmName, Loss, Positive, Schedule, Settings, Start, at_least_one,
};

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
wire_enum!(Direction <=> Direction: Up, Down);
wire_enum!(Metric <=> Metric: LogLoss, Accuracy, BalancedAccuracy, F1, Auc, AveragePrecision, Rmse, Mae);
wire_enum!(Tokenizer <=> Tokenizer: Unicode, CountVectorizer);

/// A loss's size is another setting, or comes from the targets.
impl pb::Loss {
    fn decode(field: &'static str, value: i32) -> Result<Option<Loss>, Invalid> {
        Ok(Some(match known(field, value)? {
            Self::Unspecified => return Ok(None),
            Self::Log => Loss::Log,
            Self::Hinge => Loss::Hinge,
            Self::SquaredHinge => Loss::SquaredHinge,
            Self::Squared => Loss::Squared,
            Self::Huber => Loss::Huber(0.0),
            Self::Poisson => Loss::Poisson(1.0),
            Self::Gamma => Loss::Gamma,
            Self::Tweedie => Loss::Tweedie(1.0),
        }))
    }

    fn encode(loss: Option<Loss>) -> i32 {
        let wire = match loss {
            None => Self::Unspecified,
            Some(Loss::Log) => Self::Log,
            Some(Loss::Hinge) => Self::Hinge,
            Some(Loss::SquaredHinge) => Self::SquaredHinge,
            Some(Loss::Squared) => Self::Squared,
            Some(Loss::Huber(_)) => Self::Huber,
            Some(Loss::Poisson(_)) => Self::Poisson,
            Some(Loss::Gamma) => Self::Gamma,
            Some(Loss::Tweedie(_)) => Self::Tweedie,
        };
        wire.into()
    }
}

/// Paired by name, so that a new algorithm needs nothing here.
impl pb::Algorithm {
    fn decode(field: &'static str, value: i32) -> Result<Option<AlgorithmName>, Invalid> {
        known::<Self>(field, value)?;
        Ok(AlgorithmName::ALL.iter().copied().find(|&ours| Self::encode(Some(ours)) == value))
    }

    fn encode(algorithm: Option<AlgorithmName>) -> i32 {
        let name = algorithm.map_or("", AlgorithmName::as_str).to_uppercase().replace('-', "_");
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
        let mut roles = BTreeMap::new();
        for (names, role) in [
            (spec.text_columns, Role::Text),
            (spec.category_columns, Role::Category),
            (spec.exact_columns, Role::Exact),
            (spec.date_columns, Role::Date),
        ] {
            for name in names {
                if roles.insert(name.clone(), role).is_some_and(|other| other != role) {
                    return Err(Invalid::column(
                        &name,
                        "is named as more than one of text, a category and a date; choose one",
                    ));
                }
            }
        }
        let mut monotone = BTreeMap::new();
        for (name, direction) in spec.monotone {
            let unset =
                || Invalid::field("monotone", "needs a direction, up or down, for each column");
            monotone.insert(name, pb::Direction::decode("monotone", direction)?.ok_or_else(unset)?);
        }
        let settings = Settings {
            learning_rate: spec.learning_rate,
            tolerance: spec.tolerance,
            average: spec.average,
            batch_size: spec.batch_size,
            margin: spec.margin,
            loss: pb::Loss::decode("loss", spec.loss)?,
            l1: spec.l1,
            l2: spec.l2,
            adaptive: spec.adaptive,
            aggressiveness: spec.aggressiveness,
            epsilon: spec.epsilon,
            one_vs_rest: spec.one_vs_rest,
        };
        let name = pb::Algorithm::decode("algorithm", spec.algorithm)?;
        let planes = spec.initial_planes.into_iter().map(Into::into).collect();
        Ok(Self {
            algorithm: Algorithm::parse_request(name, settings)?,
            features: FeatureSpec {
                level: pb::Features::decode("features", spec.features)?,
                tokenizer: pb::Tokenizer::decode("tokenizer", spec.tokenizer)?,
                ignored: spec.ignored_columns.into_iter().collect(),
                roles,
                bins: spec.bins,
                ngrams: spec.ngrams,
                robust: spec.robust,
                hold_targets: spec.hold_targets,
                day_first: spec.day_first,
                conditions: spec.conditions,
                interactions: at_least_one("interactions", spec.interactions)?,
                monotone,
                vector_lengths: spec.vector_lengths.into_iter().collect(),
                pairs: spec.pairs.into_iter().map(|pair| [pair.first, pair.second]).collect(),
            },
            start: Start::parse(
                planes,
                spec.initial_spread,
                spec.initial_version,
                spec.keep_features,
            )?,
            schedule: Schedule {
                max_epochs: at_least_one("max_epochs", spec.max_epochs)?,
                patience: at_least_one("patience", spec.patience)?,
                shuffle: spec.shuffle,
                seed: spec.seed,
            },
            classes: ClassSpec {
                positive_label: spec.positive_label,
                weights: spec.class_weights.into_iter().collect(),
                is_balanced: spec.balance_classes,
                threshold: spec.decision.map(Into::into),
                probability_slope: Positive::parse("probability_slope", spec.probability_slope)?,
            },
            validation: ValidationSpec {
                fraction: spec.validation_fraction,
                metric: pb::Metric::decode("metric", spec.metric)?,
            },
        })
    }
}

impl From<&Spec> for pb::TrainingSpec {
    fn from(spec: &Spec) -> Self {
        let Spec { algorithm, features, start, schedule, classes, validation } = spec;
        let settings = spec.algorithm().settings();
        let columns = |wanted: Role| {
            let columns = features.roles.iter().filter(|&(_, &role)| role == wanted);
            columns.map(|(name, _)| name.clone()).collect()
        };
        let pair = |[first, second]: [String; 2]| pb::Pair { first, second };
        let mut initial_planes = Vec::new();
        let mut initial_spread = None;
        match start {
            Some(Start::Planes(planes)) => {
                let weights: usize = planes.iter().map(|plane| plane.weights.len()).sum();
                if weights <= MOST_ECHOED_WEIGHTS {
                    initial_planes.extend(planes.iter().cloned().map(pb::Plane::from));
                }
            }
            Some(Start::Random { spread }) => initial_spread = Some(spread.get()),
            Some(Start::Version { .. }) | None => {}
        }
        Self {
            algorithm: pb::Algorithm::encode(algorithm.map(|algorithm| algorithm.name())),
            learning_rate: settings.learning_rate,
            tolerance: settings.tolerance,
            average: settings.average,
            batch_size: settings.batch_size,
            margin: settings.margin,
            loss: pb::Loss::encode(settings.loss),
            l1: settings.l1,
            l2: settings.l2,
            adaptive: settings.adaptive,
            aggressiveness: settings.aggressiveness,
            epsilon: settings.epsilon,
            one_vs_rest: settings.one_vs_rest,
            features: pb::Features::encode(features.level),
            tokenizer: pb::Tokenizer::encode(features.tokenizer),
            ignored_columns: features.ignored.iter().cloned().collect(),
            text_columns: columns(Role::Text),
            category_columns: columns(Role::Category),
            exact_columns: columns(Role::Exact),
            date_columns: columns(Role::Date),
            robust: features.robust,
            hold_targets: features.hold_targets,
            day_first: features.day_first,
            conditions: features.conditions,
            interactions: features.interactions.map(NonZeroU32::get),
            monotone: features
                .monotone
                .iter()
                .map(|(name, &way)| (name.clone(), pb::Direction::encode(Some(way))))
                .collect(),
            vector_lengths: features.vector_lengths.clone().into_iter().collect(),
            bins: features.bins,
            ngrams: features.ngrams,
            pairs: features.pairs.iter().cloned().map(pair).collect(),
            initial_planes,
            initial_spread,
            initial_version: spec.initial_version(),
            keep_features: spec.keeps_features(),
            max_epochs: schedule.max_epochs.map(NonZeroU32::get),
            patience: schedule.patience.map(NonZeroU32::get),
            shuffle: schedule.shuffle,
            seed: schedule.seed,
            positive_label: classes.positive_label.clone(),
            class_weights: classes.weights.clone().into_iter().collect(),
            balance_classes: classes.is_balanced,
            probability_slope: classes.probability_slope.map(Positive::get),
            decision: classes.threshold.map(|threshold| match threshold {
                Threshold::Probability(probability) => {
                    pb::training_spec::Decision::Threshold(probability)
                }
                Threshold::Score(score) => pb::training_spec::Decision::ScoreThreshold(score),
            }),
            validation_fraction: validation.fraction,
            metric: pb::Metric::encode(validation.metric),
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
