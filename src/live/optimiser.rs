//! The step that one row takes. By default it is AdaGrad on the version's own objective, with a
//! preconditioner and four safeguards.
//!
//! - A weight that many training rows supported starts with a small rate, so that a few rows cannot
//!   undo the fit.
//! - No step overshoots its row by much.
//! - A row with an outlying input counts for less, and an outlying target as a merely large error.
//! - Each rate has a floor, and rises again when its column moves or the errors jump, so that an old
//!   model can still follow a change.

use serde::{Deserialize, Serialize};

use super::LearnSpec;
use super::drift::Drift;
use super::error_scale::ErrorScale;
use super::preconditioner::{Preconditioner, StandardisedRow};
use crate::features::blocks::Rescaling;
use crate::features::{Encoder, OUTLIER_DEVIATIONS};
use crate::kernel::{AdaGrad, RowBuffer, Widths, vectorised};
use crate::model::{Head, PlaneSource, Planes, Predictor, Target};
use crate::train::{
    AlgorithmName, Example, Fitted, Loss, PassiveAggressive, Perceptron, PlaneRule, ScoredRows,
    Steps,
};

/// How far a new weight first moves, in units of a usual score or error.
const RATE: f64 = 0.3;
/// Features overlap, so together they move a score this many times further than one alone would.
const OVERLAP: f64 = 16.0;
/// The least rate that a weight has, and the most that it gets back when its column moves. Both are
/// over the loss's curvature.
const FLOOR_RATE: f64 = 3e-4;
const MOVED_RATE: f64 = 0.02;
/// What the conditions get back while the errors are far above the usual.
const CONDITIONS_RATE: f64 = 3e-3;
/// What every rate is multiplied by while the errors are far above the usual.
const JUMP_BOOST: f64 = 4.0;
/// A row's weight counts as at most this many times the usual.
const MOST_RELATIVE_WEIGHT: f64 = 100.0;
/// The weight that was usual in training counts as this many learned rows towards the usual one.
const TRAINING_WEIGHT_ROWS: f64 = 2.0;
/// Scores of no natural size get their slope from this many rows.
const SLOPE_ROWS: usize = 256;
/// A version's rows that are shorter than this, such as texts, need larger weights to match.
const USUAL_ROW_LENGTH: f64 = 6.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Optimiser {
    /// Each weight's sum of squared gradients.
    squares: Planes,
    /// What those of a feature that is added later start at.
    added_squares: f32,
    preconditioner: Preconditioner,
    /// Its windows are the preconditioner's.
    drift: Drift,
    error_scale: ErrorScale,
    /// How far Huber's threshold is above the version's, as a logarithm.
    #[serde(default)]
    huber_widening: f64,
    /// While the objective's slope is being fitted.
    slope_rows: Option<ScoredRows>,
    /// For the geometric mean of the rows' weights.
    weighed_rows: f64,
    mean_log_weight: f64,
}

/// One encoded row, and how the planes score it.
#[derive(Clone, Copy)]
pub struct Lesson<'a> {
    pub features: &'a RowBuffer,
    pub scores: &'a [f64],
    pub target: Target,
    /// Without its class's.
    pub weight: f64,
}

/// What only saves allocations from row to row.
#[derive(Default)]
pub struct Buffers {
    standardised: StandardisedRow,
    steps: Steps,
    shifts: Vec<f32>,
}

impl Optimiser {
    pub fn new(fitted: &Fitted) -> Self {
        let Fitted { predictor, support, .. } = fitted;
        let first_squares = |amount: f64| first_squares(fitted, amount);
        let mut squares = predictor.planes.zeros_like();
        let dense = squares.widths().dense;
        squares.biases.fill(first_squares(support.dense));
        for feature in 0..dense {
            squares.fill_feature(feature, first_squares(support.dense) as f32);
        }
        for (index, amount) in support.sparse().enumerate() {
            squares.fill_feature(dense + index, first_squares(amount.into()) as f32);
        }
        Self::resuming(fitted, squares)
    }

    /// One that has summed these squared gradients already.
    pub fn resuming(fitted: &Fitted, squares: Planes) -> Self {
        let Fitted { predictor, objective, support } = fitted;
        Self {
            squares,
            added_squares: first_squares(fitted, support.added) as f32,
            drift: Drift::default(),
            preconditioner: Preconditioner::new(&predictor.encoder, support.dense_scaling.as_ref()),
            error_scale: match support.target_deviation {
                Some(deviation) => ErrorScale::known(deviation, support.rows.clamp(8.0, 256.0)),
                None if predictor.planes.has_zero_weights() => ErrorScale::FirstTargets(Vec::new()),
                None => ErrorScale::FirstErrors(Vec::new()),
            },
            huber_widening: 0.0,
            slope_rows: objective.slope.is_none().then(ScoredRows::default),
            weighed_rows: if support.usual_weight.is_some() { TRAINING_WEIGHT_ROWS } else { 0.0 },
            mean_log_weight: support.usual_weight.map_or(0.0, libm::log),
        }
    }

