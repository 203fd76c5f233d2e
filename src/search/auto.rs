//! Chooses features, loss and penalty by validation.
//!
//! The search is greedy. From plain features it tries n-grams, ever finer bins, ever more pairs and
//! the other loss, keeps each that helps, and tunes the penalty afresh for each. What the spec has
//! fixed is left alone.

use super::folds::{Candidate, Folds, PENALTY_STEP};
use super::held_out::HeldOut;
use super::prepared::Recipe;
use super::proposal::Proposal;
use super::split::Groups;
use super::{Spec, Workspace, pairs};
use crate::data::{Role, Samples};
use crate::error::{Result, list, list_quoted};
use crate::features::Level;
use crate::train::{Algorithm, Loss, Trial};

/// With fewer distinct rows, validation is noise.
const LEAST_ROWS_TO_VALIDATE: usize = 20;

/// How many number columns are tried as categories.
const MOST_CODES: usize = 4;

/// A spec that leaves nothing to search for, and its scores on held-out rows if it was searched for.
pub struct Choice {
    pub spec: Spec,
    pub(super) held_out: Option<HeldOut>,
}

/// `open` is called only if there is something to search for.
pub fn choose<S: Samples>(
    open: impl FnOnce() -> Result<S>,
    asked: &Spec,
    workspace: Workspace,
) -> Result<Choice> {
    let Workspace { summary, observer, .. } = workspace;
    let is_auto = matches!(asked.algorithm(), Algorithm::Auto(_));
    let searches_features = !asked.keeps_features()
        && asked.features.level.map_or(is_auto, |level| level == Level::Auto);
    if !is_auto && !searches_features {
        return Ok(Choice { spec: asked.clone(), held_out: None });
    }
    let samples = &open()?;
    let mut recipe = Recipe::of(asked, summary)?;
    if searches_features {
        recipe.features.level = Some(Level::Standard);
        recipe.features.robust.get_or_insert(true);
        recipe.features.find_dates(samples, &summary.schema)?;
        let ignored =
            recipe.features.ignore_identifiers(samples, &summary.schema, recipe.head.task())?;
        if !ignored.is_empty() {
            observer.note(format!("left out as identifiers: {}", list_quoted(ignored)));
        }
    }
    recipe.features = recipe.features.with_roles(samples, &summary.schema)?;
    let mut proposal = Proposal::first(asked, &recipe.head, recipe.features.clone());
    let mut held_out = None;

    let seed = asked.schedule.seed();
    let groups = Groups::of(samples, &recipe.head, &recipe.features.ignored, seed)?;
    if groups.count < LEAST_ROWS_TO_VALIDATE {
        observer.note(format!(
            "{} distinct rows are too few to validate on, so the settings are defaults",
            groups.count
        ));
        if proposal.tunes_l2() {
            proposal.l2 = penalty_for_few_rows(&recipe, workspace);
        }
        if searches_features && proposal.features.has_text() {
            proposal.features.ngrams.get_or_insert(true);
        } else if searches_features && proposal.features.pairs.is_empty() {
            proposal.features.pairs =
                pairs::for_truth_table(samples, &proposal, &recipe, seed, workspace)?;
        }
    } else {
        let searches_loss = is_auto && proposal.loss == Loss::SquaredHinge;
        let folds = Folds::new(samples, &groups, asked, &recipe, workspace)?;
        let best = Search::begin(&folds, proposal)?.run(searches_features, searches_loss)?;
        proposal = best.proposal;
        held_out = Some(best.held_out);
    }

    let mut spec = Spec { features: proposal.features.clone(), ..asked.clone() };
    if !asked.algorithm().is_solver() {
        return Ok(Choice { spec, held_out: None });
    }
    spec.algorithm = Some(proposal.algorithm());
    spec.validation.fraction = None;
    Ok(Choice { spec, held_out })
}

