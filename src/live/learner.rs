//! Predicts each row and then learns from it.
//!
//! Nothing here can fail once [`Learner::admit`] has passed, because rows are logged first.

use std::ops::{Add, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::optimiser::{Buffers, Lesson};
use super::{LearnSpec, Optimiser, classes};
use crate::data::{Batch, Declaration, Limits, Summary, Task, Truth};
use crate::error::{Invalid, Result, refuse};
use crate::features::{Binding, Encoder, FEATURE_BYTES, NewColumns};
use crate::kernel::{Matrix, RowBuffer, Widths};
use crate::model::{Answer, Assessor, Head, Planes, Predictor, Scored, Target, check_size};
use crate::train::{AlgorithmName, ClassWeights, Fitted, Loss, Objective, Support};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Learner {
    pub fitted: Fitted,
    /// From the first row that is learned.
    pub optimiser: Option<Optimiser>,
}

/// How many classes some rows would add, and no fewer than how many features.
#[derive(Clone, Copy, Default)]
pub struct Growth {
    classes: usize,
    features: usize,
}

impl Add for Growth {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { classes: self.classes + other.classes, features: self.features + other.features }
    }
}

impl From<Fitted> for Learner {
    fn from(fitted: Fitted) -> Self {
        Self { fitted, optimiser: None }
    }
}

impl Learner {
    /// One that has seen nothing, and that takes columns and classes as they come.
    pub fn empty(task: Task, spec: LearnSpec, declared: &Declaration) -> Self {
        let encoder =
            Encoder::empty(NewColumns { level: spec.level(), roles: declared.roles.clone() });
        let planes = Planes::zeros(1, Widths::default());
        let loss = if task == Task::Regression { Loss::Squared } else { Loss::Log };
        Self::from(Fitted {
            predictor: Predictor::new(Arc::new(encoder), Head::empty(task), planes),
            objective: Objective::new(loss, ClassWeights::default()),
            support: Support::default(),
        })
    }

    /// Whether its parts fit together, which those from a file might not.
    pub fn is_sound(&self) -> bool {
        self.fitted.is_sound()
            && self
                .optimiser
                .as_ref()
                .is_none_or(|optimiser| optimiser.fits(&self.fitted.predictor))
    }

    /// Checks that it can learn these rows, which hold what `summary` says, if it may grow enough.
    pub fn admit(
        &self,
        batch: &Batch,
        summary: &Summary,
        spec: LearnSpec,
        declared: &Declaration,
    ) -> Result<()> {
        let predictor = &self.fitted.predictor;
        declared.admit(&predictor.shape(), summary).map_err(|fault| batch.locate(fault))?;
        if predictor.head.is_number() && spec.algorithm() == AlgorithmName::Perceptron {
            let problem = "the model learns by the perceptron, which only classifies";
            refuse!(Invalid::field("target", problem));
        }
        predictor.encoder.bind(batch, 0..batch.rows())?;
        Ok(())
    }

    /// Quick, but it takes every term for a new one.
    pub fn most_growth(&self, batch: &Batch, summary: &Summary) -> Growth {
        let Predictor { encoder, head, .. } = &self.fitted.predictor;
        let known = head.classes().iter().filter(|class| summary.labels.contains_key(*class));
        Growth {
            classes: summary.labels.len() - known.count(),
            features: encoder.most_new_features(batch),
        }
    }

    /// Found by a trial on a copy of the encoder, which stops at a limit.
    pub fn exact_growth(
        &self,
        batch: &Batch,
        summary: &Summary,
        limits: &Limits,
    ) -> Result<Growth> {
        let predictor = &self.fitted.predictor;
        let mut growth = Growth { features: 0, ..self.most_growth(batch, summary) };
        self.check_growth(growth, limits)?;
        let mut encoder = Encoder::clone(&predictor.encoder);
        let mut binding = encoder.bind(batch, 0..batch.rows())?;
        let mut features = RowBuffer::new(0, 1);
        for row in (0..batch.rows()).filter(|&row| batch.weight(row) > 0.0) {
            encode(&encoder, &mut binding, row, &mut features);
            encoder.observe(&mut binding, row);
            growth.features = encoder.feature_count() - predictor.planes.features();
            self.check_growth(growth, limits)?;
        }
        Ok(growth)
    }

