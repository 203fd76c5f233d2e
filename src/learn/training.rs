//! From samples and a spec to a predictor.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::auto::Choice;
use super::dataset::{Dataset, Encoding, Room};
use super::driver::{Goal, Observer, Run, StopReason, drive};
use super::held_out::HeldOut;
use super::live::Optimiser;
use super::planes::Planes;
use super::predictor::Scorer;
use super::probability::Probabilities;
use super::random::Random;
use super::rules::Setup;
use super::split::Groups;
use super::{Algorithm, Convergence, Evaluation, Loss, Metrics, Predictor, Spec};
use crate::data::{Batch, Complement, Role, Samples, Summary, Task};
use crate::error::{Invalid, Result, refuse};
use crate::features::{Encoder, FeatureSpec, Level};
use crate::kernel::vectorised;

/// Samples encoded for training. Jobs whose specs have the same recipe can share it.
pub struct Prepared {
    recipe: Recipe,
    encoder: Arc<Encoder>,
    pub(super) data: Dataset,
    pub(super) held_out: Option<Dataset>,
}

/// The parts of a spec that decide how samples are prepared.
#[derive(PartialEq)]
struct Recipe {
    features: FeatureSpec,
    classes: Vec<String>,
    class_weights: Vec<f64>,
    /// The validation fraction and the seed.
    split: Option<(f64, u64)>,
    keeps_features: bool,
}

impl Recipe {
    fn of(spec: &Spec, summary: &Summary) -> Result<Self> {
        let classes = spec.classes(summary)?;
        let (class_weights, split) = (
            spec.class_weights(&classes, summary),
            spec.validation_fraction.map(|f| (f, spec.seed())),
        );
        Ok(Self {
            features: spec.features.clone(),
            classes,
            class_weights,
            split,
            keeps_features: spec.keep_features,
        })
    }
}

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
    /// `earlier` is the version that the spec starts from.
    pub fn new(
        samples: &dyn Samples,
        summary: &Summary,
        spec: &Spec,
        earlier: Option<&Predictor>,
        room: &Room,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let kept = earlier.filter(|_| spec.keep_features).map(|earlier| earlier.encoder.clone());
        let Some(fraction) = spec.validation_fraction else {
            return Self::of_parts((samples, None), summary, spec, kept, room, observer);
        };
        let held_out = Groups::of(samples, &spec.classes(summary)?, spec)?
            .hold_out(samples, fraction, spec)?;
        if held_out.rows.is_empty() {
            refuse!(Invalid::field(
                "validation_fraction",
                "holds out no row of so few distinct ones; raise it or unset it"
            ));
        }
        Self::of_parts(
            (&Complement(&held_out), Some(&held_out)),
            summary,
            spec,
            kept,
            room,
            observer,
        )
    }

    /// Unless one is kept, the encoder is fitted on `training` alone.
    pub(super) fn of_parts(
        (training, held_out): (&dyn Samples, Option<&dyn Samples>),
        summary: &Summary,
        spec: &Spec,
        kept: Option<Arc<Encoder>>,
        room: &Room,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let recipe = Recipe::of(spec, summary)?;
        observer.begin_pass(None);
        let planes = Planes::count_for(recipe.classes.len());
        let fit = || Encoder::fit(&Counted(training), &summary.schema, &spec.features, planes);
        let encoder = kept.map_or_else(|| fit().map(Arc::new), Ok)?;
        Planes::check_size(planes, &encoder)?;
        observer.begin_pass(None);
        let encoding = || Encoding::new(&encoder, &recipe.classes, &recipe.class_weights);
        let data = Dataset::encode(training, &encoding(), room)?;
        let held_out = held_out
            .map(|rows| Dataset::encode(rows, &encoding().for_held_out_rows(), room))
            .transpose()?;
        Ok(Self { recipe, encoder, data, held_out })
    }

    pub fn is_in_memory(&self) -> bool {
        self.held_out.iter().chain([&self.data]).all(|data| data.blocks.is_in_memory())
    }

    /// Whether preparing the same samples for this spec would give the same result.
    pub fn suits(&self, summary: &Summary, spec: &Spec, earlier: Option<&Predictor>) -> bool {
        let kept = earlier.filter(|_| spec.keep_features);
        Recipe::of(spec, summary).is_ok_and(|recipe| recipe == self.recipe)
            && kept.is_none_or(|kept| kept.encoder.is_same(&self.encoder))
    }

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
        let task = if classes.is_empty() { Task::Regression } else { Task::Classification };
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
        let (mut evaluation, mut scorer, mut seen) =
            (Evaluation::new(&predictor.classes), Scorer::new(predictor), 0);
        data.pick((0..count).map(pick), |example| {
            let reading = Evaluation::read(
                scorer.score(example.row),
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
    let (mut products, mut scores) = (vec![0.0; planes.count()], vec![0.0; planes.count()]);
    let (rows, mut total) = ((0..data.rows).step_by(data.rows.div_ceil(256)), 0.0);
    data.pick(rows.clone(), |example| {
        vectorised!(simd => planes.score(simd, example.row, &mut products, &mut scores));
        total += scores.iter().map(|score| score.abs()).sum::<f64>();
        Ok(())
    })?;
    Ok(total / (rows.len() * planes.count()) as f64)
}

/// Leaves out rows of weight 0, which must not shape the encoder either.
struct Counted<'a>(&'a dyn Samples);

impl Samples for Counted<'_> {
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn scan(&self, rows: Range<usize>, visit: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        self.0.scan(rows, &mut |batch| {
            if batch.weights().is_none_or(|weights| weights.iter().all(|weight| weight > 0.0)) {
                return visit(batch);
            }
            let kept = (0..batch.rows()).filter(|&row| batch.weight(row) > 0.0);
            visit(&batch.take(&Vec::from_iter(kept.map(|row| row..row + 1))))
        })
    }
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
