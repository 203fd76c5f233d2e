//! Chooses features, loss and penalty by validation.
//!
//! The search is greedy. From plain features it tries n-grams, ever finer bins, ever more pairs and
//! then the other loss, keeps each that helps, and tunes the penalty afresh for each. What the spec
//! has fixed is left alone.

mod folds;
mod pairs;

use folds::Folds;
use serde::{Deserialize, Serialize};

use super::driver::{Goal, Observer};
use super::held_out::{HeldOut, Standing};
use super::split::Groups;
use super::{Algorithm, Metric, Room, Spec};
use crate::data::{Role, Samples, Summary, Task};
use crate::error::{Result, list_quoted};
use crate::features::{Input, Level};

/// With fewer distinct rows, validation is noise.
const HANDFUL: usize = 20;
/// Neighbouring penalties differ by this factor.
const L2_STEP: f64 = 3.0;

/// A spec that leaves nothing to search for, and its scores on held-out rows if it was searched for.
pub struct Choice {
    pub spec: Spec,
    pub(super) held_out: Option<HeldOut>,
}

/// One thing that the search tried.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub description: String,
    pub metric: Metric,
    pub value: f64,
    pub kept: bool,
}

/// `open` is called only if there is something to search for.
pub fn choose<S: Samples>(
    open: impl FnOnce() -> Result<S>,
    summary: &Summary,
    asked: &Spec,
    room: &Room,
    observer: &dyn Observer,
) -> Result<Choice> {
    let is_auto = matches!(asked.algorithm, None | Some(Algorithm::Auto));
    let searches_features =
        !asked.keep_features && asked.features.level.map_or(is_auto, |level| level == Level::Auto);
    if !is_auto && !searches_features {
        return Ok(Choice { spec: asked.clone(), held_out: None });
    }
    let (samples, task) = (&open()?, summary.task.unwrap_or(Task::Classification));
    // Other rules take the features that suit a solver.
    let is_solver = asked.method().goal == Goal::Solution;
    let probe = if task == Task::Regression { Algorithm::Ridge } else { Algorithm::Svm };
    let mut spec = Spec {
        algorithm: asked.algorithm.filter(|_| is_solver && !is_auto).or(Some(probe)),
        validation_fraction: None,
        ..asked.clone()
    };
    spec.l2 = asked.l2.filter(|_| is_solver);
    if searches_features {
        spec.features.level = Some(Level::Standard);
        let ignored = spec.features.ignore_identifiers(samples, &summary.schema, task)?;
        if !ignored.is_empty() {
            observer.note(format!("left out as identifiers: {}", list_quoted(ignored)));
        }
    }
    spec.features = spec.features.with_roles(samples, &summary.schema)?;

    let groups = Groups::of(samples, &spec.classes(summary)?, &spec)?;
    let mut choice = if groups.count < HANDFUL {
        observer.note(format!(
            "{} distinct rows are too few to validate on, so the settings are defaults",
            groups.count
        ));
        Choice {
            spec: for_a_handful(samples, summary, spec, searches_features, room, observer)?,
            held_out: None,
        }
    } else {
        let folds = Folds::new(
            samples,
            &groups,
            summary,
            &spec,
            asked.validation_fraction,
            room,
            observer,
        )?;
        Search::begin(&folds, spec)?
            .run(searches_features, is_auto && task == Task::Classification)?
    };
    if !is_solver {
        choice = Choice {
            spec: Spec { features: choice.spec.features, ..asked.clone() },
            held_out: None,
        };
    }
    Ok(choice)
}

/// A light penalty, so that the rows are fitted. Pairs are added only to a truth table that plain
/// features cannot fit, where there is no unseen row for them to get wrong.
fn for_a_handful(
    samples: &dyn Samples,
    summary: &Summary,
    mut spec: Spec,
    may_add: bool,
    room: &Room,
    observer: &dyn Observer,
) -> Result<Spec> {
    let l2 = match (
        summary.task,
        Input::all(&summary.schema, &spec.features).len() as f64,
        summary.rows as f64,
    ) {
        // With about as many inputs as rows, fitting them would fit their noise.
        (_, inputs, rows) if inputs > 3.0 && 3.0 * inputs > rows => {
            inputs * inputs / rows.max(inputs)
        }
        (Some(Task::Regression), ..) => 1e-3,
        _ => 0.1,
    };
    spec.l2.get_or_insert(l2);
    if may_add && has_text(&spec) {
        spec.features.ngrams.get_or_insert(true);
    } else if may_add && spec.features.pairs.is_empty() {
        spec.features.pairs = pairs::for_truth_table(samples, summary, &spec, room, observer)?;
    }
    Ok(spec)
}

fn has_text(spec: &Spec) -> bool {
    spec.features
        .roles
        .iter()
        .any(|(name, &role)| role == Role::Text && !spec.features.ignored.contains(name))
}

/// A spec with its best penalty, and how it did.
struct Candidate {
    spec: Spec,
    held_out: HeldOut,
    standing: Standing,
    /// The first fold's training residuals, for choosing pairs.
    residuals: Vec<f32>,
}

struct Search<'a> {
    folds: &'a Folds<'a>,
    best: Candidate,
    tunes_l2: bool,
}