    /// Whether it could be this predictor's, which one from a file might not.
    pub fn fits(&self, Predictor { encoder, head, planes, .. }: &Predictor) -> bool {
        self.squares.count() == planes.count()
            && self.squares.widths() == planes.widths()
            && self.preconditioner.fits(encoder)
            && self.slope_rows.as_ref().is_none_or(|rows| rows.fit_classes_of(head))
    }

    /// Gives weights to the encoder's new features, and keeps the scores of rescaled ones as they were.
    pub fn follow_encoder(&mut self, predictor: &mut Predictor, rescalings: &[Rescaling]) {
        let Predictor { encoder, planes, .. } = predictor;
        planes.matrix.widen(encoder.widths());
        self.widen_squares(encoder.widths());
        self.preconditioner.widen(encoder);
        for &Rescaling { feature, shift, ratio } in rescalings {
            for plane in 0..planes.count() {
                let weight = f64::from(planes.weight(plane, feature));
                planes.biases[plane] += weight * shift;
                *planes.weight_mut(plane, feature) =
                    ((weight / ratio) as f32).clamp(f32::MIN, f32::MAX);
            }
            self.preconditioner.reset(feature);
        }
    }

    fn widen_squares(&mut self, widths: Widths) {
        let before = self.squares.widths();
        self.squares.matrix.widen(widths);
        let dense = before.dense..widths.dense;
        let sparse = widths.dense + before.sparse..widths.dense + widths.sparse;
        for feature in dense.chain(sparse) {
            self.squares.fill_feature(feature, self.added_squares);
        }
    }

    /// Each plane's w·x + b for a row at the centre of the dense features.
    pub fn scores_of_mean_row(&self, planes: &Planes) -> impl Iterator<Item = f64> {
        (0..planes.count()).map(|plane| {
            let term = |feature| {
                f64::from(planes.weight(plane, feature)) * self.preconditioner.mean(feature)
            };
            planes.biases[plane] + (0..planes.widths().dense).map(term).sum::<f64>()
        })
    }

    /// For two classes that have become three.
    pub fn split_plane(&mut self) {
        // Each of the two takes half the step that the one did.
        let copy = || vec![PlaneSource { plane: 0, scale: 4.0 }];
        self.squares = self.squares.combined(&[copy(), copy(), Vec::new()]);
        self.restart_slope_rows();
    }

    pub fn add_plane(&mut self) {
        self.squares.push(0.0);
        self.restart_slope_rows();
    }

    fn restart_slope_rows(&mut self) {
        if let Some(rows) = &mut self.slope_rows {
            *rows = ScoredRows::default();
        }
    }

    /// Starts a regression that knows nothing at the median of its first targets, however far from
    /// zero that is. Says whether the planes changed.
    pub fn follow_first_targets(
        &mut self,
        Fitted { predictor, .. }: &mut Fitted,
        target: Target,
    ) -> bool {
        if !predictor.head.is_number() {
            return false;
        }
        let Some(median) = self.error_scale.add_target(target.number()) else { return false };
        if !predictor.planes.has_zero_weights() {
            predictor.planes = predictor.planes.zeros_like();
            self.squares = self.squares.zeros_like();
        }
        predictor.planes.biases[0] = median / predictor.gain;
        true
    }

    pub fn step(
        &mut self,
        fitted: &mut Fitted,
        lesson: Lesson,
        spec: LearnSpec,
        buffers: &mut Buffers,
    ) {
        let weight = lesson.weight * fitted.objective.class_weights.of(lesson.target);
        let usual_weight =
            self.usual_weight(weight).max(fitted.support.usual_weight.unwrap_or(0.0));
        let weight = weight.min(MOST_RELATIVE_WEIGHT * usual_weight);
        let has_nothing_to_learn = matches!(fitted.predictor.head, Head::OneClass(_));
        if has_nothing_to_learn || lesson.scores.iter().any(|score| !score.is_finite()) {
            return;
        }
        let rate = spec.learning_rate();
        let predictor = &mut fitted.predictor;
        match spec.algorithm() {
            AlgorithmName::Perceptron => {
                step_by_rule(&Perceptron { rate }, predictor, lesson, weight, &mut buffers.steps);
            }
            AlgorithmName::PassiveAggressive => {
                let epsilon = predictor.head.is_number().then_some(0.0);
                let rule = PassiveAggressive { aggressiveness: rate, is_squared: false, epsilon };
                step_by_rule(&rule, predictor, lesson, weight, &mut buffers.steps);
            }
            _ => self.descend(fitted, lesson, weight / usual_weight, rate, buffers),
        }
    }

