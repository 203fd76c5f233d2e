//! The loss's first and second derivatives, for a block of rows at a time.

use crate::features::blocks::BLOCK_ROWS;
use crate::kernel::exp;
use crate::model::{Head, Target};
use crate::train::{Dataset, Loss};

/// One plane's number for each row of a block.
pub type Numbers = [f32; BLOCK_ROWS];

/// A booster keeps its scores as f32, in units that make them about size 1.
#[derive(Clone, Copy)]
pub struct Scale {
    pub origin: f64,
    pub unit: f64,
}

impl Scale {
    pub fn of(data: &Dataset, loss: Loss) -> Self {
        if data.head.is_number() && !loss.has_log_link() {
            Self { origin: data.mean_target(), unit: data.error_scale(loss) }
        } else {
            Self { origin: 0.0, unit: 1.0 }
        }
    }

    pub fn narrow(self, score: f64) -> f32 {
        ((score - self.origin) / self.unit).clamp(-1e18, 1e18) as f32
    }

    #[inline(always)]
    pub fn widen(self, score: f32) -> f64 {
        self.origin + self.unit * f64::from(score)
    }
}

/// Each plane's, without the rows' weights.
pub struct Derivatives {
    pub gradients: Vec<Numbers>,
    pub curvatures: Vec<Numbers>,
}

impl Derivatives {
    pub fn new(planes: usize) -> Self {
        let zeros = vec![[0.0; BLOCK_ROWS]; planes];
        Self { gradients: zeros.clone(), curvatures: zeros }
    }

    #[inline(always)]
    pub fn take(
        &mut self,
        (head, loss, scale): (&Head, Loss, Scale),
        scores: &[Numbers],
        targets: &[Target; BLOCK_ROWS],
    ) {
        let [scores] = scores else { return self.take_of_softmax(scores, targets) };
        let (gradients, curvatures) = (&mut self.gradients[0], &mut self.curvatures[0]);
        let (plane_targets, per_unit) = (head.plane_targets(), scale.unit.recip());
        loss.specialised(
            BLOCK_ROWS,
            #[inline(always)]
            |loss, row| {
                let at = loss.at(scale.widen(scores[row]), plane_targets.at(0, targets[row]));
                gradients[row] = (at.gradient * per_unit) as f32;
                curvatures[row] = at.curvature as f32;
            },
        );
    }

    #[inline(always)]
    fn take_of_softmax(&mut self, scores: &[Numbers], targets: &[Target; BLOCK_ROWS]) {
        let mut highest = scores[0];
        for scores in scores {
            for row in 0..BLOCK_ROWS {
                highest[row] = if scores[row] > highest[row] { scores[row] } else { highest[row] };
            }
        }
        let mut totals = [0.0f32; BLOCK_ROWS];
        for (scores, odds) in scores.iter().zip(&mut self.gradients) {
            for row in 0..BLOCK_ROWS {
                // Smaller odds would be subnormal, which is slow.
                let below = scores[row] - highest[row];
                odds[row] = exp(f64::from(if below > -30.0 { below } else { -30.0 })) as f32;
                totals[row] += odds[row];
            }
        }
        let mut classes = [0; BLOCK_ROWS];
        for row in 0..BLOCK_ROWS {
            (totals[row], classes[row]) = (totals[row].recip(), targets[row].class() as u32);
        }
        for ((gradients, curvatures), class) in
            self.gradients.iter_mut().zip(&mut self.curvatures).zip(0..)
        {
            for row in 0..BLOCK_ROWS {
                let probability = gradients[row] * totals[row];
                gradients[row] = probability - if classes[row] == class { 1.0 } else { 0.0 };
                curvatures[row] = probability * (1.0 - probability);
            }
        }
    }
}
