//! From prepared samples and a spec to a version.

use serde::{Deserialize, Serialize};

use super::early_stopping::BestEpoch;
use super::held_out::HeldOut;
use super::{Choice, Prepared, Spec, Workspace};
use crate::data::Role;
use crate::error::{Result, list_quoted};
use crate::features::blocks::Block;
use crate::features::{FeatureSpec, Level};
use crate::metrics::{Evaluation, Metrics, Reading};
use crate::model::{Assessor, Calibration, Head, Multiclass, Planes, Predictor};
use crate::train::{
    Algorithm, ClassWeights, Convergence, Dataset, EarlyStopping, Fitted, Goal, Loss, Objective,
    Observer, Outcome, Plan, Positive, Random, Setup, StopReason, Support, drive,
};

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

/// `earlier` is the version that the spec starts from.
pub fn train(
    prepared: &Prepared,
    Choice { mut spec, mut held_out }: Choice,
    earlier: Option<&Predictor>,
    Workspace { budget, observer, .. }: Workspace,
) -> Result<Trained> {
    let Prepared { encoder, data, .. } = prepared;
    note_doubts(prepared, observer);
    let mut algorithm = spec.algorithm();
    let multiclass =
        if algorithm.is_softmax() { Multiclass::Softmax } else { Multiclass::OneVsRest };
    let head = data.head.with(multiclass);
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
        schedule: &mut spec.schedule,
        budget,
        observer,
    })?;
    let Plan { goal, loss, l2, gain, .. } = plan;
    let mut best_epoch = prepared.held_out.as_ref().map(|rows| BestEpoch::new(rows, &spec));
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
    if let Some(rows) = &prepared.held_out {
        held_out = Some(HeldOut::score(rows, &outcome.planes, gain, observer)?);
    }
    if spec.classes.probability_slope.is_none() {
        spec.classes.probability_slope =
            held_out.as_ref().and_then(HeldOut::slope).map(Positive::chosen);
    }
    algorithm.set_average(outcome.is_averaged);
    spec.algorithm = Some(algorithm);
    spec.features = resolved_features(prepared);
    spec.schedule.shuffle = Some(spec.schedule.shuffles());
    spec.schedule.seed = Some(spec.schedule.seed());

    let calibration = calibration(&head, loss, &data.class_weights, spec.classes.probability_slope);
    let mut predictor =
        Predictor { gain, calibration, ..Predictor::new(encoder.clone(), head, outcome.planes) };
    predictor.threshold = predictor.threshold(spec.classes.threshold)?;
    let validation_metrics =
        held_out.map(|rows| rows.metrics(predictor.calibration.as_ref(), predictor.threshold));
    let training_metrics = measure(&predictor, data, observer)?;
    let objective = Objective::adopt(&mut predictor, loss, data.class_weights.clone());
    let penalty = loss.map_or(0.0, |loss| l2 / loss.usual_curvature());
    let support = Support::measure(data, encoder, penalty.max(1.0))?;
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

/// Scores one row from each of up to 10,000 even stretches of the training rows.
fn measure(predictor: &Predictor, data: &Dataset, observer: &dyn Observer) -> Result<Metrics> {
    let count = data.rows.min(10_000);
    let mut random = Random::new(0, 0);
    let positions =
        (0..count).map(|nth| (nth * data.rows + random.below(data.rows - count + 1)) / count);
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
