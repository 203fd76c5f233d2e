//! Adds conditions to a model: boosted on what a solver's lines and curves leave, or found on their
//! own as features for another algorithm.

use std::sync::Arc;

use super::Spec;
use super::baseline::Baseline;
use super::cross_fit::Solved;
use super::ensemble::{self, Ensemble, Schedule};
use super::held_out::HeldOut;
use super::split::Groups;
use super::workspace::Workspace;
use crate::data::{Limits, Samples, Truth};
use crate::error::Result;
use crate::features::{Encoder, FeatureSpec, fit_attributes};
use crate::model::{Head, Planes, Predictor, Target, check_size};
use crate::train::{BoostSettings, BoostingProblem, Dataset, Loss, Problem, Scale, Table, Trial};

/// The search for a table's lines sees this many rows. Trees mend much of what a rough choice leaves.
pub const MOST_ROWS_BEFORE_BOOSTING: usize = 12_000;
/// A round visits each class of each row. Past this many classes, their number is limited too.
const MOST_CLASSES: usize = 100;
const MOST_SCORES: usize = 1 << 25;
/// How many weights the conditions may take, if a search decides.
const MOST_WEIGHTS: usize = 1 << 22;
/// The lines alone are measured on about this many of their scores.
const MEASURED_SCORES: usize = 1 << 18;
/// They are kept if they lead by this many standard errors.
const LEAST_LEAD: f64 = 0.5;

/// A solver's result, and what it was found from.
pub struct Lines<'a> {
    pub samples: &'a dyn Samples,
    pub data: &'a Dataset,
    pub problem: Problem,
    pub predictor: &'a Predictor,
    /// The search's figures. If it saw only some of the rows, they are replaced by those of all.
    pub held_out: &'a mut Option<HeldOut>,
}

pub struct Boosted {
    pub encoder: Arc<Encoder>,
    pub planes: Planes,
    pub rounds: u32,
    pub held_out: HeldOut,
}

/// `None` if there is nothing to test, or if the spec leaves it open and validation is against them.
pub fn boost(lines: Lines, spec: &Spec, workspace: Workspace) -> Result<Option<Boosted>> {
    let Lines { samples, data, problem, predictor, held_out: of_lines } = lines;
    let Predictor { encoder, head, .. } = predictor;
    let (features, seed) = (&spec.features, spec.schedule.seed());
    let Some(table) = table(samples, data, encoder, features, seed, workspace)? else {
        return Ok(None);
    };
    let loss = if head.is_number() { problem.loss } else { Loss::Log };
    let scale = Scale::of(data, loss);
    let _scores = workspace.budget.reserve(data.rows * head.planes() * size_of::<f32>())?;
    let (solved, folds) =
        (Solved { data, problem, planes: &predictor.planes }, &table.folds[..data.rows]);
    let baseline = Baseline::new(
        solved.out_of_fold_scores(folds, scale, seed, workspace)?,
        predictor,
        loss,
        data,
        &table,
    );

    if data.rows > MOST_ROWS_BEFORE_BOOSTING && features.hold_targets != Some(true) {
        let rows =
            (0..data.rows).step_by((data.rows * head.planes()).div_ceil(MEASURED_SCORES) | 1);
        *of_lines = Some(HeldOut::of_table(
            &table,
            data,
            head,
            rows.map(|row| (row, baseline.of_lines(row))),
        ));
    }

    let interactions = features.interactions.map(Into::into);
    let settings = BoostSettings::for_table(data.counted_rows, head.planes(), interactions);
    let problem = BoostingProblem {
        table: &table,
        head,
        loss,
        scale,
        settings,
        class_weights: &data.class_weights,
        monotone: &features.monotone,
    };
    let schedule =
        Schedule::new(&problem, features.conditions, room(encoder, head, &workspace.budget.limits));
    let start = |row, plane| baseline.start(row, plane);
    let Some(ensemble) = ensemble::grow(&problem, schedule, start, seed, workspace)? else {
        return Ok(None);
    };

    let Ensemble { conditions, values, rounds, held_out: rows, held_out_scores } = ensemble;
    let scores =
        held_out_scores.chunks(head.planes()).map(|own| own.iter().map(|&own| baseline.widen(own)));
    let mut held_out = HeldOut::of_table(&table, data, head, rows.iter().copied().zip(scores));
    if schedule.stops_early {
        let without = HeldOut::of_table(
            &table,
            data,
            head,
            rows.iter().map(|&row| (row, baseline.of_lines(row))),
        );
        let score_of = |rows: &HeldOut| rows.validation_score(spec.validation.metric);
        let (score, to_beat) = rayon::join(|| score_of(&held_out), || score_of(&without));
        let (kept, metric, value) = (score.beats(&to_beat, LEAST_LEAD), score.metric, score.value);
        let description = format!("conditions from {rounds} rounds of boosting");
        workspace.observer.tried(Trial { description, metric, value, kept });
        if !kept {
            return Ok(None);
        }
    }
    if head.is_number() && features.hold_targets == Some(true) {
        let real = real_targets(samples)?;
        held_out.replace_targets(rows.iter().map(|&row| real[row]));
    }

    let (first, value) = (encoder.feature_count(), f64::from(conditions.value()));
    check_size(head.planes(), first + conditions.len(), &workspace.budget.limits)?;
    let encoder = Arc::new(encoder.with_conditions(conditions));
    let mut planes = baseline.planes(&predictor.planes);
    planes.matrix.widen(encoder.widths());
    for (steps, feature) in values.chunks(head.planes()).zip(first..) {
        for (plane, &step) in steps.iter().enumerate() {
            *planes.weight_mut(plane, feature) = (baseline.widen_step(step) / value) as f32;
        }
    }
    Ok(planes.is_finite().then_some(Boosted { encoder, planes, rounds, held_out }))
}

