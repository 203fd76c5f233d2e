//! One feature for each index of a sparse column that training saw a value for.
//!
//! Indices are 64-bit names. Small ones are looked up in a table, which is many times quicker than
//! hashing, but only while the table stays in proportion to the data.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize, Serializer};

use super::Level;
use crate::data::{Float, SparseRows, plain, with_sparse};
use crate::kernel::Entry;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SparseIndices {
    pub indices: IndexSet,
    /// What each index's values are divided by; empty for values as sent.
    #[serde(with = "plain")]
    pub divisors: Vec<f32>,
}

impl SparseIndices {
    pub fn fit(magnitudes: Magnitudes, level: Level) -> Self {
        let (indices, largest) = magnitudes.sorted();
        let divisors = if level == Level::Raw { Vec::new() } else { largest };
        Self { indices: IndexSet::new(indices), divisors }
    }

    #[inline]
    pub fn encode(&self, sparse: &SparseRows, row: usize, first: u32, entries: &mut Vec<Entry>) {
        let (span, start) = (sparse.span(row), entries.len());
        with_sparse!(sparse, indices, values => {
            let pairs = indices[span.clone()].iter().zip(&values[span]);
            entries.extend(pairs.map(|(&index, value)| Entry {
                index: self.indices.id_or_unknown(widen(index)),
                value: value.narrow(),
            }));
        });
        // Dropping unknown indices afterwards keeps branches out of the loop of look-ups.
        if entries[start..].iter().fold(false, |any, entry| any | (entry.index == UNKNOWN)) {
            entries.extract_if(start.., |entry| entry.index == UNKNOWN).for_each(drop);
        }
        if !self.divisors.is_empty() {
            for entry in &mut entries[start..] {
                let scaled = entry.value / self.divisors[entry.index as usize];
                entry.value = scaled.clamp(f32::MIN, f32::MAX);
            }
        }
        if first > 0 {
            entries[start..].iter_mut().for_each(|entry| entry.index += first);
        }
    }
}

#[inline(always)]
fn widen(index: impl Into<u64>) -> u64 {
    index.into()
}

const UNKNOWN: u32 = u32::MAX;

/// Numbers some indices from 0, in ascending order. It is stored as the gaps between them, which
/// are mostly one byte each.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Vec<u64>")]
pub struct IndexSet {
    ascending: Vec<u64>,
    small_ids: Vec<u32>,
    large_ids: HashMap<u64, u32>,
}

impl IndexSet {
    pub fn new(ascending: Vec<u64>) -> Self {
        let small = ascending.partition_point(|&index| index < 16 * ascending.len() as u64);
        let length = ascending[..small].last().map_or(0, |&largest| largest as usize + 1);
        let mut small_ids = vec![UNKNOWN; length];
        for (&index, id) in ascending[..small].iter().zip(0..) {
            small_ids[index as usize] = id;
        }
        let large_ids = ascending[small..].iter().copied().zip(small as u32..).collect();
        Self { ascending, small_ids, large_ids }
    }

    pub fn len(&self) -> usize {
        self.ascending.len()
    }

    pub fn index(&self, id: usize) -> u64 {
        self.ascending[id]
    }

    pub fn id(&self, index: u64) -> Option<u32> {
        Some(self.id_or_unknown(index)).filter(|&id| id != UNKNOWN)
    }

    #[inline(always)]
    fn id_or_unknown(&self, index: u64) -> u32 {
        if index < self.small_ids.len() as u64 {
            return self.small_ids[index as usize];
        }
        self.large_ids.get(&index).copied().unwrap_or(UNKNOWN)
    }
}

impl From<Vec<u64>> for IndexSet {
    fn from(mut gaps: Vec<u64>) -> Self {
        let mut index = 0u64;
        for gap in &mut gaps {
            index = index.saturating_add(*gap);
            *gap = index;
        }
        Self::new(gaps)
    }
}

impl Serialize for IndexSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut previous = 0;
        let gap = |&index: &u64| index - std::mem::replace(&mut previous, index);
        serializer.collect_seq(self.ascending.iter().map(gap))
    }
}

/// Gathers each index's largest magnitude, as the bits of an f32, which order as it does.
pub struct Magnitudes {
    small_limit: u64,
    small: Vec<u32>,
    large: HashMap<u64, u32>,
}

impl Magnitudes {
    /// Only those made for the same number of rows can be merged.
    pub fn new(rows: usize) -> Self {
        let small_limit = (16 * rows as u64).next_power_of_two().min(1 << 22);
        Self { small_limit, small: Vec::new(), large: HashMap::new() }
    }

    pub fn see(&mut self, sparse: &SparseRows) {
        with_sparse!(sparse, indices, values => for (&index, value) in indices.iter().zip(values) {
            let largest = self.slot(widen(index));
            *largest = value.narrow().abs().to_bits().max(*largest);
        });
    }

    #[inline(always)]
    fn slot(&mut self, index: u64) -> &mut u32 {
        if index < self.small.len() as u64 {
            &mut self.small[index as usize]
        } else {
            self.new_slot(index)
        }
    }

    #[inline(never)]
    fn new_slot(&mut self, index: u64) -> &mut u32 {
        if index >= self.small_limit {
            return self.large.entry(index).or_default();
        }
        self.small.resize((index as usize + 1).next_power_of_two(), 0);
        &mut self.small[index as usize]
    }

    pub fn merge(&mut self, other: Self) {
        self.small.resize(self.small.len().max(other.small.len()), 0);
        self.small.iter_mut().zip(other.small).for_each(|(ours, theirs)| *ours = theirs.max(*ours));
        for (index, theirs) in other.large {
            let ours = self.slot(index);
            *ours = theirs.max(*ours);
        }
    }

    fn sorted(self) -> (Vec<u64>, Vec<f32>) {
        let mut large: Vec<_> = self.large.into_iter().collect();
        large.sort_unstable();
        let all = (0..).zip(self.small).chain(large).filter(|&(_, bits)| bits > 0);
        all.map(|(index, bits)| (index, f32::from_bits(bits))).unzip()
    }
}
