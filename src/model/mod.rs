//! What answers for a row: a head, planes and a calibration. It never knows how it was trained.

mod calibration;
mod explain;
mod given;
mod head;
mod leaf_sums;
mod link;
mod planes;
mod predictor;
mod stored_planes;
mod top;
mod weights;

pub use calibration::{Calibration, Threshold, softmax};
pub use explain::{Asked, Detail, predict};
pub use given::{GivenWeights, Plane, given_planes};
pub use head::{Answer, Head, Multiclass, PlaneTargets, Target};
pub use link::Link;
pub use planes::{PlaneSource, Planes, Scorer, check_size};
pub use predictor::{Assessor, Needs, Predictor, Scored};
pub use top::greatest;
pub use weights::{Curve, PlaneCurve, Units, curve, strongest, weights};