impl<'a> Search<'a> {
    fn begin(folds: &'a Folds<'a>, mut spec: Spec) -> Result<Self> {
        let tunes_l2 = spec.l2.is_none();
        spec.l2.get_or_insert(
            folds.mean_weight * if has_text(&spec) { 1.0 } else { L2_STEP * L2_STEP },
        );
        let best = folds.tune(spec, tunes_l2)?;
        folds.report("plain features", &best, true);
        Ok(Self { folds, best, tunes_l2 })
    }

    fn run(mut self, searches_features: bool, searches_loss: bool) -> Result<Choice> {
        // The log loss is slower. For two classes it can wait until the features are chosen; with
        // more it can matter a lot, and is cheapest to judge now.
        let is_binary = self.folds.summary.labels.len() == 2;
        if searches_loss && !is_binary {
            self.try_log_loss()?;
        }
        if searches_features {
            self.try_ngrams()?;
            let given = self.best.spec.features.clone();
            self.try_bins()?;
            self.try_pairs()?;
            // Bins may only have been standing in for a pair.
            if self.best.spec.features.bins != given.bins
                && self.best.spec.features.pairs != given.pairs
            {
                self.consider("no bins", 0.0, |spec| spec.features.bins = None)?;
            }
        }
        if searches_loss && is_binary {
            self.try_log_loss()?;
        }
        Ok(Choice { spec: self.best.spec, held_out: Some(self.best.held_out) })
    }

    /// Keeps a change if it leads by this many standard errors, and says whether it did.
    fn consider(
        &mut self,
        description: &str,
        errors: f64,
        change: impl FnOnce(&mut Spec),
    ) -> Result<bool> {
        let mut spec = self.best.spec.clone();
        change(&mut spec);
        if self.folds.is_spent() {
            return Ok(false);
        }
        if self.tunes_l2 {
            // Useless features drive the penalty up to where the walk back would find no slope. The
            // log loss curves less, so the same smoothness takes a smaller penalty.
            let factor = if spec.algorithm == self.best.spec.algorithm {
                1.0
            } else {
                1.0 / (L2_STEP * L2_STEP)
            };
            spec.l2 = spec.l2.map(|l2| factor * l2.min(81.0 * self.folds.mean_weight));
        }
        let candidate = self.folds.tune(spec, self.tunes_l2)?;
        let is_better = candidate.standing.beats(&self.best.standing, errors);
        self.folds.report(description, &candidate, is_better);
        if is_better {
            self.best = candidate;
        }
        Ok(is_better)
    }

    fn try_log_loss(&mut self) -> Result<()> {
        // On text it seldom wins.
        if !has_text(&self.best.spec) {
            let errors = if self.folds.summary.labels.len() == 2 { 0.0 } else { 1.0 };
            self.consider("the log loss", errors, |spec| {
                spec.algorithm = Some(Algorithm::Logistic)
            })?;
        }
        Ok(())
    }

    fn try_ngrams(&mut self) -> Result<()> {
        if has_text(&self.best.spec)
            && self.best.spec.features.ngrams.is_none()
            && self.folds.can_add(self.folds.row_bytes * 4)
        {
            // They nearly always help, so only clear evidence counts against them.
            self.consider("word pairs and runs of characters", -1.0, |spec| {
                spec.features.ngrams = Some(true)
            })?;
        }
        Ok(())
    }

    fn try_bins(&mut self) -> Result<()> {
        let features = &self.best.spec.features;
        let numbers = Input::all(&self.folds.summary.schema, features)
            .iter()
            .filter(|input| input.is_number())
            .count();
        if numbers == 0 || features.bins.is_some() {
            return Ok(());
        }
        let mut misses = 0;
        for (levels, bins) in (1..).zip([4, 16, 64, 256]) {
            if misses == 2
                || 4 * bins > self.folds.rows
                || !self.folds.can_add(2 * levels * numbers)
            {
                break;
            }
            let is_kept = self.consider(&format!("up to {bins} bins a number"), 0.5, |spec| {
                spec.features.bins = Some(bins as u32)
            })?;
            // Coarse bins can miss what finer ones find, but fine ones seldom do.
            misses += if is_kept { 0 } else { levels.min(2 - misses) };
        }
        Ok(())
    }

    fn try_pairs(&mut self) -> Result<()> {
        if !self.best.spec.features.pairs.is_empty() {
            return Ok(());
        }
        let cells = pairs::cells(&self.folds.training(0), self.folds.summary, &self.best.spec)?;
        // Among few rows, small gains may only show when several are added up.
        let mut spare_misses = u32::from(self.folds.rows < 20_000);
        for count in [1, 3, 8, 16, 36] {
            let more = pairs::most_promising(
                &cells,
                &self.best.residuals,
                &self.best.spec.features.pairs,
                count,
            );
            if more.is_empty() || !self.folds.can_add(16 * count) {
                break;
            }
            let names = crate::error::list(more.iter().map(|[a, b]| format!("{a} × {b}")));
            if !self.consider(&format!("pairs: {names}"), 1.0, |spec| {
                spec.features.pairs.extend(more)
            })? {
                let Some(left) = spare_misses.checked_sub(1) else { break };
                spare_misses = left;
            }
        }
        Ok(())
    }
}
