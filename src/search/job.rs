//! From prepared samples and a spec to a version.

use serde::{Deserialize, Serialize};

use super::conditions::{self, Lines};
use super::early_stopping::BestEpoch;
use super::held_out::HeldOut;
use super::proposal::TOLERANCE;
use super::{Choice, Prepared, Spec, Workspace};
use crate::data::{Limits, Role, Samples, Subset};
use crate::error::{Invalid, Result, list_quoted, refuse};
use crate::features::blocks::Block;
use crate::features::{FeatureSpec, Level};
use crate::metrics::{Evaluation, Metrics, Reading};
use crate::model::{Assessor, Calibration, Head, Link, Planes, Predictor};
use crate::train::{
    Algorithm, ClassWeights, Convergence, Dataset, EarlyStopping, Fitted, Goal, Loss, Monotone,
    Objective, Observer, Outcome, Plan, Positive, Problem, Random, Setup, StopReason, Support,
    drive,
};

/// How many of the training rows give a version its training metrics.
const MEASURED_ROWS: usize = 10_000;

pub struct Trained {
    pub fitted: Fitted,
    /// The spec with the defaults that were used filled in.
    pub spec: Spec,
    pub report: Report,
    pub training_metrics: Metrics,
    pub validation_metrics: Option<Metrics>,
}

/// How training ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub stop_reason: StopReason,
    pub epochs: u32,
    pub message: String,
    pub convergence: Option<Convergence>,
}

