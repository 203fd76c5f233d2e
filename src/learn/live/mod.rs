//! Learning a row at a time, on top of any predictor or of none.
//!
//! Nothing here can fail once [`Predictor::admit`] has passed, because rows are logged first.

mod classes;
mod optimiser;
mod progress;

use std::sync::Arc;

pub use optimiser::Optimiser;
pub use progress::{Figures, Progress};
use serde::{Deserialize, Serialize};

use super::dataset::Example;
use super::planes::Planes;
use super::predictor::Assessor;
use super::rules::{PassiveAggressive, Perceptron};
use super::step::{Rule, Steps, target};
use super::{Algorithm, Answer, Loss, Predictor};
use crate::data::{Batch, Declaration, Summary, Task, Truth, limits};
use crate::error::{Invalid, Result, refuse};
use crate::features::{Encoder, Level};
use crate::kernel::{Block, Row, vectorised};

/// How a model learns from single rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LearnSpec {
    pub algorithm: Option<Algorithm>,
    pub learning_rate: Option<f64>,
    /// For a model that begins empty.
    pub level: Option<Level>,
}

impl LearnSpec {
    pub fn check(self) -> Result<Self, Invalid> {
        let problem = match self {
            Self { algorithm: Some(rule), .. }
                if ![Algorithm::Sgd, Algorithm::Perceptron, Algorithm::PassiveAggressive]
                    .contains(&rule) =>
            {
                "its algorithm must be sgd, perceptron or passive-aggressive"
            }
            Self { learning_rate: Some(rate), .. } if !(rate > 0.0 && rate <= 1e6) => {
                "its learning_rate must be above 0 and at most 1e6"
            }
            Self { level: Some(Level::Auto), .. } => "its features must be raw or standard",
            _ => return Ok(self),
        };
        Err(Invalid::field("learn_spec", problem))
    }
}

impl Predictor {
    /// One that has seen nothing, and that takes columns and classes as they come.
    pub fn empty(task: Task, spec: LearnSpec, declared: &Declaration) -> Self {
        let is_by_hand = spec.algorithm == Some(Algorithm::Perceptron);
        let level = spec.level.unwrap_or(if is_by_hand { Level::Raw } else { Level::Standard });
        let loss = if task == Task::Regression { Loss::Squared } else { Loss::Log };
        let unit = if task == Task::Regression { 0.0 } else { 1.0 };
        let mut optimiser = Optimiser::new(loss, unit, std::iter::empty(), (0, 0.0));
        optimiser.is_joint = true;
        let (encoder, planes) =
            (Arc::new(Encoder::empty(level, declared.roles.clone())), Planes::zeros(1, (0, 0)));
        Self {
            task,
            encoder,
            classes: Arc::default(),
            column_order: Arc::default(),
            planes,
            gain: 1.0,
            probabilities: None,
            threshold: 0.0,
            optimiser,
        }
    }

    /// Checks that it can learn these rows, which hold what `summary` says.
    pub fn admit(
        &self,
        batch: &Batch,
        summary: &Summary,
        spec: LearnSpec,
        declared: &Declaration,
    ) -> Result<()> {
        declared.admit(&self.shape(), summary).map_err(|fault| batch.locate(fault))?;
        if self.task == Task::Regression && spec.algorithm == Some(Algorithm::Perceptron) {
            refuse!(Invalid::field(
                "target",
                "the model learns by the perceptron, which only classifies"
            ));
        }
        let growth = self.most_growth(batch, summary);
        if self.has_room_for(growth).is_err() {
            self.has_room_for((growth.0, 0))?;
            // Only a trial on a copy can tell how many of the terms are new.
            let mut encoder = Encoder::clone(&self.encoder);
            for row in (0..batch.rows()).filter(|&row| batch.weight(row) > 0.0) {
                encoder.extend(batch, row);
                self.has_room_for((growth.0, encoder.feature_count() - self.planes.features()))?;
            }
        }
        Ok(self.encoder.check_numbers(batch)?)
    }

    /// How many classes some rows would add, and no fewer than how many features.
    pub fn most_growth(&self, batch: &Batch, summary: &Summary) -> (usize, usize) {
        let new_labels = summary.labels.keys().filter(|label| !self.classes.contains(label));
        (new_labels.count(), self.encoder.most_new(batch))
    }

    pub fn has_room_for(&self, (classes, features): (usize, usize)) -> Result<()> {
        let (classes, features) = (self.classes.len() + classes, self.planes.features() + features);
        limits::CLASSES.check(classes)?;
        limits::FEATURES.check(features)?;
        limits::WEIGHTS.check(Planes::count_for(classes) * features)
    }

