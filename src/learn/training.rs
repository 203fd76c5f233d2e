//! From samples and a spec to a predictor.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::dataset::{Dataset, Example};
use super::driver::{Goal, Observer, StopReason, drive};
use super::order::prefetch_after;
use super::planes::Planes;
use super::random::Random;
use super::rules::Setup;
use super::{Algorithm, Convergence, Evaluation, Metrics, Predictor, Spec};
use crate::data::{Role, Samples, Summary, ranges};
use crate::error::Result;
use crate::features::{Encoder, FeatureSpec, Level};
use crate::kernel::vectorised;

/// Samples encoded for training. Jobs that agree on the features and classes can share it.
pub struct Prepared {
    features: FeatureSpec,
    classes: Vec<String>,
    encoder: Arc<Encoder>,
    data: Dataset,
}

pub struct Trained {
    pub predictor: Predictor,
    /// The spec with the defaults that were used filled in.
    pub spec: Spec,
    pub report: Report,
    pub training_metrics: Metrics,
}

/// How training ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub stop_reason: StopReason,
    pub epochs: u32,
    pub message: String,
    pub convergence: Option<Convergence>,
}

impl Prepared {
    pub fn new(
        samples: &dyn Samples,
        summary: &Summary,
        spec: &Spec,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let classes = spec.classes(summary)?;
        observer.begin_pass(None);
        let encoder = Encoder::fit(samples, &summary.schema, &spec.features)?;
        observer.begin_pass(None);
        let data = Dataset::encode(samples, &encoder, &classes)?;
        Ok(Self { features: spec.features.clone(), classes, encoder: Arc::new(encoder), data })
    }

    /// Whether preparing the same samples for this spec would give the same result.
    pub fn suits(&self, summary: &Summary, spec: &Spec) -> bool {
        self.features == spec.features && spec.classes(summary).is_ok_and(|c| c == self.classes)
    }

    pub fn train(
        &self,
        summary: &Summary,
        spec: &Spec,
        observer: &dyn Observer,
    ) -> Result<Trained> {
        let (algorithm, data) = (spec.algorithm_for(summary), &self.data);
        let method = algorithm.method();
        let keep_history = spec.average.unwrap_or(method.goal == Goal::NoMistakes);
        let start = self.start(spec)?;
        let began_at_zero = start.is_zero();
        let plan = (method.plan)(Setup { spec, data, start, keep_history, observer })?;
        let (learning_rate, gain) = (plan.learning_rate, plan.gain);
        let run = drive(plan, method.goal, spec, data, observer)?;

        let separated_two = run.stop_reason == StopReason::Converged && data.classes == 2;
        let report = Report {
            stop_reason: run.stop_reason,
            epochs: run.epochs,
            message: describe(method.goal, run.stop_reason, run.epochs, run.averaged),
            convergence: (algorithm == Algorithm::Perceptron && separated_two)
                .then(|| Convergence::of(&run, data, began_at_zero)),
        };
        let spec = Spec {
            algorithm: Some(algorithm),
            features: self.resolved_features(),
            learning_rate: Some(learning_rate),
            shuffle: Some(spec.shuffles()),
            seed: Some(spec.seed()),
            average: Some(run.averaged),
            ..spec.clone()
        };
        let (encoder, classes) = (self.encoder.clone(), self.classes.clone());
        let predictor = Predictor { encoder, classes, planes: run.planes, gain };
        Ok(Trained {
            training_metrics: self.measure(&predictor, observer)?,
            predictor,
            spec,
            report,
        })
    }

    fn start(&self, spec: &Spec) -> Result<Planes> {
        if !spec.initial_planes.is_empty() {
            let numbers: Vec<_> = (0..self.encoder.feature_count()).collect();
            return Planes::given(
                "initial_planes",
                &spec.initial_planes,
                &self.classes,
                &self.encoder,
                &numbers,
            );
        }
        let mut start = Planes::zeros_for(self.classes.len(), &self.encoder)?;
        if let Some(spread) = spec.initial_spread {
            start.randomise(spread, &mut Random::new(spec.seed(), 0));
        }
        Ok(start)
    }

    fn resolved_features(&self) -> FeatureSpec {
        let FeatureSpec { level, tokenizer, ignored, .. } = self.features.clone();
        let has_text = self.encoder.roles().any(|(_, role)| role == Role::Text);
        FeatureSpec {
            level: level.or(Some(Level::Standard)),
            tokenizer: has_text.then(|| tokenizer.unwrap_or_default()),
            ignored,
            roles: self.encoder.roles().collect(),
        }
    }

    /// Scores one row from each of up to 10,000 even stretches of the training rows.
    fn measure(&self, predictor: &Predictor, observer: &dyn Observer) -> Result<Metrics> {
        let (data, mut random) = (&self.data, Random::new(0, 0));
        let count = data.rows.min(10_000);
        let pick =
            |nth| data.example((nth * data.rows + random.below(data.rows - count + 1)) / count);
        let examples: Vec<_> = (0..count).map(pick).collect();
        let mut evaluation = Evaluation::new(&predictor.classes);
        let mut products = vec![0.0; data.planes()];
        for rows in ranges(count, data.rows_between_reports()) {
            observer.advance(0)?;
            vectorised!(simd => for at in rows {
                prefetch_after(data, &examples, at);
                let Example { row, truth, weight } = examples[at];
                evaluation.see(truth, weight.into(), predictor.answer(simd, row, &mut products));
            });
        }
        Ok(evaluation.metrics())
    }
}

fn describe(goal: Goal, reason: StopReason, epochs: u32, averaged: bool) -> String {
    let epochs = if epochs == 1 { "1 epoch".into() } else { format!("{epochs} epochs") };
    let ending = match reason {
        StopReason::Converged => return format!("converged after {epochs}"),
        StopReason::Plateau => format!("stopped improving after {epochs}"),
        StopReason::MaxEpochs | StopReason::Diverged => format!("reached the cap of {epochs}"),
    };
    match goal {
        Goal::LeastLoss => ending,
        Goal::NoMistakes => format!(
            "did not converge: {ending} and found no separating plane; kept the {} weights",
            if averaged { "averaged" } else { "last" }
        ),
    }
}