/// `earlier` is the version that the spec starts from. `open` is called only to find conditions.
pub fn train<S: Samples>(
    open: impl FnOnce() -> Result<S>,
    prepared: &Prepared,
    Choice { mut spec, mut held_out, tries_conditions }: Choice,
    earlier: Option<&Predictor>,
    workspace: Workspace,
) -> Result<Trained> {
    let Workspace { budget, observer, .. } = workspace;
    let Prepared { encoder, data, .. } = prepared;
    note_doubts(prepared, observer);
    let mut algorithm = spec.algorithm();
    let (is_softmax, is_guarded) = (algorithm.is_softmax(), spec.features.is_robust());
    let head = data.head_for(is_softmax, None, is_guarded);
    let start_link = earlier.map_or(Link::Identity, |earlier| earlier.head.link());
    // A solver counts its own copies. Another trainer has its planes, their mean or their squared
    // gradients, and the result twice over while its threads' parts are joined.
    let mut copies = if algorithm.is_solver() { 0 } else { 4 };
    copies += usize::from(spec.start.is_some()) + usize::from(prepared.held_out.is_some());
    let score_bytes = prepared.held_out.as_ref().map_or(0, HeldOut::bytes_for);
    let _working = budget.reserve(copies * data.weight_bytes() + score_bytes)?;
    let start = match &spec.start {
        Some(start) => Some(start.planes(encoder, &head, earlier, spec.schedule.seed())?),
        None => None,
    };
    let began_at_zero = start.as_ref().is_none_or(Planes::is_zero);
    let has_raw_features = spec.features.level == Some(Level::Raw);
    let plan = algorithm.plan(Setup {
        data,
        has_raw_features,
        is_softmax: head.is_softmax(),
        start,
        start_link,
        schedule: &mut spec.schedule,
        budget,
        observer,
    })?;
    let Plan { goal, loss, l2, gain, .. } = plan;
    let head = data.head_for(is_softmax, loss, is_guarded);
    if earlier.is_some() && head.link().is_log() != start_link.is_log() {
        let problem = "has a log link where this job has none, or the reverse; train with sgd and that version's loss";
        refuse!(Invalid::field("initial_version", problem));
    }
    let mut best_epoch =
        prepared.held_out.as_ref().map(|rows| BestEpoch::new(rows, head.clone(), &spec));
    let early_stopping = best_epoch.as_mut().map(|best| best as &mut dyn EarlyStopping);
    let outcome = drive(plan, &spec.schedule, data, early_stopping, observer)?;

    let mut report = Report {
        stop_reason: outcome.stop_reason,
        epochs: outcome.epochs,
        message: describe(&outcome, goal, has_raw_features),
        convergence: None,
    };
    let has_separated_two = outcome.stop_reason == StopReason::Converged && head.is_binary();
    if has_separated_two && matches!(algorithm, Algorithm::Perceptron(_)) {
        report.convergence = Some(Convergence::of(&outcome, data, began_at_zero)?);
    }
    algorithm.set_average(outcome.is_averaged);
    spec.algorithm = Some(algorithm);
    let mut predictor = Predictor { gain, ..Predictor::new(encoder.clone(), head, outcome.planes) };
    if let Some(rows) = &prepared.held_out {
        held_out = Some(HeldOut::score(rows, &predictor.head, &predictor.planes, gain, observer)?);
    }
    let mut boosted_samples = None;
    if let Some(loss) = loss
        && algorithm.is_solver()
        && (tries_conditions || spec.features.conditions > Some(0))
    {
        let samples = open()?;
        let problem =
            Problem { loss, is_softmax: predictor.head.is_softmax(), l2, tolerance: TOLERANCE };
        let lines = Lines {
            samples: &samples,
            data,
            problem,
            predictor: &predictor,
            held_out: &mut held_out,
        };
        if let Some(boosted) = conditions::boost(lines, &spec, workspace)? {
            (predictor.encoder, predictor.planes) = (boosted.encoder, boosted.planes);
            spec.features.conditions = Some(boosted.rounds);
            held_out = Some(boosted.held_out);
            boosted_samples = Some(samples);
        }
    }
    if spec.classes.probability_slope.is_none() {
        spec.classes.probability_slope =
            held_out.as_ref().and_then(HeldOut::slope).map(Positive::chosen);
    }
    spec.features
        .conditions
        .take_if(|rounds| *rounds > 0 && predictor.encoder.conditions().is_none());
    spec.features =
        FeatureSpec { conditions: spec.features.conditions, ..resolved_features(prepared) };
    spec.schedule.shuffle = Some(spec.schedule.shuffles());
    spec.schedule.seed = Some(spec.schedule.seed());

    predictor.calibration =
        calibration(&predictor.head, loss, &data.class_weights, spec.classes.probability_slope);
    predictor.threshold = predictor.threshold(spec.classes.threshold)?;
    let validation_metrics =
        held_out.map(|rows| rows.metrics(predictor.calibration.as_ref(), predictor.threshold));
    let training_metrics = match boosted_samples {
        Some(samples) => measure_samples(&predictor, &samples, &budget.limits)?,
        None => measure(&predictor, data, observer)?,
    };
    let mut objective = Objective::adopt(&mut predictor, loss, data.class_weights.clone());
    objective.monotone = Monotone::of(&predictor.encoder, &spec.features);
    let penalty = loss.map_or(0.0, |loss| l2 / loss.usual_curvature());
    let support = Support::measure(data, &predictor.encoder, objective.loss, penalty.max(1.0))?;
    let fitted = Fitted { predictor, objective, support };
    Ok(Trained { fitted, spec, report, training_metrics, validation_metrics })
}

fn note_doubts(prepared: &Prepared, observer: &dyn Observer) {
    if let Some(range) = &prepared.sound_targets {
        let (low, high) = (range.start(), range.end());
        observer.note(format!("some targets lie far from all the others, so training holds them within {low} to {high}; set hold_targets to false if they are real"));
    }
    let rows = prepared.data.rows;
    let blocks = prepared.encoder.blocks().map(|placed| placed.block);
    let seldom_repeats =
        |block: &&Block| matches!(block, Block::Categories(_)) && 3 * block.len() >= 2 * rows;
    let identifiers: Vec<_> = blocks.filter(seldom_repeats).map(Block::column).collect();
    if rows >= 20 && !identifiers.is_empty() {
        let names = list_quoted(identifiers);
        observer.note(format!("nearly every row has its own value of {names}, which can only be memorised; consider leaving it out"));
    }
}