    /// Counts a row's weight into the usual one, so that a stream of heavy rows is not all outliers.
    fn usual_weight(&mut self, weight: f64) -> f64 {
        self.weighed_rows += 1.0;
        self.mean_log_weight += (libm::log(weight) - self.mean_log_weight) / self.weighed_rows;
        libm::exp(self.mean_log_weight)
    }

    /// `weight` is relative to the usual one.
    fn descend(
        &mut self,
        fitted: &mut Fitted,
        lesson: Lesson,
        weight: f64,
        boost: f64,
        buffers: &mut Buffers,
    ) {
        let Buffers { standardised, steps, shifts } = buffers;
        self.preconditioner.standardise(lesson.features.row(0), standardised);
        let trust = outlier_weight(standardised.largest_value, OUTLIER_DEVIATIONS);
        let weight = weight * trust;
        self.fit_slope(fitted, Lesson { weight: lesson.weight * trust, ..lesson });

        let Fitted { predictor, objective, support } = fitted;
        let Predictor { encoder, head, planes, gain, .. } = predictor;
        let loss = objective.loss;
        let squared_norm = standardised.squared_norm + 1.0;
        let gradients = &mut steps.biases;
        vectorised!(_simd => objective.gradients(head, lesson.scores, lesson.target, gradients));
        if let Loss::Huber(threshold) = loss {
            gradients[0] =
                self.huber_gradient(threshold, lesson.scores[0] - lesson.target.number());
        }
        // Gradients are measured in this unit and steps taken in it, so it matters only until a
        // weight has summed some squares.
        let unit = if head.is_number() {
            self.error_scale.add_error(gradients[0])
        } else if loss == Loss::Log && support.dense > 0.0 {
            (USUAL_ROW_LENGTH / squared_norm.sqrt()).max(1.0)
        } else {
            1.0
        };
        if unit > 0.0 {
            steps.weights.clear();
            for gradient in gradients.iter_mut() {
                *gradient = (*gradient / unit).clamp(-OUTLIER_DEVIATIONS, OUTLIER_DEVIATIONS);
            }
            // Only an error of regression is measured by its unit.
            self.drift.add(gradients, if head.is_number() { 1.0 } else { unit }, weight.min(1.0));
            for gradient in gradients.iter_mut() {
                *gradient *= -weight;
                steps.weights.push(*gradient as f32);
            }
            let boost = if self.drift.has_error_jumped { JUMP_BOOST * boost } else { boost };
            // The log loss is flat where it matters most, on rows that are badly wrong.
            let curvature = if loss == Loss::Log { 0.05 } else { loss.curvature() };
            let least_root = RATE * boost * curvature * weight * squared_norm;
            let adagrad = AdaGrad {
                rate: RATE * boost * unit / (objective.slope.unwrap_or(1.0) * *gain),
                epsilon: least_root * least_root,
                max_squares: squares_at_rate(FLOOR_RATE, loss),
            };
            shifts.resize(planes.count(), 0.0);
            let squares = &mut self.squares;
            vectorised!(simd => {
                let row = standardised.rows();
                planes.matrix.add_standardised(simd, &mut squares.matrix, adagrad, &steps.weights, row, shifts);
                steps.adapt_biases(adagrad, planes, squares);
            });
            // The steps were meant for centred features, and should not move a row at the mean.
            for (bias, &shift) in planes.biases.iter_mut().zip(&*shifts) {
                *bias -= if shift.is_finite() { f64::from(shift) } else { 0.0 };
            }
        }

        if self.preconditioner.is_window_full() {
            self.end_window(lesson.features, encoder, loss);
        }
    }

    /// When most errors are beyond the threshold they are a change and no outliers, so it gives way.
    fn huber_gradient(&mut self, threshold: f64, error: f64) -> f64 {
        const STEP: f64 = 0.1;
        let threshold = threshold * libm::exp(self.huber_widening);
        self.huber_widening =
            (self.huber_widening + if error.abs() > threshold { STEP } else { -STEP }).max(0.0);
        Loss::Huber(threshold).at(error, 0.0).gradient
    }

