//! ADALINE (Widrow and Hoff, 1960): gradient descent on J = ½Σ(t − u)².
//!
//! `w ← w + ηΣ(t − u)x` and `b ← b + ηΣ(t − u)`, summed over all rows or over a batch of them.

use super::{Method, Setup};
use crate::data::limits;
use crate::error::Result;
use crate::features::Level;
use crate::learn::dataset::Example;
use crate::learn::driver::{Goal, Plan};
use crate::learn::full_batch::{FullBatch, sum_steps};
use crate::learn::loss::{Gradient, Loss};
use crate::learn::mini_batch::MiniBatch;
use crate::learn::planes::Planes;
use crate::learn::random::Random;
use crate::learn::step::{Rule, Step};

pub(super) const METHOD: Method = Method {
    name: "adaline",
    goal: Goal::LeastLoss,
    regresses: true,
    averages: false,
    settings: &["learning_rate", "batch_size", "tolerance", "average", "initial weights"],
    plan,
};

fn plan<'a>(setup: Setup<'a, '_>) -> Result<Plan<'a>> {
    let (data, keep_history) = (setup.data, setup.keep_history);
    let batch = setup.spec.batch_size.map(|size| size as usize).filter(|&size| size < data.rows);
    let rate = match (setup.spec.learning_rate, batch) {
        (Some(rate), _) => rate,
        (None, None) => steepest_curvature(&setup)?.recip(),
        // Stable whichever rows a batch holds; the floor of 10 keeps single steps from being noisy.
        (None, Some(size)) => {
            (size.max(10) as f64 * data.largest_weight * (data.squared_radius + 1.0)).recip()
        }
    };
    setup.spec.learning_rate = Some(rate);
    // On raw features progress can be so slow that it would pass for convergence.
    if setup.spec.features.level == Some(Level::Raw) {
        setup.spec.tolerance.get_or_insert(0.0);
    }
    let rule = Gradient { loss: Loss::Squared, rate };
    let untrained = untrained_loss(&setup)?;
    Ok(match batch {
        // With a stable rate J only falls, whereas smaller batches leave it noisy.
        None => {
            let trainer = FullBatch::new(rule, data, setup.start, keep_history);
            Plan { ceiling: 1.001 * untrained, ..Plan::new(trainer) }
        }
        Some(1) => Plan { ceiling: 10.0 * untrained, ..setup.online(rule) },
        Some(size) => {
            let row_bytes = 8 * (data.numbers / data.rows) + 12 * data.planes() + 64;
            limits::JOB_MEMORY.check(size * row_bytes)?;
            let trainer = MiniBatch::new(rule, data, setup.start, keep_history, size);
            Plan { ceiling: 10.0 * untrained, ..Plan::new(trainer) }
        }
    })
}

/// J at zero or at the start, whichever is higher.
fn untrained_loss(Setup { data, start, observer, .. }: &Setup) -> Result<f64> {
    let mut at_zero = 0.0;
    data.blocks.scan_marks(|marks| {
        for mark in marks {
            let squares =
                if data.classes == 0 { mark.truth * mark.truth } else { data.planes() as f64 };
            at_zero += 0.5 * f64::from(mark.weight) * squares;
        }
    })?;
    if start.is_zero() {
        return Ok(at_zero);
    }
    Ok(sum_steps(&Gradient { loss: Loss::Squared, rate: 0.0 }, data, start, *observer)?
        .1
        .loss
        .max(at_zero))
}

/// The largest eigenvalue of J's Hessian, by power iteration. Descent is stable at any rate below
/// twice its reciprocal, so the estimate need only be within a half.
fn steepest_curvature(Setup { data, observer, .. }: &Setup) -> Result<f64> {
    /// Multiplies a plane by the Hessian, scaled down so that f32 cannot overflow.
    struct Hessian(f64);
    impl Rule for Hessian {
        #[inline(always)]
        fn step(&self, score: f64, _target: f64, example: &Example, _: &mut f32) -> Step {
            let step = self.0 * f64::from(example.weight) * score;
            Step::uniform(step, 0.0)
        }
    }

    let upper_bound = data.rows as f64 * data.largest_weight * (data.squared_radius + 1.0);
    let mut image = Planes::zeros(1, data.widths);
    image.randomise(1.0, &mut Random::new(0, 0));
    // The start's share of the steepest direction is about 1/√features, and must come to dominate.
    for _ in 0..(image.features() + 1).ilog2() / 2 + 6 {
        let direction = image.scaled(image.norm().recip());
        observer.begin_pass(None);
        image = sum_steps(&Hessian(upper_bound.recip()), data, &direction, *observer)?.0;
    }
    Ok(if image.norm() > 0.0 { image.norm() * upper_bound } else { upper_bound })
}
