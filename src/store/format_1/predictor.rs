//! Format 1's predictor, which also held the optimiser and the order of the columns.

use std::sync::Arc;

use serde::Deserialize;

use super::encoder::Encoder;
use crate::data::{Task, plain};
use crate::features::blocks::Welford;
use crate::live::{self, Learner};
use crate::model::{self, Calibration, Head, Multiclass, Planes};
use crate::store::Training;
use crate::train::{Algorithm, ClassWeights, Fitted, Loss, Objective, Support};

#[derive(Deserialize)]
pub struct Predictor {
    task: Task,
    encoder: Encoder,
    classes: Vec<String>,
    pub column_order: Arc<Vec<String>>,
    planes: WholePlanes,
    gain: f64,
    probabilities: Option<Calibration>,
    threshold: f64,
    optimiser: Optimiser,
}

#[derive(Deserialize)]
struct Optimiser {
    loss: Loss,
    /// Only a model that began empty had a softmax.
    is_joint: bool,
    /// The size of a usual score or error. If 0, the deviation of `targets`.
    unit: f64,
    targets: Welford,
    /// The curvature along each weight, as the exponent of an f32.
    #[serde(with = "plain", rename = "stiffness")]
    curvatures: Vec<u8>,
    #[serde(rename = "bias_stiffness")]
    bias_curvature: f64,
    usual_weight: f64,
    squares: Option<WholePlanes>,
}

#[derive(Deserialize)]
struct WholePlanes {
    #[serde(with = "plain")]
    dense: Vec<f32>,
    #[serde(with = "plain")]
    sparse: Vec<f32>,
    #[serde(with = "plain")]
    biases: Vec<f64>,
}

impl WholePlanes {
    fn convert(self) -> Result<Planes, &'static str> {
        let Self { dense, sparse, biases } = self;
        Planes::from_whole(dense, sparse, biases)
    }
}

impl Predictor {
    /// `training` is how its version was made, if that is known.
    pub fn convert(self, training: Option<&Training>) -> Result<Learner, &'static str> {
        let mut optimiser = self.optimiser;
        let squares = optimiser.squares.take().map(WholePlanes::convert).transpose()?;
        let multiclass =
            if optimiser.is_joint { Multiclass::Softmax } else { Multiclass::OneVsRest };
        let head = Head::new(self.classes, multiclass);
        let mut predictor = model::Predictor {
            encoder: Arc::new(self.encoder.convert()?),
            head,
            planes: self.planes.convert()?,
            gain: self.gain,
            calibration: self.probabilities,
            threshold: self.threshold,
        };
        if !predictor.is_sound() || predictor.head.task() != self.task {
            return Err("its parts do not fit together");
        }
        let is_trained = optimiser.bias_curvature > 0.0;
        let mut fitted = if is_trained || optimiser.is_joint {
            let class_weights = class_weights(&predictor, training);
            let support = optimiser.support(&predictor, &class_weights);
            let loss = optimiser.minimised_loss(training);
            Fitted {
                objective: Objective::adopt(&mut predictor, loss, class_weights),
                predictor,
                support,
            }
        } else {
            Fitted::given(predictor)
        };
        if fitted.predictor.head.is_number() && optimiser.unit == 0.0 {
            let deviation = optimiser.targets.deviation();
            fitted.support.target_deviation = (deviation > 0.0).then_some(deviation);
        }
        if !fitted.is_sound() {
            return Err("its parts do not fit together");
        }
        let optimiser = squares.map(|squares| live::Optimiser::resuming(&fitted, squares));
        Ok(Learner { fitted, optimiser })
    }
}

impl Optimiser {
    /// A rule that minimised no loss was given the squared hinge, with a unit of its own.
    fn minimised_loss(&self, training: Option<&Training>) -> Option<Loss> {
        let algorithm = training.and_then(|training| training.spec.algorithm);
        let is_passive_aggressive = matches!(algorithm, Some(Algorithm::PassiveAggressive(_)));
        (self.unit == 1.0 && !is_passive_aggressive).then_some(self.loss)
    }

    fn support(&self, predictor: &model::Predictor, class_weights: &ClassWeights) -> Support {
        let mut support = Support::default();
        if self.bias_curvature == 0.0 {
            return support;
        }
        let usual_curvature = self.loss.usual_curvature();
        support.dense = self.bias_curvature / usual_curvature;
        support.rows = (support.dense / self.usual_weight).round();
        // It kept the plain mean of the weights. Where classes are balanced, the mean in which
        // heavier rows count for more is about half the largest.
        let largest_class_weight = class_weights.0.iter().copied().fold(0.0, f64::max);
        support.usual_weight = Some(self.usual_weight.max(largest_class_weight / 2.0));
        if predictor.head.is_number() {
            support.target_deviation = Some(self.unit);
        }
        let exponents = self.curvatures.iter().skip(predictor.planes.widths().dense);
        let curvatures = exponents.map(|&exponent| f32::from_bits(u32::from(exponent) << 23));
        support.set_sparse(curvatures.map(|curvature| curvature / usual_curvature as f32));
        support
    }
}

/// They were not kept, but the probabilities' offsets undo them, and the spec asked for them.
fn class_weights(predictor: &model::Predictor, training: Option<&Training>) -> ClassWeights {
    if let Some(Calibration::Softmax { offsets, .. }) = &predictor.calibration {
        return ClassWeights(
            offsets.iter().map(|&offset| libm::exp(-offset.clamp(-30.0, 30.0))).collect(),
        );
    }
    let Some(Training { spec, metrics, .. }) = training else { return ClassWeights::default() };
    let rows_of = |label: &str| {
        metrics
            .classes
            .iter()
            .find(|class| class.label == label)
            .map_or(0, |class| class.rows.min(1 << 40))
    };
    spec.classes.class_weights(&predictor.head, rows_of)
}
