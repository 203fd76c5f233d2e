//! The scores of rows that were kept out of training, and what they say about a model.

use std::ops::RangeInclusive;

use super::{ClassSpec, Workspace};
use crate::data::Samples;
use crate::error::Result;
use crate::features::sound_among;
use crate::kernel::vectorised;
use crate::metrics::{Evaluation, Metric, Metrics, Reading};
use crate::model::{Calibration, Head, Link, Planes, Scored, Scorer, Target};
use crate::train::{
    ClassWeights, Dataset, Encoding, Fitted, Objective, Observer, ScoredRows, Table,
};

/// Fewer rows than this say too little about how far a score can be trusted.
const LEAST_ROWS_TO_CALIBRATE: usize = 30;

pub struct HeldOut {
    /// Whether wild targets are held in comparisons, as one would otherwise decide them all.
    pub holds_targets: bool,
    head: Head,
    class_weights: ClassWeights,
    /// Each has its own weight, without its class's.
    rows: ScoredRows,
}

/// How one model did, for comparing with another on the same rows.
pub struct ValidationScore {
    pub metric: Metric,
    pub value: f64,
    /// Each row's weighted log loss or squared error.
    losses: Vec<f64>,
}

impl HeldOut {
    /// About how much memory it takes to score these rows and to measure the scores.
    pub fn bytes_for(data: &Dataset) -> usize {
        3 * data.rows * (data.head.planes() + 2) * size_of::<f64>()
    }

    fn new(head: &Head, class_weights: &ClassWeights) -> Self {
        let (head, class_weights) = (head.clone(), class_weights.clone());
        Self { head, class_weights, rows: ScoredRows::default(), holds_targets: false }
    }

    /// Of a regression, it keeps the number that is predicted.
    #[inline(always)]
    fn push(&mut self, target: Target, weight: f64, scores: &[f64]) {
        match self.head {
            Head::Number(link) => self.rows.push(target, weight, &[link.number(scores[0])]),
            _ => self.rows.push(target, weight, scores),
        }
    }

    /// From some of a table's rows, and their scores.
    pub fn of_table<Scores: Iterator<Item = f64>>(
        table: &Table,
        data: &Dataset,
        head: &Head,
        rows: impl Iterator<Item = (usize, Scores)>,
    ) -> Self {
        let (mut held_out, mut buffer) = (Self::new(head, &data.class_weights), Vec::new());
        for (row, scores) in rows.filter(|&(row, _)| table.weights[row] > 0.0) {
            let target = table.targets[row];
            buffer.clear();
            buffer.extend(scores);
            held_out.push(
                target,
                f64::from(table.weights[row]) / data.class_weights.of(target),
                &buffer,
            );
        }
        held_out
    }

    pub fn replace_targets(&mut self, targets: impl Iterator<Item = Target>) {
        let old = std::mem::take(&mut self.rows);
        old.iter()
            .zip(targets)
            .for_each(|(row, target)| self.rows.push(target, row.weight, row.scores));
    }

    pub fn score(
        data: &Dataset,
        head: &Head,
        planes: &Planes,
        gain: f64,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut held_out = Self::new(head, &data.class_weights);
        let mut scorer = Scorer::default();
        data.scan(0..data.rows, |examples| {
            observer.advance(0)?;
            vectorised!(simd => for example in examples.counted() {
                let scores = scorer.score(simd, planes, gain, example.row);
                held_out.push(example.target, data.own_weight(&example), scores);
            });
            Ok(())
        })?;
        Ok(held_out)
    }

    /// Of a regression, each row's target and how far off it was predicted.
    pub fn errors(&self) -> impl Iterator<Item = (f64, f64)> {
        self.rows
            .iter()
            .map(|row| (row.target.number(), (row.scores[0] - row.target.number()).abs()))
    }

    pub fn join(mut self, other: Self) -> Self {
        self.rows.append(other.rows);
        self
    }

    /// The slope of honest probabilities, if these rows can tell.
    pub fn slope(&self) -> Option<f64> {
        if self.head.is_number() || self.rows.len() < LEAST_ROWS_TO_CALIBRATE {
            return None;
        }
        Some(self.rows.winsorised(&self.head).best_slope(&self.head, &self.class_weights))
    }

    pub fn metrics(&self, calibration: Option<&Calibration>, threshold: f64) -> Metrics {
        measure(&self.rows, &self.head, calibration, threshold)
    }

