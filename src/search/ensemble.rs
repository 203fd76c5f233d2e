//! Runs a few boosters side by side, each without some of the folds, and takes their mean.
//!
//! The rows that each leaves out say when to stop. Every row is still learned from by the others.

use rayon::prelude::*;

use super::workspace::Workspace;
use crate::error::Result;
use crate::features::blocks::{Conditions, Tree};
use crate::model::Head;
use crate::train::{Booster, BoostingProblem, FOLDS, Loss, Observer, Random};

/// The boosters are validated together, after this many rounds.
const ROUNDS_BETWEEN_CHECKS: u32 = 8;
/// It stops once this many rounds, and a third as many again as there were, gain less than this share.
const PATIENCE: u32 = 24;
const LEAST_GAIN: f64 = 5e-4;
/// More held-out rows than this would add little to one booster's figure.
const MOST_HELD_OUT: usize = 1 << 15;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub boosters: usize,
    /// How many folds each leaves out.
    pub folds_each: usize,
    pub rounds: u32,
    /// Whether it stops when validation does not improve, and keeps the best round.
    pub stops_early: bool,
}

pub struct Ensemble {
    pub conditions: Conditions,
    /// What each leaf adds to each plane, in the boosters' units.
    pub values: Vec<f32>,
    pub rounds: u32,
    /// The rows that were held out, each with the scores of the booster that did not see it.
    pub held_out: Vec<usize>,
    pub held_out_scores: Vec<f32>,
}

struct Member<'a> {
    booster: Booster<'a>,
    held_out: Vec<usize>,
}

/// The held-out rows' loss and scores after some round.
struct Check {
    rounds: u32,
    loss: f64,
    scores: Vec<Vec<f32>>,
}

impl Schedule {
    /// Unless `rounds` are given, the trees will have at most `room` leaves.
    pub fn new(problem: &BoostingProblem, rounds: Option<u32>, room: usize) -> Self {
        let BoostingProblem { table, head, settings, .. } = problem;
        // Few rows need more boosters, both to validate on and to even out.
        let (boosters, folds_each, usual_rounds) =
            match table.weights.iter().filter(|&&weight| weight > 0.0).count() {
                ..2000 => (6, 2, 128),
                2000..6000 => (4, 2, 176),
                6000..100_000 => (2, 1, 280),
                _ => (2, 1, 500),
            };
        // A tree of many classes or of few columns does less of the work.
        let factor =
            (head.planes() as f64).sqrt() * if settings.interactions <= 2 { 8.0 } else { 1.0 };
        let most = ((factor * f64::from(usual_rounds)) as usize)
            .min(room / (boosters * settings.most_leaves));
        Self {
            boosters,
            folds_each,
            rounds: rounds.unwrap_or(most as u32),
            stops_early: rounds.is_none(),
        }
    }
}