    /// No rows, but the columns and classes that it knows.
    pub fn shape(&self) -> Summary {
        Summary::shaped(self.task, self.encoder.schema().clone(), &self.classes)
    }

    /// Predicts a row and then learns from it. The answer has no label before the first class.
    /// `block` is from its encoder, and only saves allocations.
    pub fn learn(
        &mut self,
        batch: &Batch,
        row: usize,
        spec: LearnSpec,
        block: &mut Block,
    ) -> Result<(Answer, Option<String>)> {
        let mut squares = self
            .optimiser
            .squares
            .take()
            .unwrap_or_else(|| self.optimiser.first_squares(&self.planes));
        let (encoder, weight) = (Arc::make_mut(&mut self.encoder), batch.weight(row));
        if weight > 0.0 {
            encoder.extend(batch, row);
            [&mut self.planes, &mut squares]
                .into_iter()
                .for_each(|planes| planes.matrix.widen(encoder.widths().1));
        }
        block.clear();
        self.encoder.encode_row(batch, row, block)?;
        let assess = |row: Row| {
            let mut assessor = Assessor::new(self);
            let scored = assessor.score(row);
            (scored.answer(self.classes.len(), self.threshold), scored.scores.to_vec())
        };
        let (mut answer, scores) = assess(block.row(0));
        let is_clipped = block.clip(0, if self.encoder.is_scaled() { 10.0 } else { 1e9 });
        if !answer.score.is_finite() {
            (answer, _) = assess(block.row(0));
        }
        let classes = self.classes.len();
        let label = self.classes.get(answer.class).cloned();

        let truth = match batch.required_truth()? {
            Truth::Labels(labels) => self.class_of(labels.get(row), &mut squares, spec) as f64,
            Truth::Targets(targets) => targets.get(row),
        };
        if weight > 0.0 {
            let squared_norm = vectorised!(simd => block.squared_norm(simd, 0));
            let example = Example {
                row: block.row(0),
                truth,
                weight: self.optimiser.temper(weight),
                squared_norm,
                position: 0,
            };
            if self.classes.len() != 1 {
                let still_hold =
                    !is_clipped && classes == self.classes.len() && self.optimiser.unit != 0.0;
                self.step(&example, still_hold.then_some(scores), spec, &mut squares);
            }
            Arc::make_mut(&mut self.encoder).observe(batch, row);
        }
        self.optimiser.squares = Some(squares);
        Ok((answer, label))
    }

    fn step(
        &mut self,
        example: &Example,
        scores: Option<Vec<f64>>,
        spec: LearnSpec,
        squares: &mut Planes,
    ) {
        let (count, is_regression) = (self.planes.count(), self.task == Task::Regression);
        if self.optimiser.unit == 0.0 {
            // The bias keeps up with the mean, however far from zero that is.
            let before = self.optimiser.targets.mean();
            self.optimiser.targets.see(example.truth);
            self.planes.biases[0] += self.optimiser.targets.mean() - before;
        }
        let scores =
            scores.unwrap_or_else(|| Assessor::new(self).score(example.row).scores.to_vec());
        let classes = self.classes.len();
        let target = |plane| target(Planes::class_of(plane, classes), example.truth);
        let by_rule = |step: &dyn Fn(f64, f64) -> f64| {
            Vec::from_iter((0..count).map(|plane| step(scores[plane], target(plane)) / self.gain))
        };

        let rate = spec.learning_rate.unwrap_or(1.0);
        let changes = match spec.algorithm {
            Some(Algorithm::Perceptron) => by_rule(&|score, target| {
                Perceptron { rate }.step(score, target, example, &mut 0.0).weights
            }),
            Some(Algorithm::PassiveAggressive) => {
                let rule = PassiveAggressive {
                    aggressiveness: rate,
                    is_squared: false,
                    epsilon: is_regression.then_some(0.0),
                };
                by_rule(&|score, target| rule.step(score, target, example, &mut 0.0).weights)
            }
            _ => return self.descend(example, &scores, target, rate, squares),
        };
        vectorised!(simd => bounded(changes).apply(simd, count, example.row, &mut self.planes));
    }
}

/// Steps that cannot make a weight overflow.
fn bounded(changes: Vec<f64>) -> Steps {
    let biases: Vec<_> = changes
        .into_iter()
        .map(|change| if change.is_nan() { 0.0 } else { change.clamp(-1e9, 1e9) })
        .collect();
    Steps { weights: biases.iter().map(|&change| change as f32).collect(), biases }
}