fn calibration(
    head: &Head,
    loss: Option<Loss>,
    class_weights: &ClassWeights,
    slope: Option<Positive>,
) -> Option<Calibration> {
    match head {
        _ if let Some(slope) = slope => Some(class_weights.calibration(slope.get())),
        _ if loss != Some(Loss::Log) => None,
        // Class weights shift each plane's log odds by an amount that is not known.
        Head::OneVsRest(_) => class_weights.are_equal().then_some(Calibration::LogOdds),
        _ => Some(class_weights.calibration(1.0)),
    }
}

fn resolved_features(prepared: &Prepared) -> FeatureSpec {
    let given = prepared.recipe.features.clone();
    let roles = prepared.encoder.roles();
    let has_text = roles.values().any(|&role| role == Role::Text);
    FeatureSpec {
        level: given.level.or(Some(Level::Standard)),
        tokenizer: has_text.then(|| given.tokenizer.unwrap_or_default()),
        roles,
        day_first: prepared.encoder.blocks().find_map(|placed| match placed.block {
            Block::Dates(dates) => dates.day_first,
            _ => None,
        }),
        ..given
    }
}

/// One row from each of up to `most` even stretches.
fn spread_over(rows: usize, most: usize) -> impl Iterator<Item = usize> {
    let (count, mut random) = (rows.min(most), Random::new(0, 0));
    (0..count).map(move |nth| (nth * rows + random.below(rows - count + 1)) / count)
}

/// For features that the dataset lacks.
fn measure_samples(predictor: &Predictor, all: &dyn Samples, limits: &Limits) -> Result<Metrics> {
    let mut rows: Vec<_> = spread_over(all.rows(), MEASURED_ROWS).collect();
    rows.dedup();
    let (subset, mut evaluation) = (Subset { all, rows }, Evaluation::new(&predictor.head));
    subset.scan(0..subset.rows(), &mut |batch| {
        evaluation.add_batch(predictor, batch, None, limits)
    })?;
    Ok(evaluation.metrics())
}

fn measure(predictor: &Predictor, data: &Dataset, observer: &dyn Observer) -> Result<Metrics> {
    let positions = spread_over(data.rows, MEASURED_ROWS);
    let mut evaluation = Evaluation::new(&predictor.head);
    let mut assessor = Assessor::default();
    let mut seen = 0;
    data.pick(positions, |example| {
        let scored = assessor.assess(predictor, example.row);
        let reading = Reading::new(&predictor.head, scored, predictor.threshold, example.target);
        evaluation.add(reading, data.own_weight(example));
        seen += 1;
        if seen % 64 == 0 { observer.advance(0) } else { Ok(()) }
    })?;
    Ok(evaluation.metrics())
}

fn describe(outcome: &Outcome, goal: Goal, has_raw_features: bool) -> String {
    let epochs = match outcome.epochs {
        1 => "1 epoch".into(),
        epochs => format!("{epochs} epochs"),
    };
    let ending = match outcome.stop_reason {
        StopReason::Converged => return format!("converged after {epochs}"),
        StopReason::Validation => {
            return format!(
                "stopped after {epochs}, and kept the one that did best on the held-out rows"
            );
        }
        StopReason::Plateau => format!("stopped improving after {epochs}"),
        StopReason::MaxEpochs | StopReason::Diverged => format!("reached the cap of {epochs}"),
    };
    if goal == Goal::NoMistakes {
        let kept = if outcome.is_averaged { "averaged" } else { "last" };
        format!("did not converge: {ending} and found no separating plane; kept the {kept} weights")
    } else if has_raw_features {
        format!("{ending}; standard features converge far sooner")
    } else {
        ending
    }
}
