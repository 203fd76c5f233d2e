//! Where a job's weights begin.

use serde::{Deserialize, Serialize};

use super::warm_start::warm_start;
use super::{Positive, Random};
use crate::error::{Error, Invalid, Result};
use crate::features::Encoder;
use crate::model::{Head, Plane, Planes, Predictor, given_planes};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Start {
    Planes(Vec<Plane>),
    /// Drawn uniformly from ±`spread`.
    Random {
        spread: Positive,
    },
    Version {
        number: u32,
        keeps_features: bool,
    },
}

impl Start {
    /// From a request's fields, of which one at most may be set.
    pub fn parse(
        planes: Vec<Plane>,
        spread: Option<f64>,
        version: Option<u32>,
        keeps_features: bool,
    ) -> Result<Option<Self>, Invalid> {
        if keeps_features && version.is_none() {
            return Err(Invalid::field(
                "keep_features",
                "needs an initial_version to take them from",
            ));
        }
        match (planes.is_empty(), Positive::parse("initial_spread", spread)?, version) {
            (true, None, None) => Ok(None),
            (false, None, None) => Ok(Some(Self::Planes(planes))),
            (true, Some(spread), None) => Ok(Some(Self::Random { spread })),
            (true, None, Some(number)) => Ok(Some(Self::Version { number, keeps_features })),
            _ => {
                Err(Invalid::field("spec", "has more than one kind of initial weights; choose one"))
            }
        }
    }

    /// The field of a spec that asks for it.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Planes(_) => "initial_planes",
            Self::Random { .. } => "initial_spread",
            Self::Version { .. } => "initial_version",
        }
    }

    /// `earlier` is the version that it names, if it names one.
    pub fn planes(
        &self,
        encoder: &Encoder,
        head: &Head,
        earlier: Option<&Predictor>,
        seed: u64,
    ) -> Result<Planes> {
        match self {
            Self::Planes(planes) => {
                let numbers: Vec<_> = (0..encoder.feature_count()).collect();
                given_planes("initial_planes", planes, head, encoder, &numbers)
            }
            Self::Random { spread } => {
                Ok(Random::new(seed, 0).planes(head.planes(), encoder.widths(), spread.get()))
            }
            Self::Version { number, .. } => {
                let unloaded = || Error::Internal(format!("version {number} was not loaded"));
                Ok(warm_start(earlier.ok_or_else(unloaded)?, encoder, head))
            }
        }
    }
}
