//! A predictor, with what it takes to train it further.

use serde::{Deserialize, Serialize};

use super::{ClassWeights, Loss, Objective, Support};
use crate::model::Predictor;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fitted {
    pub predictor: Predictor,
    pub objective: Objective,
    pub support: Support,
}

impl Fitted {
    /// For weights that were set by hand. If they are all zero, there is nothing to preserve.
    pub fn given(mut predictor: Predictor) -> Self {
        let (loss, support) = if predictor.planes.has_zero_weights() {
            (Some(Loss::Log), Support::default())
        } else {
            (None, Support::assumed(predictor.planes.widths()))
        };
        let objective = Objective::adopt(&mut predictor, loss, ClassWeights::default());
        Self { predictor, objective, support }
    }

    /// Whether its parts fit together, which those from a file might not.
    pub fn is_sound(&self) -> bool {
        self.predictor.is_sound()
            && self.objective.is_sound(&self.predictor.head)
            && self.objective.monotone.is_sound(self.predictor.planes.features())
            && self.support.is_sound(self.predictor.planes.widths())
    }
}