pub fn are_affordable(rows: usize, head: &Head) -> bool {
    head.planes() <= MOST_CLASSES || rows * head.planes() <= MOST_SCORES
}

/// How many conditions can be added.
fn room(encoder: &Encoder, head: &Head, limits: &Limits) -> usize {
    let features = limits.features.most().min(limits.weights.most() / head.planes());
    features.saturating_sub(encoder.feature_count()).min(MOST_WEIGHTS / head.planes())
}

/// With the wild ones as they were sent.
fn real_targets(samples: &dyn Samples) -> Result<Vec<Target>> {
    let mut real = Vec::new();
    samples.scan(0..samples.rows(), &mut |batch| {
        if let Some(Truth::Targets(targets)) = batch.truth() {
            real.extend(targets.iter().map(Target::of_number));
        }
        Ok(())
    })?;
    Ok(real)
}

/// The encoder with some trees' leaves as features, whose weights are left to be learned.
pub fn as_features(
    samples: &dyn Samples,
    data: &Dataset,
    encoder: &Encoder,
    features: &FeatureSpec,
    workspace: Workspace,
) -> Result<Option<Encoder>> {
    let Some(table) = table(samples, data, encoder, features, 0, workspace)? else {
        return Ok(None);
    };
    let head = &data.head;
    let loss = if head.is_number() { Loss::Squared } else { Loss::Log };
    let (scale, settings) = (
        Scale::of(data, loss),
        BoostSettings::for_features(data.counted_rows, features.interactions.map(Into::into)),
    );
    let problem = BoostingProblem {
        table: &table,
        head,
        loss,
        scale,
        settings,
        class_weights: &data.class_weights,
        monotone: &features.monotone,
    };
    let rounds = features.conditions.unwrap_or(0);
    let schedule = Schedule { boosters: 1, folds_each: 0, rounds, stops_early: false };
    let biases = data.constant_planes(loss, head.planes() > 1).biases;
    let ensemble =
        ensemble::grow(&problem, schedule, |_, plane| scale.narrow(biases[plane]), 0, workspace)?;
    Ok(ensemble.map(|ensemble| encoder.with_conditions(ensemble.conditions)))
}

fn table(
    samples: &dyn Samples,
    data: &Dataset,
    encoder: &Encoder,
    features: &FeatureSpec,
    seed: u64,
    workspace: Workspace,
) -> Result<Option<Table>> {
    if !are_affordable(data.rows, &data.head) {
        return Ok(None);
    }
    workspace.observer.begin_pass(None);
    let attributes = fit_attributes(samples, encoder)?;
    if attributes.is_empty() {
        return Ok(None);
    }
    let ignored = &features.ignored;
    let folds = Groups::of(samples, &data.head, ignored, seed)?.folds(samples, ignored)?;
    Table::new(samples, data, attributes, folds, workspace.budget).map(Some)
}
