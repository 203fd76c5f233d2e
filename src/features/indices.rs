//! One feature for each index of a sparse column that training saw a value for.
//!
//! Indices are 64-bit names. Small ones are looked up in a table, which is many times quicker than
//! hashing, but only while the table stays in proportion to the data.

use std::cell::Cell;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize, Serializer};

use super::index_survey::IndexSurvey;
use crate::data::{Float, SparseRows, plain, widen, with_sparse};
use crate::kernel::Entry;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SparseIndices {
    pub indices: IndexSet,
    /// What each index's values are divided by; empty for values as sent.
    #[serde(with = "plain")]
    pub divisors: Vec<f32>,
}

impl SparseIndices {
    pub fn fit(survey: IndexSurvey) -> Self {
        let (indices, divisors) = match survey {
            IndexSurvey::Presence(seen) => {
                (seen.ascending().map(|(index, _)| index).collect(), Vec::new())
            }
            IndexSurvey::Magnitudes(largest) => {
                largest.ascending().map(|(index, bits)| (index, f32::from_bits(bits))).unzip()
            }
        };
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

const UNKNOWN: u32 = u32::MAX;

/// Numbers some indices from 0, in ascending order.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "StoredIndices")]
pub struct IndexSet {
    indices: Vec<u64>,
    small_ids: Vec<u32>,
    large_ids: HashMap<u64, u32>,
}

impl IndexSet {
    pub fn new(ascending: Vec<u64>) -> Self {
        let small = ascending.partition_point(|&index| index < 16 * ascending.len() as u64);
        let mut small_ids =
            vec![UNKNOWN; ascending[..small].last().map_or(0, |&last| last as usize + 1)];
        for (&index, id) in ascending[..small].iter().zip(0..) {
            small_ids[index as usize] = id;
        }
        let large_ids = ascending[small..].iter().copied().zip(small as u32..).collect();
        Self { indices: ascending, small_ids, large_ids }
    }

    pub fn len(&self) -> usize {
        self.indices.len()
    }

    pub fn index(&self, id: usize) -> u64 {
        self.indices[id]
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

#[derive(Serialize, Deserialize)]
struct StoredIndices {
    /// Bit i of byte n stands for index 8n + i.
    #[serde(with = "plain")]
    small: Vec<u8>,
    #[serde(with = "plain")]
    large: Vec<u64>,
}

thread_local! {
    /// How many more indices may be read. Serde has no other way to pass this down.
    static ROOM: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Lets `read` deserialise only so many indices, since one bit of a file can become 72 bytes.
pub fn with_most_indices<T>(most: usize, read: impl FnOnce() -> T) -> T {
    let before = ROOM.replace(most);
    let value = read();
    ROOM.set(before);
    value
}

impl TryFrom<StoredIndices> for IndexSet {
    type Error = &'static str;

    fn try_from(StoredIndices { small, large }: StoredIndices) -> Result<Self, Self::Error> {
        let count =
            large.len() + small.iter().map(|byte| byte.count_ones() as usize).sum::<usize>();
        ROOM.set(ROOM.get().checked_sub(count).ok_or("it has more indices than weights")?);
        let is_set = |index: &u64| small[*index as usize / 8] >> (index % 8) & 1 == 1;
        let mut indices: Vec<_> = (0..8 * small.len() as u64).filter(is_set).chain(large).collect();
        indices.sort_unstable();
        indices.dedup();
        Ok(Self::new(indices))
    }
}

impl Serialize for IndexSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let byte =
            |ids: &[u32]| ids.iter().rfold(0, |bits, &id| bits << 1 | u8::from(id != UNKNOWN));
        let large = self.indices[self.len() - self.large_ids.len()..].into();
        StoredIndices { small: self.small_ids.chunks(8).map(byte).collect(), large }
            .serialize(serializer)
    }
}
