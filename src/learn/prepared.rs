//! From samples to encoded rows, which several jobs may share.

use std::ops::Range;
use std::sync::Arc;

use super::dataset::{Dataset, Encoding, Room};
use super::driver::Observer;
use super::planes::Planes;
use super::split::Groups;
use super::{Predictor, Spec};
use crate::data::{Batch, Complement, Samples, Summary};
use crate::error::{Invalid, Result, refuse};
use crate::features::{Encoder, FeatureSpec};

/// Samples encoded for training. Jobs whose specs have the same recipe can share it.
pub struct Prepared {
    pub(super) recipe: Recipe,
    pub(super) encoder: Arc<Encoder>,
    pub(super) data: Dataset,
    pub(super) held_out: Option<Dataset>,
}

/// The parts of a spec that decide how samples are prepared.
#[derive(PartialEq)]
pub(super) struct Recipe {
    pub features: FeatureSpec,
    pub classes: Vec<String>,
    class_weights: Vec<f64>,
    /// The validation fraction and the seed.
    split: Option<(f64, u64)>,
    keeps_features: bool,
}

impl Recipe {
    fn of(spec: &Spec, summary: &Summary) -> Result<Self> {
        let classes = spec.classes(summary)?;
        let (class_weights, split) = (
            spec.class_weights(&classes, summary),
            spec.validation_fraction.map(|f| (f, spec.seed())),
        );
        Ok(Self {
            features: spec.features.clone(),
            classes,
            class_weights,
            split,
            keeps_features: spec.keep_features,
        })
    }
}

impl Prepared {
    /// `earlier` is the version that the spec starts from.
    pub fn new(
        samples: &dyn Samples,
        summary: &Summary,
        spec: &Spec,
        earlier: Option<&Predictor>,
        room: &Room,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let kept = earlier.filter(|_| spec.keep_features).map(|earlier| earlier.encoder.clone());
        let Some(fraction) = spec.validation_fraction else {
            return Self::of_parts((samples, None), summary, spec, kept, room, observer);
        };
        let held_out = Groups::of(samples, &spec.classes(summary)?, spec)?
            .hold_out(samples, fraction, spec)?;
        if held_out.rows.is_empty() {
            refuse!(Invalid::field(
                "validation_fraction",
                "holds out no row of so few distinct ones; raise it or unset it"
            ));
        }
        Self::of_parts(
            (&Complement(&held_out), Some(&held_out)),
            summary,
            spec,
            kept,
            room,
            observer,
        )
    }

    /// Unless one is kept, the encoder is fitted on `training` alone.
    pub(super) fn of_parts(
        (training, held_out): (&dyn Samples, Option<&dyn Samples>),
        summary: &Summary,
        spec: &Spec,
        kept: Option<Arc<Encoder>>,
        room: &Room,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let recipe = Recipe::of(spec, summary)?;
        observer.begin_pass(None);
        let planes = Planes::count_for(recipe.classes.len());
        let fit = || Encoder::fit(&Counted(training), &summary.schema, &spec.features, planes);
        let encoder = kept.map_or_else(|| fit().map(Arc::new), Ok)?;
        Planes::check_size(planes, &encoder)?;
        observer.begin_pass(None);
        let encoding = || Encoding::new(&encoder, &recipe.classes, &recipe.class_weights);
        let data = Dataset::encode(training, &encoding(), room)?;
        let held_out = held_out
            .map(|rows| Dataset::encode(rows, &encoding().for_held_out_rows(), room))
            .transpose()?;
        Ok(Self { recipe, encoder, data, held_out })
    }

    pub fn is_in_memory(&self) -> bool {
        self.held_out.iter().chain([&self.data]).all(|data| data.blocks.is_in_memory())
    }

    /// Whether preparing the same samples for this spec would give the same result.
    pub fn suits(&self, summary: &Summary, spec: &Spec, earlier: Option<&Predictor>) -> bool {
        let kept = earlier.filter(|_| spec.keep_features);
        Recipe::of(spec, summary).is_ok_and(|recipe| recipe == self.recipe)
            && kept.is_none_or(|kept| kept.encoder.is_same(&self.encoder))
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