/// `start` gives a row's score on a plane before any tree. `None` if no tree helps.
pub fn grow(
    problem: &BoostingProblem,
    schedule: Schedule,
    start: impl Fn(usize, usize) -> f32 + Sync,
    seed: u64,
    Workspace { budget, observer, .. }: Workspace,
) -> Result<Option<Ensemble>> {
    let (table, planes) = (problem.table, problem.head.planes());
    let mut memory = budget.reserve(schedule.boosters * Booster::bytes(problem))?;
    let join = |nth: usize| {
        let folds = (nth * schedule.folds_each..).take(schedule.folds_each);
        let unseen_folds: u32 = folds.map(|fold| 1 << (fold % FOLDS)).sum();
        let is_held_out =
            |&row: &usize| unseen_folds >> table.folds[row] & 1 == 1 && table.weights[row] > 0.0;
        let rows = (0..table.folds.len()).filter(is_held_out);
        let held_out = rows.clone().step_by(rows.count().div_ceil(MOST_HELD_OUT).max(1)).collect();
        let random = Random::new(seed, u64::MAX - 1 - nth as u64);
        Ok(Member {
            booster: Booster::new(problem, unseen_folds, &start, random, observer)?,
            held_out,
        })
    };
    let mut members: Vec<_> =
        (0..schedule.boosters).into_par_iter().map(join).collect::<Result<_>>()?;

    observer.begin_pass(None);
    let mut best = advance(&mut members, problem, 0, observer)?;
    let (mut rounds, mut last_gain) = (0, (0, best.loss));
    while rounds < schedule.rounds {
        let more = ROUNDS_BETWEEN_CHECKS.min(schedule.rounds - rounds);
        // A tree is kept by its booster, by the encoder and, twice over, as weights.
        let tree_bytes = problem.settings.most_leaves * (16 + 12 * planes);
        budget.grow_by(&mut memory, schedule.boosters * more as usize * tree_bytes)?;
        rounds += more;
        let check = advance(&mut members, problem, rounds, observer)?;
        observer.advance(table.folds.len() * more as usize / schedule.rounds as usize)?;
        if check.loss < last_gain.1 * (1.0 - LEAST_GAIN) {
            last_gain = (rounds, check.loss);
        }
        if check.loss < best.loss || !schedule.stops_early {
            best = check;
        }
        if schedule.stops_early && rounds - last_gain.0 >= PATIENCE.max(last_gain.0 / 3) {
            break;
        }
    }

    // The boosters' mean overfits later than any one of them does.
    let rounds = rounds.min(best.rounds + best.rounds / 3);
    let trees = || {
        members.iter().flat_map(|member| member.booster.trees[..rounds as usize].iter().flatten())
    };
    if trees().next().is_none() {
        return Ok(None);
    }
    let attributes = table.served_attributes(problem.monotone.is_empty());
    Ok(Some(Ensemble {
        conditions: Conditions::new(&attributes, trees().map(|grown| Tree(&grown.splits))),
        values: trees()
            .flat_map(|grown| &grown.values)
            .map(|value| value / members.len() as f32)
            .collect(),
        rounds,
        held_out: members.iter().flat_map(|member| &member.held_out).copied().collect(),
        held_out_scores: best.scores.concat(),
    }))
}

/// Brings every booster up to some round.
fn advance(
    members: &mut [Member],
    problem: &BoostingProblem,
    rounds: u32,
    observer: &dyn Observer,
) -> Result<Check> {
    let planes = problem.head.planes();
    let advance = |Member { booster, held_out }: &mut Member| {
        while booster.trees.len() < rounds as usize {
            booster.add_tree(observer)?;
        }
        let mut scores = Vec::with_capacity(held_out.len() * planes);
        for &row in &*held_out {
            scores.extend((0..planes).map(|plane| booster.score(row, plane)));
        }
        Ok((total_loss(problem, held_out, &scores), scores))
    };
    let (losses, scores): (Vec<_>, _) =
        members.par_iter_mut().map(advance).collect::<Result<_>>()?;
    Ok(Check { rounds, loss: losses.iter().sum(), scores })
}

/// The squared error, or the log loss of probabilities that have had the class weights taken out.
fn total_loss(problem: &BoostingProblem, rows: &[usize], scores: &[f32]) -> f64 {
    let BoostingProblem { table, head, scale, class_weights, .. } = problem;
    let calibration = class_weights.calibration(1.0);
    let (mut total, mut wide, mut logs) = (0.0, Vec::new(), Vec::new());
    for (&row, scores) in rows.iter().zip(scores.chunks(head.planes())) {
        let target = table.targets[row];
        wide.clear();
        wide.extend(scores.iter().map(|&score| scale.widen(score)));
        let loss = if let Head::Number(link) = head {
            Loss::Squared.at(link.number(wide[0]), target.number()).value
        } else {
            calibration.log_probabilities(&wide, &mut logs);
            -logs[target.class()]
        };
        total += f64::from(table.weights[row]) / class_weights.of(target) * loss;
    }
    total
}
