//! From plain features, tries n-grams, the length of each wide vector, curves, the other losses and
//! codes, and keeps each change that helps.

use super::folds::{Candidate, Folds, PENALTY_STEP};
use super::proposal::Proposal;
use super::{Spec, conditions};
use crate::data::{Role, Samples, Truth};
use crate::error::Result;
use crate::features::MOST_POSITIONS;
use crate::train::{Loss, Trial, quantile};

/// How many number columns are tried as categories.
const MOST_CODES: usize = 4;
/// A curve has this many straight pieces. Conditions add any finer detail.
const CURVE_BINS: u32 = 4;
/// An algorithm that learns the conditions' weights itself gets this many trees.
const TREES_AS_FEATURES: u32 = 48;
/// A vector's length is tried at this many times more, and at so many times less.
const LENGTH_STEP: f64 = 2.0;

pub struct Search<'a> {
    folds: &'a Folds<'a>,
    pub best: Candidate,
}

impl<'a> Search<'a> {
    pub fn begin(folds: &'a Folds<'a>, mut proposal: Proposal) -> Result<Self> {
        if proposal.tunes_l2() {
            let has_short_rows =
                proposal.features.has_text() || !proposal.features.vector_lengths.is_empty();
            let per_row = if has_short_rows || proposal.loss == Loss::Log {
                1.0
            } else {
                PENALTY_STEP * PENALTY_STEP
            };
            proposal.l2 = folds.mean_weight * per_row;
        }
        let search = Self { folds, best: folds.tune(proposal, true)? };
        search.report("plain features", &search.best, true);
        Ok(search)
    }

    pub fn run(
        &mut self,
        all: &dyn Samples,
        asked: &Spec,
        searches_features: bool,
        searches_loss: bool,
    ) -> Result<()> {
        let head = &self.folds.recipe.head;
        // The log loss is slower. For two classes it can wait until the features are chosen; with
        // more it can matter a lot, and is cheapest to try now.
        if searches_loss && head.planes() > 1 {
            self.try_log_loss(1.0)?;
        }
        if searches_features {
            self.try_holding_targets()?;
            self.try_ngrams()?;
            self.try_vector_lengths(asked)?;
            // With many classes they are slow to fit, and trees then do better from straight lines.
            if head.planes() == 1
                || !asked.algorithm().is_solver()
                || asked.features.conditions == Some(0)
                || !conditions::are_affordable(all.rows(), head)
            {
                self.try_curves()?;
            }
        }
        if searches_loss && head.is_number() {
            self.try_log_link(all)?;
            self.try_huber()?;
        }
        if searches_features {
            self.try_codes()?;
        }
        if searches_features
            && !asked.algorithm().is_solver()
            && asked.features.conditions.is_none()
        {
            self.consider("conditions", 1.0, |proposal| {
                proposal.features.conditions = Some(TREES_AS_FEATURES)
            })?;
        }
        if searches_loss && head.is_binary() {
            self.try_log_loss(0.0)?;
        }
        Ok(())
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
        if proposal.tunes_l2() && !proposal.loss.has_log_link() {
            // Useless features drive the penalty up to where the walk back would find no slope.
            proposal.l2 = proposal.l2.min(81.0 * self.folds.mean_weight);
            // The log loss curves less, so the same smoothness takes a smaller penalty.
            if proposal.loss == Loss::Log && self.best.proposal.loss != Loss::Log {
                proposal.l2 *= 1.0 / (PENALTY_STEP * PENALTY_STEP);
            }
        }
        // Each loss of regression takes about the same penalty.
        let walks = proposal.loss == self.best.proposal.loss || proposal.loss == Loss::Log;
        let candidate = self.folds.tune(proposal, walks)?;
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
        let candidate = self.folds.tune(proposal, true)?;
        let rmse = |of: &Candidate| of.held_out.metrics(None, 0.0).rmse.unwrap_or_default();
        let are_mistakes = rmse(&self.best) > 0.9 * rmse(&candidate);
        self.report("wild targets held in range", &candidate, are_mistakes);
        if are_mistakes {
            self.best = candidate;
        }
        Ok(())
    }

