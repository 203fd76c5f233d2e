//! From prepared samples and a spec to a predictor.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Prepared;
use super::auto::Choice;
use super::dataset::Dataset;
use super::driver::{Goal, Observer, Run, StopReason, drive};
use super::held_out::HeldOut;
use super::live::Optimiser;
use super::planes::Planes;
use super::predictor::Assessor;
use super::probability::Probabilities;
use super::random::Random;
use super::rules::Setup;
use super::{Algorithm, Convergence, Evaluation, Loss, Metrics, Predictor, Spec};
use crate::data::{Role, Task};
use crate::error::Result;
use crate::features::{FeatureSpec, Level};
use crate::kernel::vectorised;

pub struct Trained {
    pub predictor: Predictor,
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

impl Prepared {
    pub fn train(
        &self,
        Choice { mut spec, held_out }: Choice,
        earlier: Option<&Predictor>,
        observer: &dyn Observer,
    ) -> Result<Trained> {
        let (method, data) = (spec.method(), &self.data);
        let keep_history = spec.average.unwrap_or(method.averages);
        let start = earlier.map_or_else(
            || self.start(&spec),
            |earlier| Ok(earlier.planes_for(&self.encoder, &self.recipe.classes)),
        )?;
        let began_at_zero = start.is_zero();
        let plan = (method.plan)(Setup { spec: &mut spec, data, start, keep_history, observer })?;
        let (gain, has_log_odds) = (plan.gain, plan.has_log_odds);
        let run = drive(plan, &spec, data, self.held_out.as_ref(), observer)?;

        let separated_two = run.stop_reason == StopReason::Converged && data.classes == 2;
        let report = Report {
            stop_reason: run.stop_reason,
            epochs: run.epochs,
            message: describe(&spec, &run),
            convergence: (spec.algorithm == Some(Algorithm::Perceptron) && separated_two)
                .then(|| Convergence::of(&run, data, began_at_zero))
                .transpose()?,
        };
        let own =
            self.held_out.as_ref().map(|rows| HeldOut::score(rows, &run.planes, gain, observer));
        let held_out = own.transpose()?.or(held_out);
        spec.probability_slope = spec.probability_slope.or_else(|| held_out.as_ref()?.slope());
        let probabilities = match spec.probability_slope {
            Some(slope) => Some(Probabilities::calibrated(slope, &data.class_weights)),
            None if has_log_odds && data.class_weights.is_empty() => Some(Probabilities::LogOdds),
            // Class weights shift the log odds of two classes by a known amount.
            None => (has_log_odds && data.classes == 2)
                .then(|| Probabilities::calibrated(1.0, &data.class_weights)),
        };
        let threshold =
            spec.threshold.map_or(Ok(0.0), |threshold| threshold.score(probabilities.as_ref()))?;
        let (encoder, classes) = (self.encoder.clone(), self.recipe.classes.clone());
        let validation_metrics =
            held_out.map(|rows| rows.metrics(&classes, probabilities.as_ref(), threshold));
        let (optimiser, classes) =
            (self.optimiser(&spec, &run.planes, gain, has_log_odds)?, Arc::new(classes));
        let task = Task::with_classes(&classes);
        let predictor = Predictor {
            task,
            encoder,
            classes,
            column_order: Arc::default(),
            planes: run.planes,
            gain,
            probabilities,
            threshold,
            optimiser,
        };

        let spec = Spec {
            features: self.resolved_features(),
            shuffle: Some(spec.shuffles()),
            seed: Some(spec.seed()),
            average: method.settings.contains(&"average").then_some(run.averaged),
            ..spec
        };
        Ok(Trained {
            training_metrics: self.measure(&predictor, observer)?,
            validation_metrics,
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
                &self.recipe.classes,
                &self.encoder,
                &numbers,
            );
        }
        let mut start = Planes::zeros(self.data.planes(), self.data.widths);
        if let Some(spread) = spec.initial_spread {
            start.randomise(spread, &mut Random::new(spec.seed(), 0));
        }
        Ok(start)
    }

