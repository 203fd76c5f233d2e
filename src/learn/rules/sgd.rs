//! Stochastic gradient descent on Σ loss + ½·l2·‖w‖² + l1·‖w‖₁, with a rate for each weight
//! (AdaGrad: Duchi, Hazan and Singer, 2011) or one for all.

use super::{Method, Setup};
use crate::error::{Invalid, Result, refuse};
use crate::learn::driver::{Goal, Plan};
use crate::learn::loss::{Gradient, Loss};
use crate::learn::online::Online;
use crate::learn::rates::Descent;

pub(super) const METHOD: Method = Method {
    name: "sgd",
    goal: Goal::LeastLoss,
    regresses: true,
    averages: false,
    settings: &["learning_rate", "loss", "l1", "l2", "adaptive", "tolerance", "initial weights"],
    plan,
};

fn plan<'a>(Setup { spec, data, start, .. }: Setup<'a, '_>) -> Result<Plan<'a>> {
    let loss = *spec.loss.get_or_insert(if data.classes == 0 { Loss::Squared } else { Loss::Log });
    if data.classes == 0 && loss != Loss::Squared {
        refuse!(Invalid::field("loss", "must be squared for regression"));
    }
    let adaptive = *spec.adaptive.get_or_insert(true);
    // An adaptive rate is how far a weight first moves, so it follows the scales of row and target.
    let rate = *spec.learning_rate.get_or_insert(match adaptive {
        true => data.target_deviation / (loss.curvature() * data.mean_squared_norm.max(1.0)).sqrt(),
        false => 0.25 / (loss.curvature() * data.largest_weight * (data.squared_radius + 1.0)),
    });
    let descent = Descent {
        rate,
        adaptive,
        l1: *spec.l1.get_or_insert(0.0),
        // Short rows, such as texts, need large weights.
        l2: *spec.l2.get_or_insert((0.1 * data.mean_squared_norm).clamp(0.1, 1.0)),
    };
    if spec.max_epochs.is_none() {
        spec.patience.get_or_insert(5);
    }
    let start = if spec.gives_start() { start } else { data.flat_planes(loss) };
    let untrained =
        data.mean_weight * (data.rows * data.planes()) as f64 * data.target_deviation.powi(2);
    // From nothing, each weight's first step is a whole `rate` long, which would undo given weights.
    // An epoch near a fit leaves squared gradients that add up to about the curvature.
    let squares = (adaptive && spec.gives_start())
        .then(|| data.curvature_planes(loss, descent.l2))
        .transpose()?;
    let squares = squares
        .map(|curvatures| curvatures.scaled(data.mean_weight * data.target_deviation.powi(2)));
    let trainer =
        Online::new(Gradient { loss, rate: if adaptive { 1.0 } else { rate } }, data, start, false)
            .descending(descent, squares);
    Ok(Plan {
        ceiling: if spec.gives_start() { f64::MAX } else { 100.0 * untrained },
        has_log_odds: loss == Loss::Log,
        ..Plan::new(trainer)
    })
}
