//! Turns a spec into one that leaves nothing to search for but conditions, which come later, on what
//! the chosen lines leave. What the spec has fixed is left alone.

use super::folds::Folds;
use super::held_out::HeldOut;
use super::prepared::Recipe;
use super::proposal::Proposal;
use super::split::Groups;
use super::trials::Search;
use super::{Spec, Workspace, truth_table};
use crate::data::{Kind, Samples, Schema};
use crate::error::{Result, list_quoted};
use crate::features::{FeatureSpec, Level, MOST_POSITIONS};
use crate::train::{Algorithm, Loss, NonNegative};

/// With fewer distinct rows, validation is noise.
const LEAST_ROWS_TO_VALIDATE: usize = 20;
/// Trees mend what a solver leaves.
const TOLERANCE_BEFORE_BOOSTING: f64 = 3e-3;

/// A spec that leaves nothing to search for, and its scores on held-out rows if it was searched for.
pub struct Choice {
    pub spec: Spec,
    pub(super) held_out: Option<HeldOut>,
    /// Whether conditions are still to be tried, which takes all the rows.
    pub(super) tries_conditions: bool,
}

/// `open` is called only if there is something to search for.
pub fn choose<S: Samples>(
    open: impl FnOnce() -> Result<S>,
    asked: &Spec,
    workspace: Workspace,
) -> Result<Choice> {
    let Workspace { summary, observer, .. } = workspace;
    let is_auto = matches!(asked.algorithm(), Algorithm::Auto(_));
    let is_solver = asked.algorithm().is_solver();
    let searches_features = !asked.keeps_features()
        && asked.features.level.map_or(is_auto, |level| level == Level::Auto);
    if !is_auto && !searches_features {
        let mut spec = asked.clone();
        // A solver's conditions come with their own validation.
        spec.validation.fraction.take_if(|_| is_solver && asked.features.conditions > Some(0));
        return Ok(Choice { spec, held_out: None, tries_conditions: false });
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
        for name in wide_vectors(&recipe.features, &summary.schema) {
            recipe.features.vector_lengths.entry(name).or_insert(1.0);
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
                truth_table::pairs(samples, &proposal, &recipe, seed, workspace)?;
        }
    } else {
        let mut searches_loss =
            is_auto && proposal.fixed.solver.loss.is_none() && proposal.loss != Loss::Log;
        let boosts_table = searches_features
            && is_solver
            && asked.features.conditions != Some(0)
            && is_table(&recipe.features, &summary.schema);
        // Boosting goes on from the log loss, and on a table that is quick enough.
        if searches_loss && boosts_table && !recipe.head.is_number() {
            (proposal.loss, searches_loss) = (Loss::Log, false);
        }
        let folds = Folds::new(samples, &groups, asked, boosts_table, &recipe, workspace)?;
        if boosts_table {
            proposal
                .fixed
                .solver
                .tolerance
                .get_or_insert(NonNegative::chosen(TOLERANCE_BEFORE_BOOSTING));
        }
        let mut search = Search::begin(&folds, proposal)?;
        search.run(samples, asked, searches_features, searches_loss)?;
        let best = search.best;
        proposal = best.proposal;
        held_out = Some(best.held_out);
    }

    let mut spec = Spec { features: proposal.features.clone(), ..asked.clone() };
    if !is_solver {
        return Ok(Choice { spec, held_out: None, tries_conditions: false });
    }
    spec.algorithm = Some(proposal.algorithm());
    spec.features.conditions = asked.features.conditions;
    spec.validation.fraction = None;
    let tries_conditions =
        searches_features && held_out.is_some() && spec.features.conditions.is_none();
    Ok(Choice { spec, held_out, tries_conditions })
}

/// The vector columns that are too wide for trees, such as embeddings.
fn wide_vectors(features: &FeatureSpec, schema: &Schema) -> Vec<String> {
    let is_wide = |(name, kind): &(&String, &Kind)| {
        kind.width() > MOST_POSITIONS && !features.ignored.contains(*name)
    };
    schema.iter().filter(is_wide).map(|(name, _)| name.clone()).collect()
}

fn is_table(features: &FeatureSpec, schema: &Schema) -> bool {
    !features.has_text()
        && features.vector_lengths.is_empty()
        && !schema.values().any(|&kind| kind == Kind::Sparse)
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
