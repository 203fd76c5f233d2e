//! Gathers what fitting needs to know about each index of a sparse column.

use hashbrown::HashMap;

use crate::data::{Float, SparseRows, with_sparse};
use crate::features::Level;

pub enum IndexSurvey {
    /// Whether it has a value that is not zero.
    Presence(IndexTable<bool>),
    /// Its largest magnitude, as the bits of an f32, which order as it does.
    Magnitudes(IndexTable<u32>),
}

impl IndexSurvey {
    /// Only those made for the same number of rows can be merged.
    pub fn new(rows: usize, level: Level) -> Self {
        if level == Level::Raw {
            Self::Presence(IndexTable::new(rows))
        } else {
            Self::Magnitudes(IndexTable::new(rows))
        }
    }

    pub fn see(&mut self, sparse: &SparseRows) {
        with_sparse!(sparse, indices, values => match self {
            Self::Presence(seen) => seen.update(indices, values, |_, _| true),
            Self::Magnitudes(largest) => {
                largest.update(indices, values, |largest, value| largest.max(value.abs().to_bits()));
            }
        });
    }

    /// How many indices it keeps beyond its table, whose size is bounded.
    pub fn hashed(&self) -> usize {
        match self {
            Self::Presence(seen) => seen.large.len(),
            Self::Magnitudes(largest) => largest.large.len(),
        }
    }

    pub fn merge(&mut self, other: Self) {
        match (self, other) {
            (Self::Presence(ours), Self::Presence(theirs)) => ours.merge(theirs),
            (Self::Magnitudes(ours), Self::Magnitudes(theirs)) => ours.merge(theirs),
            _ => {}
        }
    }
}

/// A figure for every index, zero at first.
pub struct IndexTable<T> {
    small_limit: u64,
    small: Vec<T>,
    large: HashMap<u64, T>,
}

impl<T: Copy + Default + Ord> IndexTable<T> {
    fn new(rows: usize) -> Self {
        let small_limit = (16 * rows as u64).next_power_of_two().min(1 << 22);
        Self { small_limit, small: Vec::new(), large: HashMap::new() }
    }

    fn update<I: Copy + Into<u64>>(
        &mut self,
        indices: &[I],
        values: &[impl Float],
        next: impl Fn(T, f32) -> T,
    ) {
        let bound = indices.iter().fold(0, |bits, &index| bits | index.into());
        let pairs = indices
            .iter()
            .zip(values)
            .map(|(&index, value)| (index.into(), value.narrow()))
            .filter(|&(_, value)| value != 0.0);
        if bound < self.small_limit {
            self.slot(bound);
            let small = &mut self.small[..];
            pairs.for_each(|(index, value)| {
                small[index as usize] = next(small[index as usize], value)
            });
        } else {
            for (index, value) in pairs {
                let slot = self.slot(index);
                *slot = next(*slot, value);
            }
        }
    }

    #[inline]
    fn slot(&mut self, index: u64) -> &mut T {
        if index >= self.small_limit {
            return self.large.entry(index).or_default();
        }
        if index as usize >= self.small.len() {
            self.small.resize((index as usize + 1).next_power_of_two(), T::default());
        }
        &mut self.small[index as usize]
    }

    fn merge(&mut self, other: Self) {
        self.small.resize(self.small.len().max(other.small.len()), T::default());
        self.small.iter_mut().zip(other.small).for_each(|(ours, theirs)| *ours = theirs.max(*ours));
        for (index, theirs) in other.large {
            let ours = self.slot(index);
            *ours = theirs.max(*ours);
        }
    }

    /// The indices whose figure is not zero.
    pub fn ascending(&self) -> impl Iterator<Item = (u64, T)> {
        let mut large: Vec<_> =
            self.large.iter().map(|(&index, &figure)| (index, figure)).collect();
        large.sort_unstable();
        (0..)
            .zip(self.small.iter().copied())
            .chain(large)
            .filter(|&(_, figure)| figure != T::default())
    }
}
