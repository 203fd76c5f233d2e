//! Cross-validation on a bounded sample, with a bounded amount of work.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use rayon::prelude::*;

use super::conditions::MOST_ROWS_BEFORE_BOOSTING;
use super::held_out::{HeldOut, ValidationScore};
use super::prepared::Recipe;
use super::proposal::Proposal;
use super::split::{Fold, Groups};
use super::workspace::Quiet;
use super::{Prepared, Spec, Workspace};
use crate::data::{Loaded, Samples, Subset, Values};
use crate::error::{Error, Result};
use crate::features::Moments;
use crate::metrics::Metric;
use crate::model::Planes;
use crate::train::{Dataset, quantile};

/// Neighbouring penalties differ by this factor.
pub const PENALTY_STEP: f64 = 3.0;
const MOST_PENALTY_STEPS: usize = 6;

/// The search sees at most this many rows, bytes of rows, and scores.
const MOST_ROWS: usize = 100_000;
const MOST_BYTES: usize = 32 << 20;
const MOST_SCORES: usize = 1 << 24;
/// It tries nothing new after this many vector operations, which take about ten seconds.
const MOST_WORK: usize = 1 << 33;
/// It adds no features that would give all the samples more values than this.
const MOST_VALUES: usize = 1 << 28;
const FOLDS: usize = 5;
/// More folds are validated until they hold about this many rows.
const ENOUGH_HELD_OUT: usize = 1500;

pub struct Folds<'a> {
    pub workspace: Workspace<'a>,
    pub recipe: &'a Recipe,
    pub rows: usize,
    pub row_bytes: usize,
    pub mean_weight: f64,
    sample: Loaded,
    /// Those that are used.
    folds: Vec<Fold>,
    metric: Option<Metric>,
    penalty_step: f64,
    seed: u64,
    work: AtomicUsize,
    /// The folds as the last trial encoded them, since the next may only change the loss.
    prepared: Mutex<Vec<Prepared>>,
}

/// A proposal with its best penalty, and how it did.
pub struct Candidate {
    pub proposal: Proposal,
    pub held_out: HeldOut,
    pub score: ValidationScore,
}

/// One penalty's planes for each fold, and how they did.
struct Fit {
    proposal: Proposal,
    planes: Vec<Planes>,
    held_out: HeldOut,
    score: ValidationScore,
}

impl<'a> Folds<'a> {
    /// Five folds, or one split if the spec has a validation fraction.
    pub fn new(
        samples: &dyn Samples,
        groups: &Groups,
        spec: &Spec,
        precedes_boosting: bool,
        recipe: &'a Recipe,
        workspace: Workspace<'a>,
    ) -> Result<Self> {
        let seed = spec.schedule.seed();
        let (most_rows, penalty_step) = if precedes_boosting {
            (MOST_ROWS_BEFORE_BOOSTING, PENALTY_STEP * PENALTY_STEP)
        } else {
            (MOST_ROWS, PENALTY_STEP)
        };
        let most_rows = most_rows
            .min(MOST_BYTES / groups.row_bytes.max(1))
            .min(MOST_SCORES / recipe.head.classes().len().max(1));
        let share = most_rows as f64 / groups.rows.len() as f64;
        let share = share.max(100.0 / groups.count as f64).min(1.0);
        let sample = Loaded::of(Subset { all: samples, rows: groups.split_off(share).held_out })?;
        let rows = sample.rows();
        let regrouped = Groups::of(&sample, &recipe.head, &recipe.features.ignored, seed)?;
        let folds = match spec.validation.fraction {
            Some(fraction) => vec![regrouped.split_off(fraction.max(0.1))],
            None => {
                // Each fold encodes all the rows.
                let affordable =
                    (MOST_BYTES / 4 / (rows * groups.row_bytes).max(1)).clamp(1, FOLDS);
                let count = (FOLDS * ENOUGH_HELD_OUT).div_ceil(regrouped.count).min(affordable);
                (0..count).map(|fold| regrouped.split(|group| group % FOLDS == fold)).collect()
            }
        };
        let mut total_weight = 0.0;
        sample.scan(0..rows, &mut |batch| {
            for row in 0..batch.rows() {
                total_weight += batch.weight(row);
            }
            Ok(())
        })?;
        Ok(Self {
            workspace,
            recipe,
            rows,
            row_bytes: groups.row_bytes,
            mean_weight: (total_weight / rows as f64).max(1e-30),
            sample,
            folds,
            metric: spec.validation.metric,
            penalty_step,
            seed,
            work: 0.into(),
            prepared: Mutex::default(),
        })
    }

