//! What a version's weights minimise. It is stored with the version, so that `Learn` goes on from
//! where the job stopped and not towards some other optimum.

use serde::{Deserialize, Serialize};

use super::loss::cross_entropy;
use super::{Loss, Monotone};
use crate::model::{Calibration, Head, Multiclass, Predictor, Target};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objective {
    pub loss: Loss,
    pub class_weights: ClassWeights,
    /// The link: the loss is taken of this × the score. It is unknown if the scores have no natural
    /// size, as after a mistake-driven rule.
    pub slope: Option<f64>,
    pub monotone: Monotone,
}

/// What each class's rows' weights are multiplied by. A class past the end counts once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClassWeights(pub Vec<f64>);

impl ClassWeights {
    #[inline]
    pub fn of(&self, target: Target) -> f64 {
        self.0.get(target.class()).copied().unwrap_or(1.0)
    }

    pub fn are_equal(&self) -> bool {
        self.0.is_empty()
    }

    pub fn calibration(&self, slope: f64) -> Calibration {
        Calibration::softmax(slope, &self.0)
    }
}

impl Objective {
    pub fn new(loss: Loss, class_weights: ClassWeights) -> Self {
        Self { loss, class_weights, slope: Some(1.0), monotone: Monotone::default() }
    }

    /// That of a finished predictor, whose weights minimised `loss`, or no loss in particular.
    ///
    /// With probabilities it is their log loss, as any other would let the scores drift from their
    /// calibration. More than two classes then compete in a softmax, which it sets as the head.
    pub fn adopt(
        predictor: &mut Predictor,
        loss: Option<Loss>,
        class_weights: ClassWeights,
    ) -> Self {
        let slope = match (&predictor.calibration, loss) {
            _ if predictor.head.is_number() => {
                return Self::new(
                    loss.filter(|loss| loss.can_regress()).unwrap_or(Loss::Squared),
                    class_weights,
                );
            }
            (Some(Calibration::LogOdds), _) => return Self::new(Loss::Log, class_weights),
            (None, Some(loss)) => return Self::new(loss, class_weights),
            (Some(Calibration::Softmax { slope, .. }), _) => Some(*slope),
            (None, None) => None,
        };
        predictor.head = predictor.head.with(Multiclass::Softmax);
        Self { slope, ..Self::new(Loss::Log, class_weights) }
    }

    pub fn is_sound(&self, head: &Head) -> bool {
        let is_positive = |number: &f64| number.is_finite() && *number > 0.0;
        self.slope.iter().all(is_positive)
            && self.class_weights.0.iter().all(is_positive)
            && self.class_weights.0.len() <= head.classes().len()
            && self.loss.is_sound()
            && if head.is_number() { self.loss.can_regress() } else { self.loss.can_classify() }
            && self.loss.has_log_link() == head.link().is_log()
            && (!head.is_softmax() || self.loss == Loss::Log)
    }

    /// Replaces `gradients` with the loss's derivative on each plane, by `slope` × its score.
    #[inline(always)]
    pub fn gradients(&self, head: &Head, scores: &[f64], target: Target, gradients: &mut Vec<f64>) {
        let slope = self.slope.unwrap_or(1.0);
        gradients.clear();
        gradients.extend(scores.iter().map(|score| slope * score));
        if head.is_softmax() {
            cross_entropy(gradients, target.class());
            return;
        }
        let targets = head.plane_targets();
        for (plane, score) in gradients.iter_mut().enumerate() {
            *score = self.loss.at(*score, targets.at(plane, target)).gradient;
        }
    }
}
