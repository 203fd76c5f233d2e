//! Numbers at the precision that they were sent in. NaN is missing.

use serde::{Deserialize, Serialize};

use super::plain;
use crate::kernel::vectorised;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Numbers {
    F32(#[serde(with = "plain")] Vec<f32>),
    F64(#[serde(with = "plain")] Vec<f64>),
}

/// Compiles an expression for both precisions.
macro_rules! with_numbers {
    ($numbers:expr, $values:ident => $body:expr) => {
        match $numbers {
            $crate::data::Numbers::F32($values) => $body,
            $crate::data::Numbers::F64($values) => $body,
        }
    };
}
pub(crate) use with_numbers;

pub trait Float: Copy + PartialOrd + std::ops::AddAssign {
    fn wide(self) -> f64;
    fn narrow(self) -> f32;
    /// Whether weights, which are f32, cannot work with it.
    fn is_too_large(self) -> bool;
    fn is_missing(self) -> bool;
}

macro_rules! float {
    ($float:ty, $variant:ident) => {
        impl Float for $float {
            fn wide(self) -> f64 {
                self as f64
            }
            fn narrow(self) -> f32 {
                self as f32
            }
            fn is_too_large(self) -> bool {
                self.abs() > f32::MAX as Self
            }
            fn is_missing(self) -> bool {
                self.is_nan()
            }
        }

        impl From<Vec<$float>> for Numbers {
            fn from(values: Vec<$float>) -> Self {
                Self::$variant(values)
            }
        }
    };
}
float!(f32, F32);
float!(f64, F64);

impl Numbers {
    pub fn len(&self) -> usize {
        with_numbers!(self, values => values.len())
    }

    pub fn bytes(&self) -> &[u8] {
        with_numbers!(self, values => bytemuck::cast_slice(values))
    }

    #[inline]
    pub fn get(&self, at: usize) -> f64 {
        with_numbers!(self, values => values[at].wide())
    }

    pub fn iter(&self) -> impl Iterator<Item = f64> {
        (0..self.len()).map(|at| self.get(at))
    }

    pub fn count_missing(&self) -> usize {
        with_numbers!(self, values => count(values, Float::is_missing))
    }

    /// Counted from the start of `among`.
    pub fn first_missing(&self, among: std::ops::Range<usize>) -> Option<usize> {
        with_numbers!(self, values => first(&values[among], Float::is_missing))
    }

    pub fn first_too_large(&self) -> Option<usize> {
        with_numbers!(self, values => first(values, Float::is_too_large))
    }
}

fn count<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> usize {
    // 32-bit counters fill the same vector lanes as the numbers.
    let count_part = |part: &[T]| {
        vectorised!(_simd => {
         let mut count = 0u32;
         for &value in part { count += u32::from(test(value)); }
         count
        })
    };
    values.chunks(1 << 30).map(|part| count_part(part) as usize).sum()
}

/// Counting vectorises and searching does not, so the usual case of no match only counts.
fn first<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> Option<usize> {
    if count(values, &test) == 0 { None } else { values.iter().position(|&value| test(value)) }
}

/// Joins some stretches of a list.
pub(super) fn gather<T: Copy>(
    values: &[T],
    stretches: impl Iterator<Item = std::ops::Range<usize>>,
) -> Vec<T> {
    let mut gathered = Vec::new();
    stretches.for_each(|stretch| gathered.extend_from_slice(&values[stretch]));
    gathered
}