    /// The range of the sound targets, if there are wild ones.
    pub fn sound_targets(&self) -> Option<RangeInclusive<f64>> {
        if !self.head.is_number() {
            return None;
        }
        sound_among(&Vec::from_iter(self.rows.iter().map(|row| row.target.number())))
    }

    /// By the named metric, or else the default. Absurd scores count as merely bad ones.
    pub fn validation_score(&self, metric: Option<Metric>) -> ValidationScore {
        let head = &self.head;
        let metric = metric.unwrap_or(Metric::default_for(head));
        let rows = self.rows.winsorised(head);
        let mut losses = Vec::with_capacity(rows.len());
        if head.is_number() {
            let sound = if self.holds_targets { self.sound_targets() } else { None };
            let (low, high) = sound.map_or((f64::MIN, f64::MAX), RangeInclusive::into_inner);
            for row in rows.iter() {
                let error = row.scores[0] - row.target.number().max(low).min(high);
                losses.push(row.weight * error * error);
            }
        } else {
            let calibration =
                self.class_weights.calibration(rows.best_slope(head, &self.class_weights));
            let mut logs = Vec::new();
            for row in rows.iter() {
                calibration.log_probabilities(row.scores, &mut logs);
                losses.push(-row.weight * logs[row.target.class()]);
            }
        }
        let mean = losses.iter().sum::<f64>() / rows.iter().map(|row| row.weight).sum::<f64>();
        let value = match metric {
            Metric::LogLoss => mean,
            Metric::Rmse => mean.sqrt(),
            _ => metric.of(&measure(&rows, head, None, 0.0), head).unwrap_or_default(),
        };
        ValidationScore { metric, value, losses }
    }
}

fn measure(
    rows: &ScoredRows,
    head: &Head,
    calibration: Option<&Calibration>,
    threshold: f64,
) -> Metrics {
    // The link has been applied already.
    let head = &if head.is_number() { Head::Number(Link::Identity) } else { head.clone() };
    let mut evaluation = Evaluation::new(head);
    let mut logs = Vec::new();
    for row in rows.iter() {
        if let Some(calibration) = calibration {
            calibration.log_probabilities(row.scores, &mut logs);
        }
        let scored = Scored { scores: row.scores, log_probabilities: &logs };
        evaluation.add(Reading::new(head, scored, threshold, row.target), row.weight);
    }
    evaluation.metrics()
}

impl ValidationScore {
    /// On the default metrics, it must be ahead by this many standard errors of the rows'
    /// differences. On another any lead will do, and those settle a tie.
    pub fn beats(&self, other: &Self, standard_errors: f64) -> bool {
        if !matches!(self.metric, Metric::LogLoss | Metric::Rmse) && self.value != other.value {
            return (self.value < other.value) == (self.metric == Metric::Mae);
        }
        let gains = || other.losses.iter().zip(&self.losses).map(|(theirs, ours)| theirs - ours);
        let total: f64 = gains().sum();
        let mean = total / self.losses.len() as f64;
        let variance_of_total: f64 = gains().map(|gain| (gain - mean) * (gain - mean)).sum();
        // Among very many rows, a gain can be certain and still not worth having.
        let worthwhile = standard_errors * 1e-3 * other.losses.iter().sum::<f64>();
        total > (standard_errors * variance_of_total.sqrt()).max(worthwhile)
    }
}

/// Fits a version's probabilities on rows that it has not seen, and measures it on them. `classes`
/// says where its threshold lies.
pub fn validate(
    fitted: &mut Fitted,
    samples: &dyn Samples,
    classes: &ClassSpec,
    workspace: Workspace,
) -> Result<Metrics> {
    let Fitted { predictor, objective, .. } = fitted;
    let class_weights = objective.class_weights.clone();
    let encoding = Encoding::new(&predictor.encoder, &predictor.head, &class_weights);
    let data = Dataset::encode(samples, &encoding.only_to_score(), workspace.budget)?;
    let _scores = workspace.budget.reserve(HeldOut::bytes_for(&data))?;
    let held_out = HeldOut::score(
        &data,
        &predictor.head,
        &predictor.planes,
        predictor.gain,
        workspace.observer,
    )?;
    if let Some(slope) = held_out.slope() {
        predictor.calibration = Some(class_weights.calibration(slope));
        predictor.threshold = predictor.threshold(classes.threshold)?;
        let monotone = objective.monotone.clone();
        *objective = Objective { monotone, ..Objective::adopt(predictor, None, class_weights) };
    }
    Ok(held_out.metrics(predictor.calibration.as_ref(), predictor.threshold))
}