    pub fn check_growth(&self, growth: Growth, limits: &Limits) -> Result<()> {
        let Predictor { head, planes, .. } = &self.fitted.predictor;
        let classes = head.classes().len() + growth.classes;
        limits.classes.check(classes)?;
        check_size(Head::planes_for(classes), planes.features() + growth.features, limits)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let planes = &self.fitted.predictor.planes;
        let matrices = if self.optimiser.is_some() { 2 } else { 1 };
        matrices * planes.matrix.bytes() + FEATURE_BYTES * planes.features() + 4096
    }

    /// About the most that it takes while it learns and grows. Growing moves one matrix at a time.
    pub fn peak_bytes(&self, growth: Growth) -> usize {
        let Predictor { head, planes, .. } = &self.fitted.predictor;
        let needed = Head::planes_for(head.classes().len() + growth.classes);
        let mut vectors = planes.matrix.vectors();
        while vectors < needed {
            vectors = Planes::room_for(vectors);
        }
        let mut widths = planes.widths();
        widths.sparse += growth.features;
        let matrices = if growth.classes + growth.features > 0 { 3 } else { 2 };
        matrices * Matrix::bytes_for(vectors, widths) + FEATURE_BYTES * widths.total() + 4096
    }

    /// Passes each row's number, and its answer and label from just before it was learned. There is
    /// no label before the first class.
    pub fn learn(
        &mut self,
        batch: &Batch,
        rows: Range<usize>,
        spec: LearnSpec,
        mut tell: impl FnMut(usize, Answer, Option<&str>),
    ) -> Result<()> {
        let truth = batch.required_truth()?;
        let fitted = &mut self.fitted;
        let optimiser = self.optimiser.get_or_insert_with(|| Optimiser::new(fitted));
        let mut binding = fitted.predictor.encoder.bind(batch, rows.clone())?;
        let mut features = RowBuffer::new(0, 1);
        let mut assessor = Assessor::default();
        let mut buffers = Buffers::default();
        for row in rows {
            let predictor = &fitted.predictor;
            encode(&predictor.encoder, &mut binding, row, &mut features);
            let answer = answer(predictor, assessor.assess(predictor, features.row(0)));
            tell(row, answer, predictor.head.classes().get(answer.class).map(String::as_str));

            let mut is_stale = false;
            let target = match truth {
                Truth::Targets(numbers) => Target::of_number(numbers.get(row)),
                Truth::Labels(labels) => match predictor.head.position(labels.get(row)) {
                    Some(class) => Target::of_class(class),
                    None => {
                        is_stale = true;
                        classes::add(labels.get(row), fitted, optimiser, spec)
                    }
                },
            };
            let weight = batch.weight(row);
            if weight == 0.0 {
                continue;
            }
            if binding.has_news() {
                let observed =
                    Arc::make_mut(&mut fitted.predictor.encoder).observe(&mut binding, row);
                if observed.is_changed {
                    optimiser.follow_encoder(&mut fitted.predictor, &observed.rescalings);
                    is_stale = true;
                }
            }
            is_stale |= optimiser.follow_first_targets(fitted, target);
            if is_stale {
                encode(&fitted.predictor.encoder, &mut binding, row, &mut features);
                assessor.assess_with(&fitted.predictor, None, features.row(0));
            }
            let scores = assessor.scorer.scores();
            let lesson = Lesson { features: &features, scores, target, weight };
            let fixed =
                fitted.objective.monotone.fixed_weights(features.row(0), &fitted.predictor.planes);
            optimiser.step(fitted, lesson, spec, &mut buffers);
            fitted.objective.monotone.restore(fixed, &mut fitted.predictor.planes);
            if let Head::Number(link) = &mut fitted.predictor.head {
                link.admit(target.number());
            }
        }
        Ok(())
    }
}

fn encode(encoder: &Encoder, binding: &mut Binding, row: usize, features: &mut RowBuffer) {
    features.reset(encoder.widths().dense);
    encoder.encode_rows(binding, row..row + 1, features);
}

/// `Predict` refuses a row whose score overflows, but one that has been logged must have an answer.
fn answer(predictor: &Predictor, scored: Scored) -> Answer {
    if scored.is_finite() {
        return scored.answer(&predictor.head, predictor.threshold);
    }
    let largest = f64::from(f32::MAX);
    let finite = |score: &f64| if score.is_nan() { 0.0 } else { score.clamp(-largest, largest) };
    let scores: Vec<_> = scored.scores.iter().map(finite).collect();
    let mut log_probabilities = Vec::new();
    if let Some(calibration) = &predictor.calibration {
        calibration.log_probabilities(&scores, &mut log_probabilities);
    }
    predictor.head.answer(&scores, &log_probabilities, predictor.threshold)
}
