//! Checked numbers, and the algorithms' settings as a request names them.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::Loss;
use crate::error::Invalid;

macro_rules! checked_number {
    ($(#[$doc:meta])* $name:ident, $least:expr, $wanted:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name(pub(in crate::train) f64);

        impl $name {
            pub fn parse(field: &'static str, value: Option<f64>) -> Result<Option<Self>, Invalid> {
                match value {
                    Some(value) if !($least..=f64::from(f32::MAX)).contains(&value) => {
                        Err(Invalid::field(field, format!("is {value:?}; it must be {}", $wanted)))
                    }
                    _ => Ok(value.map(Self)),
                }
            }

            /// For a default, or what a job has worked out.
            pub fn chosen(value: f64) -> Self {
                Self(value)
            }

            pub fn get(self) -> f64 {
                self.0
            }
        }
    };
}

checked_number!(
    /// A finite number above zero.
    Positive, f64::MIN_POSITIVE, "finite and above zero"
);
checked_number!(
    /// A finite number that is not below zero.
    NonNegative, 0.0, "finite and 0 or more"
);

pub fn at_least_one(
    field: &'static str,
    value: Option<u32>,
) -> Result<Option<NonZeroU32>, Invalid> {
    if value == Some(0) {
        return Err(Invalid::field(field, "is 0; it must be 1 or more"));
    }
    Ok(value.and_then(NonZeroU32::new))
}

/// Each algorithm takes its own parameters out of these, and any that is left over is refused.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub learning_rate: Option<f64>,
    pub tolerance: Option<f64>,
    pub average: Option<bool>,
    pub batch_size: Option<u32>,
    pub margin: Option<f64>,
    pub loss: Option<Loss>,
    pub l1: Option<f64>,
    pub l2: Option<f64>,
    pub adaptive: Option<bool>,
    pub aggressiveness: Option<f64>,
    pub epsilon: Option<f64>,
    pub one_vs_rest: Option<bool>,
}

impl Settings {
    pub fn take_learning_rate(&mut self) -> Result<Option<Positive>, Invalid> {
        Positive::parse("learning_rate", self.learning_rate.take())
    }

    /// With `epsilon` as Huber's threshold.
    pub fn take_loss(&mut self) -> Result<Option<Loss>, Invalid> {
        let Some(Loss::Huber(_)) = self.loss else { return Ok(self.loss.take()) };
        let threshold = Positive::parse("epsilon", self.epsilon.take())?;
        Ok(self.loss.take().map(|_| Loss::Huber(threshold.map_or(0.0, Positive::get))))
    }

    /// The inverse of [`take_loss`](Self::take_loss).
    pub fn of_loss(loss: Option<Loss>) -> Self {
        let epsilon = if let Some(Loss::Huber(size)) = loss { Some(size) } else { None };
        Self { loss, epsilon: epsilon.filter(|&size| size > 0.0), ..Self::default() }
    }

    pub fn take_tolerance(&mut self) -> Result<Option<NonNegative>, Invalid> {
        NonNegative::parse("tolerance", self.tolerance.take())
    }

    /// The name of one that is set.
    pub fn leftover(&self) -> Option<&'static str> {
        let settings = [
            ("tolerance", self.tolerance.is_some()),
            ("batch_size", self.batch_size.is_some()),
            ("margin", self.margin.is_some()),
            ("learning_rate", self.learning_rate.is_some()),
            // An algorithm that cannot average does as it is asked by not averaging.
            ("average", self.average == Some(true)),
            ("loss", self.loss.is_some()),
            ("l1", self.l1.is_some()),
            ("l2", self.l2.is_some()),
            ("adaptive", self.adaptive.is_some()),
            ("aggressiveness", self.aggressiveness.is_some()),
            ("epsilon", self.epsilon.is_some()),
            ("one_vs_rest", self.one_vs_rest.is_some()),
        ];
        settings.into_iter().find(|&(_, is_set)| is_set).map(|(name, _)| name)
    }
}
