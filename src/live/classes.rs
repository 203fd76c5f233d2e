//! Classes that join a model while it learns.

use std::sync::Arc;

use super::{LearnSpec, Optimiser};
use crate::data::order_classes;
use crate::kernel::exp;
use crate::model::{Calibration, Head, Multiclass, PlaneSource, Target};
use crate::train::{AlgorithmName, ClassWeights, Fitted, Loss};

/// Gives a new label a class.
pub fn add(label: &str, fitted: &mut Fitted, optimiser: &mut Optimiser, spec: LearnSpec) -> Target {
    let predictor = &mut fitted.predictor;
    match &mut predictor.head {
        Head::Number(_) => {}
        Head::OneClass(classes) => {
            // Nothing is learned from one class, so two can still take their usual order.
            let labels = classes.iter().cloned().chain([label.into()]).collect();
            let classes = order_classes(labels, None).unwrap_or_default();
            predictor.head = Head::new(classes, Multiclass::Softmax);
            if predictor.head.is_binary() && spec.algorithm() == AlgorithmName::Sgd {
                predictor.calibration = Some(Calibration::softmax(1.0, &[]));
            }
        }
        Head::TwoClasses(_) => add_third(label, fitted, optimiser),
        Head::OneVsRest(classes) | Head::Softmax(classes) => {
            Arc::make_mut(classes).push(label.into());
            let lowest = optimiser.scores_of_mean_row(&predictor.planes).fold(f64::MAX, f64::min);
            predictor.planes.push(lowest);
            optimiser.add_plane();
        }
    }
    Target::of_class(fitted.predictor.head.position(label).unwrap_or_default())
}

/// Gives each of two classes a plane, and the third one that does not win yet. One of the two always
/// scores 0 or more, and the positive one goes first so that it still wins a tie.
fn add_third(label: &str, fitted: &mut Fitted, optimiser: &mut Optimiser) {
    let Fitted { predictor, objective, .. } = fitted;
    let is_softmax = objective.loss == Loss::Log;
    let slope = objective.slope.unwrap_or(1.0);
    let negative_weight = objective.class_weights.of(Target::of_class(0));
    let mut positive_weight = objective.class_weights.of(Target::of_class(1));

    // Many classes have no threshold. It moves into the bias, and a class weight holds it there.
    let threshold = std::mem::take(&mut predictor.threshold);
    predictor.planes.biases[0] -= threshold / predictor.gain;
    let log_odds = if is_softmax { slope * threshold } else { 2.0 * threshold };
    positive_weight *= exp(-log_odds.clamp(-10.0, 10.0));
    objective.class_weights = ClassWeights(vec![positive_weight, negative_weight]);

    // A softmax goes by the difference between the two scores, so each gets half.
    let share = if is_softmax { 0.5 } else { 1.0 };
    if let Some(calibration) = &predictor.calibration {
        let negative = -libm::log(negative_weight);
        let positive = negative + calibration.binary_offset() + calibration.slope() * threshold;
        let slope = calibration.slope() / (2.0 * share);
        predictor.calibration =
            Some(Calibration::Softmax { slope, offsets: vec![positive, negative] });
    }
    let source = |scale| vec![PlaneSource { plane: 0, scale }];
    predictor.planes = predictor.planes.combined(&[source(share), source(-share), Vec::new()]);
    predictor.planes.biases[2] = -1.0 / (slope * predictor.gain);
    optimiser.split_plane();

    let classes: Vec<_> =
        predictor.head.classes().iter().rev().cloned().chain([label.into()]).collect();
    let multiclass = if is_softmax { Multiclass::Softmax } else { Multiclass::OneVsRest };
    predictor.head = Head::new(classes, multiclass);
}