/// A light one, so that the rows are fitted.
fn penalty_for_few_rows(recipe: &Recipe, Workspace { summary, .. }: Workspace) -> f64 {
    let inputs = recipe.features.inputs(&summary.schema).len() as f64;
    let rows = summary.rows as f64;
    if inputs > 3.0 && 3.0 * inputs > rows {
        // With about as many inputs as rows, fitting them would fit their noise.
        inputs * inputs / rows.max(inputs)
    } else if recipe.head.is_number() {
        1e-3
    } else {
        0.1
    }
}

struct Search<'a> {
    folds: &'a Folds<'a>,
    best: Candidate,
}

impl<'a> Search<'a> {
    fn begin(folds: &'a Folds<'a>, mut proposal: Proposal) -> Result<Self> {
        if proposal.tunes_l2() {
            let per_row =
                if proposal.features.has_text() { 1.0 } else { PENALTY_STEP * PENALTY_STEP };
            proposal.l2 = folds.mean_weight * per_row;
        }
        let search = Self { folds, best: folds.tune(proposal)? };
        search.report("plain features", &search.best, true);
        Ok(search)
    }

    fn run(mut self, searches_features: bool, searches_loss: bool) -> Result<Candidate> {
        if searches_features {
            self.try_holding_targets()?;
        }
        // The log loss is slower. For two classes it can wait until the features are chosen; with
        // more it can matter a lot, and is cheapest to try now.
        let is_binary = self.folds.recipe.head.is_binary();
        if searches_loss && !is_binary {
            self.try_log_loss(1.0)?;
        }
        if searches_features {
            self.try_ngrams()?;
            let given = self.best.proposal.features.clone();
            self.try_bins()?;
            self.try_codes()?;
            self.try_pairs()?;
            // Bins may only have been standing in for a pair.
            let chosen = &self.best.proposal.features;
            if chosen.bins != given.bins && chosen.pairs != given.pairs {
                self.consider("no bins", 0.0, |proposal| proposal.features.bins = None)?;
            }
        }
        if searches_loss && is_binary {
            self.try_log_loss(0.0)?;
        }
        Ok(self.best)
    }

    fn report(&self, change: &str, Candidate { proposal, score, .. }: &Candidate, kept: bool) {
        let algorithm = proposal.algorithm().name().as_str();
        let description = format!("{change} ({algorithm}, l2 {:.3e})", proposal.l2);
        let trial = Trial { description, metric: score.metric, value: score.value, kept };
        self.folds.workspace.observer.tried(trial);
    }

    /// Keeps a change if it leads by this many standard errors, and says whether it did.
    fn consider(
        &mut self,
        description: &str,
        standard_errors: f64,
        change: impl FnOnce(&mut Proposal),
    ) -> Result<bool> {
        if self.folds.is_out_of_work() {
            return Ok(false);
        }
        let mut proposal = self.best.proposal.clone();
        change(&mut proposal);
        if proposal.tunes_l2() {
            // Useless features drive the penalty up to where the walk back would find no slope.
            proposal.l2 = proposal.l2.min(81.0 * self.folds.mean_weight);
            // The log loss curves less, so the same smoothness takes a smaller penalty.
            if proposal.loss != self.best.proposal.loss {
                proposal.l2 *= 1.0 / (PENALTY_STEP * PENALTY_STEP);
            }
        }
        let candidate = self.folds.tune(proposal)?;
        let is_better = candidate.score.beats(&self.best.score, standard_errors);
        self.report(description, &candidate, is_better);
        if is_better {
            self.best = candidate;
        }
        Ok(is_better)
    }

