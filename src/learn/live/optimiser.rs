//! The default rule for Learn: AdaGrad on the predictor's own loss, with three safeguards.
//!
//! A fitted weight starts as stiff as the training rows made it, or the first steps would undo the
//! fit. No step overshoots its row by much. And a weight's rate has a floor, so that it can follow a
//! change however old the model is.

use serde::{Deserialize, Serialize};

use super::bounded;
use crate::data::{Task, plain};
use crate::features::Running;
use crate::kernel::{Adaptation, vectorised};
use crate::learn::dataset::Example;
use crate::learn::planes::Planes;
use crate::learn::probability::{Probabilities, fading};
use crate::learn::{Loss, Predictor};

/// How far a new weight first moves, in units of a typical score.
const RATE: f64 = 0.3;
/// Features overlap, so together they move a score this many times further than one alone would.
const OVERLAP: f64 = 16.0;
/// The least that a weight moves for a gradient of 1, times the loss's curvature.
const FLOOR: f64 = 3e-4;

/// What a predictor needs in order to go on learning.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Optimiser {
    loss: Loss,
    /// Whether the classes compete in one softmax, which suits a model that began empty.
    pub(super) is_joint: bool,
    /// The size of a typical score or error. If 0, the deviation of `targets`.
    pub(super) unit: f64,
    pub(super) targets: Running,
    /// The curvature of the training objective along each weight, as the exponent of an f32.
    #[serde(with = "plain")]
    stiffness: Vec<u8>,
    bias_stiffness: f64,
    /// The mean weight of the training rows, or else of the first row that is learned.
    usual_weight: f64,
    /// Each weight's sum of squared gradients, from the first row that is learned.
    pub(super) squares: Option<Planes>,
}

impl Optimiser {
    /// `curvatures` are along each weight, and the training rows have this number and mean weight.
    pub(in crate::learn) fn new(
        loss: Loss,
        unit: f64,
        curvatures: impl Iterator<Item = f32>,
        (rows, usual_weight): (usize, f64),
    ) -> Self {
        let stiffness = curvatures.map(|curvature| (curvature.to_bits() >> 23) as u8).collect();
        let (targets, bias_stiffness) =
            (Running::default(), loss.usual_curvature() * rows as f64 * usual_weight);
        Self {
            loss,
            is_joint: false,
            unit,
            targets,
            stiffness,
            bias_stiffness,
            usual_weight,
            squares: None,
        }
    }

    /// About how many rows it was trained on, or 1 if on none.
    pub(in crate::learn) fn rows(&self) -> f64 {
        let rows = self.bias_stiffness / (self.loss.usual_curvature() * self.usual_weight);
        if rows.is_finite() { rows.round().max(1.0) } else { 1.0 }
    }

    /// The curvature along each weight, had it been trained on this many rows.
    pub(in crate::learn) fn curvatures(&self, rows: f64) -> impl Iterator<Item = f32> {
        let scale = (rows / self.rows()) as f32;
        self.stiffness.iter().map(move |&exponent| scale * power_of_two(exponent))
    }

    /// One like it, for other planes.
    pub(in crate::learn) fn with_curvatures(&self, curvatures: Vec<f32>, rows: f64) -> Self {
        let fresh = Self::new(
            self.loss,
            self.unit,
            curvatures.into_iter(),
            (rows as usize, self.usual_weight),
        );
        Self { is_joint: self.is_joint, targets: self.targets, ..fresh }
    }

    pub(in crate::learn) fn is_sound(&self, planes: &Planes) -> bool {
        let is_alike = |squares: &Planes| {
            (squares.count(), squares.matrix.widths()) == (planes.count(), planes.matrix.widths())
        };
        self.stiffness.len() <= planes.features() && self.squares.as_ref().is_none_or(is_alike)
    }

    /// A row's weight, up to 100 times the usual.
    pub(super) fn temper(&mut self, weight: f64) -> f32 {
        if self.usual_weight == 0.0 {
            self.usual_weight = weight;
        }
        weight.min(100.0 * self.usual_weight).min(1e9) as f32
    }

    /// Squares at which a weight's first step is its gradient over its stiffness.
    pub(super) fn first_squares(&self, planes: &Planes) -> Planes {
        let square = |stiffness: f64| (RATE * OVERLAP * stiffness).powi(2).min(self.most_squares());
        let mut squares = planes.zeros_like();
        for (feature, &exponent) in self.stiffness.iter().enumerate() {
            let value = square(power_of_two(exponent).into()) as f32;
            (0..planes.count()).for_each(|plane| squares.set_weight(plane, feature, value));
        }
        squares.biases.fill(square(self.bias_stiffness));
        squares
    }

    /// Capping the squares is what puts a floor under the rate.
    fn most_squares(&self) -> f64 {
        (RATE * self.loss.curvature() / FLOOR).powi(2)
    }
}

fn power_of_two(exponent: u8) -> f32 {
    f32::from_bits(u32::from(exponent) << 23)
}

impl Predictor {
    pub(super) fn descend(
        &mut self,
        example: &Example,
        scores: &[f64],
        target: impl Fn(usize) -> f64,
        boost: f64,
        squares: &mut Planes,
    ) {
        let Optimiser { loss, is_joint, unit, targets, .. } = self.optimiser;
        let unit = if unit == 0.0 { targets.deviation() } else { unit };
        let mut pulls: Vec<_> = if self.task == Task::Regression {
            // One wild target must not freeze every weight that it touches.
            vec![((example.truth - scores[0]) / unit).clamp(-10.0, 10.0)]
        } else if is_joint && scores.len() > 1 {
            let mut logs = Vec::new();
            Probabilities::calibrated(1.0, &[]).logs(scores, &mut logs);
            logs.iter()
                .enumerate()
                .map(|(plane, &log)| target(plane).max(0.0) - fading(log))
                .collect()
        } else {
            scores
                .iter()
                .enumerate()
                .map(|(plane, score)| loss.at(score / unit, target(plane)).1.clamp(-10.0, 10.0))
                .collect()
        };
        let weight = f64::from(example.weight);
        pulls.iter_mut().for_each(|pull| *pull *= weight);

        let rate = RATE * boost;
        // The log loss is flat where it matters most, on rows that are badly wrong.
        let curvature = if loss == Loss::Log { 0.05 } else { loss.curvature() };
        let least = (rate * curvature * weight * (f64::from(example.squared_norm) + 1.0)).powi(2);
        let adaptation = Adaptation {
            rate: rate * unit / self.gain,
            least,
            most: self.optimiser.most_squares(),
        };
        vectorised!(simd => bounded(pulls).adapt(simd, adaptation, example.row, &mut self.planes, squares));
    }
}
