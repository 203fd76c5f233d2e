//! How a regression's score becomes the number that it predicts.

use serde::{Deserialize, Serialize};

use crate::kernel::exp;

/// An exponential soon gives absurd numbers, so it stops at this many times the highest target.
const HEADROOM: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Link {
    Identity,
    /// For targets that have never been negative.
    NonNegative,
    /// The score is the number's logarithm.
    Log {
        ceiling: f64,
    },
}

impl Link {
    pub fn log(highest_target: f64) -> Self {
        Self::Log { ceiling: HEADROOM * highest_target }
    }

    pub fn is_log(self) -> bool {
        matches!(self, Self::Log { .. })
    }

    pub fn is_sound(self) -> bool {
        !matches!(self, Self::Log { ceiling } if !(ceiling > 0.0 && ceiling.is_finite()))
    }

    #[inline(always)]
    pub fn number(self, score: f64) -> f64 {
        match self {
            Self::Identity => score,
            Self::NonNegative => score.max(0.0),
            Self::Log { ceiling } => exp(score.min(700.0)).min(ceiling),
        }
    }

    /// The score that a rule without a link should aim for.
    pub fn score(self, number: f64) -> f64 {
        match self {
            Self::Log { ceiling } => libm::log(number.max(1e-6 * ceiling)),
            _ => number,
        }
    }

    /// Makes room for a target that is learned. It may be a mistake, so a ceiling at most doubles.
    pub fn admit(&mut self, target: f64) {
        match self {
            Self::NonNegative if target < 0.0 => *self = Self::Identity,
            Self::Log { ceiling } => *ceiling = ceiling.max(HEADROOM * target.min(*ceiling)),
            _ => {}
        }
    }

    /// One that suits the mean of both links' scores, if there is any.
    pub fn merged(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Log { ceiling }, Self::Log { ceiling: other }) => {
                Some(Self::Log { ceiling: ceiling.max(other) })
            }
            (Self::Log { .. }, _) | (_, Self::Log { .. }) => None,
            _ => Some(if self == other { self } else { Self::Identity }),
        }
    }
}
