//! Sparse rows, whose indices are 64-bit names.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::numbers::{Float, gather};
use super::{Numbers, plain, with_numbers};
use crate::error::Invalid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Indices {
    U32(#[serde(with = "plain")] Vec<u32>),
    U64(#[serde(with = "plain")] Vec<u64>),
}

impl From<Vec<u32>> for Indices {
    fn from(indices: Vec<u32>) -> Self {
        Self::U32(indices)
    }
}

impl From<Vec<u64>> for Indices {
    /// Halves the size where every index allows it.
    fn from(indices: Vec<u64>) -> Self {
        if indices.iter().fold(0, |bits, index| bits | index) >> 32 == 0 {
            Self::U32(indices.iter().map(|&index| index as u32).collect())
        } else {
            Self::U64(indices)
        }
    }
}

/// Compiles an expression for each width of index and of value.
macro_rules! with_sparse {
    ($sparse:expr, $indices:ident, $values:ident => $body:expr) => {
        match $sparse.indices() {
            $crate::data::Indices::U32($indices) => {
                $crate::data::with_numbers!($sparse.values(), $values => $body)
            }
            $crate::data::Indices::U64($indices) => {
                $crate::data::with_numbers!($sparse.values(), $values => $body)
            }
        }
    };
}
pub(crate) use with_sparse;

/// An index of either width.
#[inline(always)]
pub fn widen(index: impl Into<u64>) -> u64 {
    index.into()
}

/// Compressed sparse rows. Each row's indices ascend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SparseRows {
    #[serde(with = "plain")]
    offsets: Vec<u32>,
    indices: Indices,
    values: Numbers,
}

impl SparseRows {
    /// Sorts each row and adds up the values of a repeated index.
    pub fn new(
        column: &str,
        offsets: Vec<u32>,
        indices: Indices,
        values: Numbers,
    ) -> Result<Self, Invalid> {
        let sparse = Self { offsets, indices, values };
        let (indices, values) = with_sparse!(sparse, i, v => (i.len(), v.len()));
        if indices != values {
            let problem = format!("has {indices} indices but {values} values; send one for each");
            return Err(Invalid::column(column, problem));
        }
        if !sparse.is_sound() {
            let problem = format!("offsets must rise from 0 to {values}, the number of values");
            return Err(Invalid::column(column, problem));
        }
        Ok(with_sparse!(sparse, indices, values => sparse.sorted(indices, values))
            .unwrap_or(sparse))
    }

    /// Whether the offsets rise from 0 to the number of indices and of values.
    pub(super) fn is_sound(&self) -> bool {
        let end = self.offsets.last().map_or(0, |&last| last as usize);
        self.offsets.first() == Some(&0)
            && with_sparse!(self, indices, values => [indices.len(), values.len()]) == [end; 2]
            && self.offsets.is_sorted()
    }

    /// `None` if it is sorted already.
    fn sorted<I: Copy + Ord, V: Float>(&self, indices: &[I], values: &[V]) -> Option<Self>
    where
        Indices: From<Vec<I>>,
        Numbers: From<Vec<V>>,
    {
        let ascends = |row: &[I]| row.windows(2).fold(true, |all, pair| all & (pair[0] < pair[1]));
        if (0..self.rows()).all(|row| ascends(&indices[self.span(row)])) {
            return None;
        }
        let (mut offsets, mut new_indices, mut new_values) = (vec![0], Vec::new(), Vec::new());
        let mut pairs = Vec::new();
        for row in 0..self.rows() {
            pairs.extend(self.span(row).map(|at| (indices[at], values[at])));
            pairs.sort_by_key(|pair| pair.0);
            pairs.dedup_by(|later, kept| {
                let repeated = later.0 == kept.0;
                if repeated {
                    kept.1 += later.1;
                }
                repeated
            });
            for (index, value) in pairs.drain(..) {
                new_indices.push(index);
                new_values.push(value);
            }
            offsets.push(new_indices.len() as u32);
        }
        Some(Self { offsets, indices: new_indices.into(), values: new_values.into() })
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    pub fn indices(&self) -> &Indices {
        &self.indices
    }

    pub fn values(&self) -> &Numbers {
        &self.values
    }

    pub fn bytes(&self) -> usize {
        let indices = with_sparse!(self, indices, _values => size_of_val(&indices[..]));
        size_of_val(&self.offsets[..]) + indices + self.values.bytes().len()
    }

    /// Where a row's entries are.
    #[inline]
    pub fn span(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    pub(super) fn row_of(&self, entry: usize) -> usize {
        self.offsets.partition_point(|&offset| offset as usize <= entry) - 1
    }

    pub(super) fn take(&self, runs: &[Range<usize>]) -> Self {
        let mut offsets = vec![0];
        let mut entries = 0;
        for row in runs.iter().cloned().flatten() {
            entries += self.span(row).len() as u32;
            offsets.push(entries);
        }
        let spans = || {
            runs.iter().map(|run| self.offsets[run.start] as usize..self.offsets[run.end] as usize)
        };
        let indices = match &self.indices {
            Indices::U32(indices) => Indices::U32(gather(indices, spans())),
            Indices::U64(indices) => Indices::U64(gather(indices, spans())),
        };
        let values = with_numbers!(&self.values, values => gather(values, spans()).into());
        Self { offsets, indices, values }
    }
}
