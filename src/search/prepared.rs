//! From samples to encoded rows, which several jobs may share.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use parking_lot::Mutex;

use super::split::Groups;
use super::{Spec, Workspace, conditions};
use crate::data::{Batch, Complement, Samples, Summary};
use crate::error::{Invalid, Result, refuse};
use crate::features::{self, Encoder, FEATURE_BYTES, FeatureSpec, TermsMet, fit_encoder};
use crate::model::{Head, Predictor, check_size};
use crate::train::{ClassWeights, Dataset, Encoding, Monotone, Reservation};

/// About how much memory a term takes while the terms are being counted.
const TERM_BYTES: usize = 64;

/// Samples encoded for training. Jobs whose specs have the same recipe can share it.
pub struct Prepared {
    pub(super) recipe: Recipe,
    pub(super) encoder: Arc<Encoder>,
    pub(super) data: Dataset,
    pub(super) held_out: Option<Dataset>,
    /// If some targets were wild, the range that they have been held within.
    pub(super) sound_targets: Option<RangeInclusive<f64>>,
    _encoder_memory: Reservation,
}

/// The parts of a spec that decide how samples are prepared.
#[derive(Clone, PartialEq)]
pub struct Recipe {
    pub features: FeatureSpec,
    pub head: Head,
    class_weights: ClassWeights,
    split: Option<Split>,
    inheritance: Inheritance,
}

#[derive(Clone, PartialEq)]
struct Split {
    fraction: f64,
    seed: u64,
}

/// What the encoder takes from the version that the job starts from.
#[derive(Clone, PartialEq)]
enum Inheritance {
    Nothing,
    Grids { version: u32 },
    Everything,
}

impl Recipe {
    pub fn of(spec: &Spec, summary: &Summary) -> Result<Self> {
        let head = spec.classes.head(summary)?;
        let has_grids = spec.features.bins.is_some() || !spec.features.pairs.is_empty();
        let seed = spec.schedule.seed();
        let mut features = spec.features.clone();
        // A solver's conditions are added after it has run.
        features.conditions.take_if(|_| spec.algorithm().is_solver());
        Ok(Self {
            features,
            class_weights: spec.classes.class_weights(&head, |label| summary.labels[label]),
            head,
            split: spec.validation.fraction.map(|fraction| Split { fraction, seed }),
            inheritance: match spec.initial_version() {
                _ if spec.keeps_features() => Inheritance::Everything,
                Some(version) if has_grids => Inheritance::Grids { version },
                _ => Inheritance::Nothing,
            },
        })
    }
}

impl Prepared {
    /// `earlier` is the version that the spec starts from.
    pub fn new(
        samples: &dyn Samples,
        spec: &Spec,
        earlier: Option<&Predictor>,
        workspace: Workspace,
    ) -> Result<Self> {
        let recipe = Recipe::of(spec, workspace.summary)?;
        let Some(Split { fraction, seed }) = recipe.split else {
            return Self::of_parts(samples, None, recipe, earlier, workspace);
        };
        let ignored = &recipe.features.ignored;
        let held_out = Groups::of(samples, &recipe.head, ignored, seed)?
            .hold_out(samples, fraction, ignored)?;
        if held_out.rows.is_empty() {
            let problem = "holds out no row of so few distinct ones; raise it or unset it";
            refuse!(Invalid::field("validation_fraction", problem));
        }
        Self::of_parts(&Complement(&held_out), Some(&held_out), recipe, earlier, workspace)
    }

    /// Unless one is kept, the encoder is fitted on `training` alone.
    pub(super) fn of_parts(
        training: &dyn Samples,
        held_out: Option<&dyn Samples>,
        recipe: Recipe,
        earlier: Option<&Predictor>,
        workspace: Workspace,
    ) -> Result<Self> {
        let Workspace { summary, budget, observer } = workspace;
        observer.begin_pass(None);
        let planes = recipe.head.planes();
        let terms_memory = Mutex::new(budget.reserve(0)?);
        let mut encoder = match earlier {
            Some(earlier) if recipe.inheritance == Inheritance::Everything => {
                earlier.encoder.clone()
            }
            _ => {
                let earlier = earlier.map(|earlier| &*earlier.encoder);
                let admit = |terms: TermsMet| {
                    budget.limits.features.check(terms.in_stripe)?;
                    budget.grow_by(&mut terms_memory.lock(), terms.new * TERM_BYTES)
                };
                let (samples, features) = (Counted(training), &recipe.features);
                Arc::new(fit_encoder(&samples, &summary.schema, features, planes, earlier, &admit)?)
            }
        };
        drop(terms_memory);
        check_size(planes, encoder.feature_count(), &budget.limits)?;
        let _encoder_memory = budget.reserve(encoder.feature_count() * FEATURE_BYTES)?;
        observer.begin_pass(None);
        let mut sound_targets = None;
        if recipe.head.is_number() && recipe.features.hold_targets == Some(true) {
            sound_targets = features::sound_targets(&Counted(training))?;
        }
        let encode = |encoder: &Encoder| {
            let encoding = Encoding::new(encoder, &recipe.head, &recipe.class_weights);
            Dataset::encode(training, &encoding.holding_targets(sound_targets.clone()), budget)
        };
        if recipe.features.conditions > Some(0) && recipe.inheritance != Inheritance::Everything {
            let found = conditions::as_features(
                training,
                &encode(&encoder)?,
                &encoder,
                &recipe.features,
                workspace,
            )?;
            encoder = found.map_or(encoder, Arc::new);
            check_size(planes, encoder.feature_count(), &budget.limits)?;
        }
        let mut data = encode(&encoder)?;
        data.monotone = Monotone::of(&encoder, &recipe.features);
        let encoding = Encoding::new(&encoder, &recipe.head, &recipe.class_weights).only_to_score();
        let held_out = held_out.map(|rows| Dataset::encode(rows, &encoding, budget)).transpose()?;
        drop(encoding);
        Ok(Self { recipe, encoder, data, held_out, sound_targets, _encoder_memory })
    }

    pub fn is_in_memory(&self) -> bool {
        self.held_out.iter().chain([&self.data]).all(|data| data.shards.is_in_memory())
    }

    /// Whether preparing the same samples for this spec would give the same result.
    pub fn suits(&self, summary: &Summary, spec: &Spec, earlier: Option<&Predictor>) -> bool {
        if !Recipe::of(spec, summary).is_ok_and(|recipe| recipe == self.recipe) {
            return false;
        }
        match earlier {
            Some(earlier) if spec.keeps_features() => earlier.encoder.is_same(&self.encoder),
            _ => true,
        }
    }
}

/// Leaves out rows of weight 0, which must not shape the encoder either.
struct Counted<'a>(&'a dyn Samples);

impl Samples for Counted<'_> {
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn scan(&self, rows: Range<usize>, visit: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        self.0.scan(rows, &mut |batch| {
            if batch.weights().is_none_or(|weights| weights.iter().all(|weight| weight > 0.0)) {
                return visit(batch);
            }
            let kept = (0..batch.rows()).filter(|&row| batch.weight(row) > 0.0);
            visit(&batch.take(&Vec::from_iter(kept.map(|row| row..row + 1))))
        })
    }
}