    /// Targets that lie far out are mistakes, unless the inputs foretell them.
    fn try_holding_targets(&mut self) -> Result<()> {
        let Candidate { proposal, held_out, .. } = &self.best;
        if proposal.features.hold_targets.is_some() || held_out.sound_targets().is_none() {
            return Ok(());
        }
        let mut proposal = proposal.clone();
        proposal.features.hold_targets = Some(true);
        proposal.l2 = if proposal.tunes_l2() { self.folds.mean_weight } else { proposal.l2 };
        let candidate = self.folds.tune(proposal)?;
        let rmse = |of: &Candidate| of.held_out.metrics(None, 0.0).rmse.unwrap_or_default();
        let are_mistakes = rmse(&self.best) > 0.9 * rmse(&candidate);
        self.report("wild targets held in range", &candidate, are_mistakes);
        if are_mistakes {
            self.best = candidate;
        }
        Ok(())
    }

    fn try_log_loss(&mut self, standard_errors: f64) -> Result<()> {
        // On text it seldom wins.
        if !self.best.proposal.features.has_text() {
            self.consider("the log loss", standard_errors, |proposal| proposal.loss = Loss::Log)?;
        }
        Ok(())
    }

    fn try_ngrams(&mut self) -> Result<()> {
        let features = &self.best.proposal.features;
        if features.has_text()
            && features.ngrams.is_none()
            && self.folds.can_add(self.folds.row_bytes * 4)
        {
            // They nearly always help, so only clear evidence counts against them.
            self.consider("word pairs and runs of characters", -1.0, |proposal| {
                proposal.features.ngrams = Some(true);
            })?;
        }
        Ok(())
    }

    fn try_bins(&mut self) -> Result<()> {
        let features = &self.best.proposal.features;
        let inputs = features.inputs(&self.folds.workspace.summary.schema);
        let numbers = inputs.iter().filter(|input| input.is_number()).count();
        if numbers == 0 || features.bins.is_some() {
            return Ok(());
        }
        for (grids, bins) in (1..).zip([4, 16, 64, 256]) {
            if 4 * bins as usize > self.folds.rows || !self.folds.can_add(2 * grids * numbers) {
                break;
            }
            let description = format!("up to {bins} bins a number");
            let is_kept =
                self.consider(&description, 0.5, |proposal| proposal.features.bins = Some(bins))?;
            // Coarse bins can miss what finer ones find, but fine ones seldom do.
            if !is_kept && grids > 1 {
                break;
            }
        }
        Ok(())
    }

    /// It comes after the bins, so that a bend in an amount is not taken for a code.
    fn try_codes(&mut self) -> Result<()> {
        let (features, schema) =
            (&self.best.proposal.features, &self.folds.workspace.summary.schema);
        // The finest bins can mimic categories, and are seldom needed for anything else.
        let standard_errors = if features.bins == Some(256) { -1.0 } else { 3.0 };
        for column in features
            .possible_codes(&self.folds.first_training_rows(), schema)?
            .into_iter()
            .take(MOST_CODES)
        {
            self.consider(&format!("{column} as a category"), standard_errors, |proposal| {
                proposal.features.roles.insert(column.into(), Role::Category);
            })?;
        }
        Ok(())
    }

    fn try_pairs(&mut self) -> Result<()> {
        let features = &self.best.proposal.features;
        if !features.pairs.is_empty() {
            return Ok(());
        }
        let schema = &self.folds.workspace.summary.schema;
        let cells = pairs::cells(&self.folds.first_training_rows(), schema, features)?;
        // Among few rows, small gains may only show when several are added up.
        let mut may_miss = self.folds.rows < 20_000;
        for count in [1, 3, 8, 16, 36] {
            let taken = &self.best.proposal.features.pairs;
            let more = pairs::most_promising(&cells, &self.best.residuals, taken, count);
            if more.is_empty() || !self.folds.can_add(16 * count) {
                break;
            }
            let description =
                format!("pairs: {}", list(more.iter().map(|[a, b]| format!("{a} × {b}"))));
            if !self.consider(&description, 1.0, |proposal| proposal.features.pairs.extend(more))? {
                if !may_miss {
                    break;
                }
                may_miss = false;
            }
        }
        Ok(())
    }
}