    /// What it takes to go on learning from these planes.
    fn optimiser(
        &self,
        spec: &Spec,
        planes: &Planes,
        gain: f64,
        has_log_odds: bool,
    ) -> Result<Optimiser> {
        let data = &self.data;
        let loss = match spec.algorithm {
            _ if has_log_odds => Loss::Log,
            _ if data.classes == 0 => Loss::Squared,
            Some(Algorithm::Adaline | Algorithm::Ridge) => Loss::Squared,
            _ => spec.loss.unwrap_or(Loss::SquaredHinge),
        };
        // A mistake-driven rule's scores have no natural size, so a typical one stands for a margin of 1.
        let unit = if spec.method().goal == Goal::NoMistakes {
            gain * typical_score(data, planes)?
        } else {
            data.target_deviation
        };
        let curvatures = data.curvatures(loss, spec.l2.unwrap_or(1.0))?;
        let unit = if unit > 0.0 { unit } else { 1.0 };
        Ok(Optimiser::new(loss, unit, curvatures, (data.rows, data.mean_weight)))
    }

    fn resolved_features(&self) -> FeatureSpec {
        let given = self.recipe.features.clone();
        let has_text = self.encoder.roles().any(|(_, role)| role == Role::Text);
        FeatureSpec {
            level: given.level.or(Some(Level::Standard)),
            tokenizer: has_text.then(|| given.tokenizer.unwrap_or_default()),
            roles: self.encoder.roles().collect(),
            ..given
        }
    }

    /// Scores one row from each of up to 10,000 even stretches of the training rows.
    fn measure(&self, predictor: &Predictor, observer: &dyn Observer) -> Result<Metrics> {
        let (data, mut random) = (&self.data, Random::new(0, 0));
        let count = data.rows.min(10_000);
        let pick = |nth| (nth * data.rows + random.below(data.rows - count + 1)) / count;
        let (mut evaluation, mut assessor, mut seen) =
            (Evaluation::new(&predictor.classes), Assessor::new(predictor), 0);
        data.pick((0..count).map(pick), |example| {
            let reading = Evaluation::read(
                assessor.score(example.row),
                example.truth,
                data.classes,
                predictor.threshold,
            );
            evaluation.see(example.truth, data.own_weight(example), reading);
            seen += 1;
            if seen % 64 == 0 { observer.advance(0) } else { Ok(()) }
        })?;
        Ok(evaluation.metrics())
    }
}

fn typical_score(data: &Dataset, planes: &Planes) -> Result<f64> {
    let mut scorer = planes.scorer(1.0);
    let (rows, mut total) = ((0..data.rows).step_by(data.rows.div_ceil(256)), 0.0);
    data.pick(rows.clone(), |example| {
        let scores = vectorised!(simd => scorer.score(simd, example.row));
        total += scores.iter().map(|score| score.abs()).sum::<f64>();
        Ok(())
    })?;
    Ok(total / (rows.len() * planes.count()) as f64)
}

fn describe(spec: &Spec, run: &Run) -> String {
    let epochs = if run.epochs == 1 { "1 epoch".into() } else { format!("{} epochs", run.epochs) };
    let ending = match run.stop_reason {
        StopReason::Converged => return format!("converged after {epochs}"),
        StopReason::Validation => {
            return format!(
                "stopped after {epochs}, and kept the one that did best on the held-out rows"
            );
        }
        StopReason::Plateau => format!("stopped improving after {epochs}"),
        StopReason::MaxEpochs | StopReason::Diverged => format!("reached the cap of {epochs}"),
    };
    let kept = if run.averaged { "averaged" } else { "last" };
    match spec.method().goal {
        Goal::NoMistakes => format!(
            "did not converge: {ending} and found no separating plane; kept the {kept} weights"
        ),
        _ if spec.features.level == Some(Level::Raw) => {
            format!("{ending}; standard features converge far sooner")
        }
        Goal::LeastLoss | Goal::Solution => ending,
    }
}