    /// Raises the rates of the biases and of columns that have moved, as far as the errors call for.
    fn end_window(&mut self, last_row: &RowBuffer, encoder: &Encoder, loss: Loss) {
        let agreement = self.drift.end_window();
        let moved_squares = squares_at_rate((0.25 * agreement).clamp(FLOOR_RATE, MOVED_RATE), loss);
        let moved = self.preconditioner.end_window(last_row.row(0));
        // A change in how columns act together can only be followed by the conditions.
        if let Some((first, conditions)) =
            encoder.conditions().filter(|_| self.drift.has_error_jumped)
        {
            let most = squares_at_rate(CONDITIONS_RATE, loss) as f32;
            let start = self.squares.matrix.offset(0, first);
            let leaves = conditions.len() * self.squares.matrix.vectors();
            self.squares.matrix.flat_mut()[start..][..leaves]
                .iter_mut()
                .for_each(|squares| *squares = squares.min(most));
        }
        for plane in 0..self.squares.count() {
            for &feature in &moved {
                let squares = self.squares.weight_mut(plane, feature);
                *squares = squares.min(moved_squares as f32);
            }
            if !moved.is_empty() || self.drift.has_error_jumped {
                self.squares.biases[plane] = self.squares.biases[plane].min(moved_squares);
            }
        }
    }

    /// Gives scores of no natural size the slope that suits them, so that the steps need not rescale
    /// the weights first.
    fn fit_slope(&mut self, Fitted { predictor, objective, .. }: &mut Fitted, lesson: Lesson) {
        let Some(rows) = &mut self.slope_rows else { return };
        let head = &predictor.head;
        rows.push(lesson.target, lesson.weight, lesson.scores);
        let count = rows.len();
        if count < 16 || count.is_power_of_two() {
            let rows = rows.winsorised(head);
            let spread = rows.mean_spread(head);
            if spread > 0.0 {
                // A slope near zero, as a few wrong rows would give, would make the steps huge.
                let least = (0.5 + 32.0 / count as f64) / spread;
                let mut slope = rows.best_slope(head, &objective.class_weights).max(least);
                // So would a wild row, while there are too few to tell that it is one.
                if count < 4 {
                    slope = slope.max(1.0);
                }
                objective.slope = Some(slope.clamp(1e-30, 1e30));
            }
        }
        if count >= SLOPE_ROWS {
            self.slope_rows = None;
        }
    }
}

/// The squares with which a weight's first step is its gradient over its curvature, given how much
/// supports it.
fn first_squares(Fitted { objective, support, .. }: &Fitted, amount: f64) -> f64 {
    let curvature = objective.loss.usual_curvature() * amount / support.usual_weight.unwrap_or(1.0);
    let root = RATE * OVERLAP * curvature;
    (root * root).min(squares_at_rate(FLOOR_RATE, objective.loss))
}

/// The sum of squares at which a weight has this rate, over the loss's curvature.
fn squares_at_rate(rate: f64, loss: Loss) -> f64 {
    let root = RATE * loss.curvature() / rate;
    root * root
}

/// What a row counts for if its largest value is this, so that no value can teach more than `limit`.
fn outlier_weight(largest_value: f64, limit: f64) -> f64 {
    let share = (limit / largest_value).min(1.0);
    share * share
}

/// The textbook's step, on the features as they are.
fn step_by_rule(
    rule: &impl PlaneRule,
    predictor: &mut Predictor,
    lesson: Lesson,
    weight: f64,
    steps: &mut Steps,
) {
    // Steps and raw values up to this cannot make a weight overflow.
    const LARGEST: f64 = 1e9;
    let Lesson { features, scores, target, .. } = lesson;
    let largest_value = f64::from(features.largest_magnitude());
    let is_outlier = largest_value > OUTLIER_DEVIATIONS && predictor.encoder.is_scaled();
    let trust =
        outlier_weight(largest_value, if is_outlier { OUTLIER_DEVIATIONS } else { LARGEST });
    let example = Example {
        row: features.row(0),
        target,
        weight: weight.min(LARGEST) as f32,
        squared_norm: vectorised!(simd => features.squared_norm(simd, 0)),
        position: 0,
    };
    let (targets, link) = (predictor.head.plane_targets(), predictor.head.link());
    steps.weights.clear();
    steps.biases.clear();
    for (plane, &score) in scores.iter().enumerate() {
        let step =
            rule.step(score, link.score(targets.at(plane, target)), &example, &mut 0.0).weights
                / predictor.gain;
        let step = if step.is_nan() { 0.0 } else { trust * step.clamp(-LARGEST, LARGEST) };
        steps.weights.push(step as f32);
        steps.biases.push(step);
    }
    vectorised!(simd => steps.apply(simd, scores.len(), example.row, &mut predictor.planes));
}