    fn try_log_loss(&mut self, standard_errors: f64) -> Result<()> {
        // On text and embeddings it seldom wins.
        let features = &self.best.proposal.features;
        if !features.has_text() && features.vector_lengths.is_empty() {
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

    /// Effects that multiply leave the larger targets with the larger errors.
    fn try_log_link(&mut self, all: &dyn Samples) -> Result<()> {
        let targets: Vec<_> = self.best.held_out.errors().map(|(target, _)| target).collect();
        let [low, middle, high] = [0.05, 0.5, 0.95].map(|share| quantile(&targets, share));
        let is_skewed = high - middle > 1.3 * (middle - low);
        if low < 0.0 || !is_skewed {
            return Ok(());
        }
        let lowest = lowest_target(all)?;
        let other = if lowest > 0.0 {
            ("the Gamma loss", Loss::Gamma)
        } else {
            ("the Tweedie loss", Loss::Tweedie(1.0))
        };
        if lowest >= 0.0 {
            for (name, loss) in [("the Poisson loss", Loss::Poisson(1.0)), other] {
                self.consider(name, 0.0, |proposal| proposal.loss = loss)?;
            }
        }
        Ok(())
    }

    fn try_huber(&mut self) -> Result<()> {
        let errors: Vec<_> = self.best.held_out.errors().map(|(_, error)| error).collect();
        // Of normal errors, the worst hundredth begins at under 4 times the median.
        let (usual, worst) = (quantile(&errors, 0.5), quantile(&errors, 0.99));
        if self.best.proposal.loss == Loss::Squared && usual > 0.0 && worst > 7.0 * usual {
            self.consider("the Huber loss", 1.0, |proposal| {
                proposal.loss = Loss::Huber(3.0 * usual)
            })?;
        }
        Ok(())
    }

    fn try_vector_lengths(&mut self, asked: &Spec) -> Result<()> {
        let (features, schema) =
            (self.best.proposal.features.clone(), &self.folds.workspace.summary.schema);
        let has_others = schema.len() - features.ignored.len() > 1;
        for name in features
            .vector_lengths
            .keys()
            .filter(|&name| !asked.features.vector_lengths.contains_key(name))
        {
            let mut length = 1.0;
            for factor in [LENGTH_STEP, 1.0 / LENGTH_STEP] {
                while has_others && (0.1..10.0).contains(&length) && (factor > 1.0 || length <= 1.0)
                {
                    let description = format!("{name} at a length of {}", factor * length);
                    let change = |proposal: &mut Proposal| {
                        _ = proposal.features.vector_lengths.insert(name.clone(), factor * length)
                    };
                    if !self.consider(&description, 0.5, change)? {
                        break;
                    }
                    length *= factor;
                }
            }
            if self.folds.has_unlike_positions(name)? {
                self.consider(&format!("each position of {name} standardised"), 0.0, |proposal| {
                    proposal.features.vector_lengths.remove(name);
                    proposal.l2 = if proposal.tunes_l2() { f64::MAX } else { proposal.l2 };
                })?;
            }
        }
        Ok(())
    }

    fn try_curves(&mut self) -> Result<()> {
        let features = &self.best.proposal.features;
        let inputs = features.inputs(&self.folds.workspace.summary.schema);
        let numbers = inputs.iter().filter(|input| input.is_number()).count();
        let has_wide_vector = inputs.iter().any(|input| input.position == MOST_POSITIONS);
        if numbers > 0
            && !has_wide_vector
            && features.bins.is_none()
            && self.folds.can_add(2 * numbers)
        {
            self.consider("a curve for each number", 0.5, |proposal| {
                proposal.features.bins = Some(CURVE_BINS)
            })?;
        }
        Ok(())
    }

    /// It comes after the curves, so that a bend in an amount is not taken for a code.
    fn try_codes(&mut self) -> Result<()> {
        let (features, schema) =
            (&self.best.proposal.features, &self.folds.workspace.summary.schema);
        for column in features
            .possible_codes(&self.folds.first_training_rows(), schema)?
            .into_iter()
            .take(MOST_CODES)
        {
            self.consider(&format!("{column} as a category"), 3.0, |proposal| {
                proposal.features.roles.insert(column.into(), Role::Category);
            })?;
        }
        Ok(())
    }
}

fn lowest_target(samples: &dyn Samples) -> Result<f64> {
    let mut lowest = f64::MAX;
    samples.scan(0..samples.rows(), &mut |batch| {
        if let Some(Truth::Targets(targets)) = batch.truth() {
            lowest = targets.iter().fold(lowest, f64::min);
        }
        Ok(())
    })?;
    Ok(lowest)
}