    pub fn first_training_rows(&self) -> Subset<'_> {
        Subset { all: &self.sample, rows: self.folds[0].training.clone() }
    }

    /// Whether a vector column's positions seem to be in different units, as an embedding's are not.
    pub fn has_unlike_positions(&self, column: &str) -> Result<bool> {
        let mut moments = Moments::new(self.workspace.summary.schema[column].width());
        self.sample.scan(0..self.rows, &mut |batch| {
            batch
                .column(column)
                .and_then(Values::dense)
                .inspect(|numbers| moments.add_column(numbers));
            Ok(())
        })?;
        let mut factors = moments.scaling(0.0).factors;
        factors.retain(|&factor| factor > 0.0);
        Ok(quantile(&factors, 0.75) > 4.0 * quantile(&factors, 0.0))
    }

    pub fn is_out_of_work(&self) -> bool {
        self.work.load(Relaxed) > MOST_WORK
    }

    /// Whether every sample can have this many more values.
    pub fn can_add(&self, values: usize) -> bool {
        values * self.workspace.summary.rows as usize <= MOST_VALUES
    }

    /// Validates a proposal and, unless its penalty is fixed, walks that up or else down for as long
    /// as it helps.
    pub fn tune(&self, proposal: Proposal, walks: bool) -> Result<Candidate> {
        let workspace = Workspace { observer: &Quiet(self.workspace.observer), ..self.workspace };
        let prepare = |fold: &Fold| {
            let training = Subset { all: &self.sample, rows: fold.training.clone() };
            let held_out = Subset { all: &self.sample, rows: fold.held_out.clone() };
            proposal.prepare(&training, Some(&held_out), self.recipe, workspace)
        };
        let mut prepared = self.prepared.lock();
        if prepared.first().is_none_or(|fold| fold.recipe.features != proposal.features) {
            prepared.clear();
            // Collected in two steps so that the error is always the first fold's.
            let folds: Vec<_> =
                self.folds.par_iter().with_min_len(self.run_length()).map(prepare).collect();
            *prepared = folds.into_iter().collect::<Result<_>>()?;
        }

        let _kept = workspace.budget.reserve(prepared.iter().map(kept_bytes).sum())?;
        let mut best = self.fit(proposal.clone(), &prepared, &[])?;
        if walks && proposal.tunes_l2() {
            best = self.walk(best, self.penalty_step, &prepared)?;
            if best.proposal.l2 == proposal.l2 {
                best = self.walk(best, 1.0 / self.penalty_step, &prepared)?;
            }
        }
        let Fit { proposal, held_out, score, .. } = best;
        Ok(Candidate { proposal, held_out, score })
    }

    /// How many folds one thread takes, one after another.
    fn run_length(&self) -> usize {
        if self.workspace.budget.is_frugal { FOLDS } else { 1 }
    }

    fn walk(&self, mut best: Fit, factor: f64, prepared: &[Prepared]) -> Result<Fit> {
        // A lighter penalty is slower and riskier, so it must show a real gain.
        let standard_errors = if factor > 1.0 { 0.0 } else { 0.5 };
        for _ in 0..MOST_PENALTY_STEPS {
            if self.is_out_of_work() {
                break;
            }
            let proposal = Proposal { l2: best.proposal.l2 * factor, ..best.proposal.clone() };
            let next = self.fit(proposal, prepared, &best.planes)?;
            if !next.score.beats(&best.score, standard_errors) {
                break;
            }
            best = next;
        }
        Ok(best)
    }

    /// `near` has each fold's planes for a neighbouring penalty, or none.
    fn fit(&self, proposal: Proposal, prepared: &[Prepared], near: &[Planes]) -> Result<Fit> {
        let observer = &Quiet(self.workspace.observer);
        let workspace = Workspace { observer, ..self.workspace };
        let unvalidated = || Error::Internal("a fold has no held-out rows".into());
        let fit_fold = |(nth, fold): (usize, &Prepared)| {
            let solution = proposal.solve(&fold.data, near.get(nth), self.seed, workspace)?;
            self.work.fetch_add(solution.epochs * epoch_work(&fold.data), Relaxed);
            let rows = fold.held_out.as_ref().ok_or_else(unvalidated)?;
            let held_out =
                HeldOut::score(rows, &proposal.head(&fold.data), &solution.planes, 1.0, observer)?;
            Ok((solution.planes, held_out))
        };
        let (planes, held_out): (Vec<_>, Vec<_>) = prepared
            .par_iter()
            .with_min_len(self.run_length())
            .enumerate()
            .map(fit_fold)
            .collect::<Result<_>>()?;
        let mut held_out = held_out.into_iter().reduce(HeldOut::join).ok_or_else(unvalidated)?;
        held_out.holds_targets = proposal.features.hold_targets == Some(true);
        Ok(Fit { proposal, planes, score: held_out.validation_score(self.metric), held_out })
    }
}

/// About how much memory a fold takes beside its solver's: the best planes so far, those of the
/// penalty that is being tried, and their scores.
fn kept_bytes(fold: &Prepared) -> usize {
    let data = &fold.data;
    let score_bytes = fold.held_out.as_ref().map_or(0, HeldOut::bytes_for);
    2 * data.weight_bytes() + score_bytes
}

/// About how many vector operations an epoch takes.
fn epoch_work(data: &Dataset) -> usize {
    let planes = data.head.planes();
    let dense_values = data.rows * data.widths.dense;
    let sparse_values = data.values - dense_values;
    (dense_values / 16 + 8 * data.rows + 2 * data.widths.sparse) * planes
        + sparse_values * planes.div_ceil(8)
}
