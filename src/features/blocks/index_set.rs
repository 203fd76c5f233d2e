//! Numbers the indices of a sparse column from 0.
//!
//! Indices are 64-bit names. Small ones are looked up in a table, which is many times quicker than
//! hashing, but only while the table stays in proportion to the data.

use std::cell::Cell;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::data::plain;

pub const UNKNOWN: u32 = u32::MAX;

/// Those that it was made with ascend, and those that were added follow in the order that they came.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "StoredIndices")]
pub struct IndexSet {
    indices: Vec<u64>,
    ascending: usize,
    small_ids: Vec<u32>,
    large_ids: HashMap<u64, u32>,
}

impl IndexSet {
    pub fn new(ascending: Vec<u64>) -> Self {
        let small = ascending.partition_point(|&index| index < 16 * ascending.len() as u64);
        let table_length = ascending[..small].last().map_or(0, |&last| last as usize + 1);
        let mut small_ids = vec![UNKNOWN; table_length];
        for (&index, id) in ascending[..small].iter().zip(0..) {
            small_ids[index as usize] = id;
        }
        let large_ids = ascending[small..].iter().copied().zip(small as u32..).collect();
        Self { ascending: ascending.len(), indices: ascending, small_ids, large_ids }
    }

    pub fn len(&self) -> usize {
        self.indices.len()
    }

    pub fn index(&self, id: usize) -> u64 {
        self.indices[id]
    }

    pub fn id(&self, index: u64) -> Option<usize> {
        match self.id_or_unknown(index) {
            UNKNOWN => None,
            id => Some(id as usize),
        }
    }

    #[inline(always)]
    pub fn id_or_unknown(&self, index: u64) -> u32 {
        if index < self.small_ids.len() as u64 {
            return self.small_ids[index as usize];
        }
        self.large_ids.get(&index).copied().unwrap_or(UNKNOWN)
    }

    /// Gives an index the next id, unless it has one.
    pub fn add(&mut self, index: u64) {
        let id = match self.small_ids.get_mut(index as usize) {
            Some(id) => id,
            None => self.large_ids.entry(index).or_insert(UNKNOWN),
        };
        if *id == UNKNOWN {
            *id = self.indices.len() as u32;
            self.indices.push(index);
        }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredIndices {
    /// Bit i of byte n stands for index 8n + i.
    #[serde(with = "plain")]
    small: Vec<u8>,
    #[serde(with = "plain")]
    large: Vec<u64>,
    #[serde(with = "plain", default)]
    added: Vec<u64>,
}

thread_local! {
    /// How many more indices may be read. Serde has no other way to pass this down.
    static INDICES_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Lets `read` deserialise only so many indices, since one bit of a file can become 72 bytes.
pub fn with_most_indices<T>(most: usize, read: impl FnOnce() -> T) -> T {
    let before = INDICES_LEFT.replace(most);
    let value = read();
    INDICES_LEFT.set(before);
    value
}

impl TryFrom<StoredIndices> for IndexSet {
    type Error = &'static str;

    fn try_from(StoredIndices { small, large, added }: StoredIndices) -> Result<Self, Self::Error> {
        let small_count: usize = small.iter().map(|byte| byte.count_ones() as usize).sum();
        let left = INDICES_LEFT.get().checked_sub(small_count + large.len());
        INDICES_LEFT.set(left.ok_or("it has more indices than weights")?);
        let is_set = |index: &u64| small[*index as usize / 8] >> (index % 8) & 1 == 1;
        let mut indices: Vec<_> = (0..8 * small.len() as u64).filter(is_set).chain(large).collect();
        indices.sort_unstable();
        indices.dedup();
        let mut set = Self::new(indices);
        for index in added {
            set.add(index);
        }
        Ok(set)
    }
}

impl Serialize for IndexSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (ascending, added) = self.indices.split_at(self.ascending);
        let byte = |ids: &[u32]| {
            ids.iter().rfold(0, |bits, &id| bits << 1 | u8::from((id as usize) < ascending.len()))
        };
        let small_count = ascending.partition_point(|&index| index < self.small_ids.len() as u64);
        let stored = StoredIndices {
            small: self.small_ids.chunks(8).map(byte).collect(),
            large: ascending[small_count..].into(),
            added: added.into(),
        };
        stored.serialize(serializer)
    }
}

#[test]
fn added_indices_keep_their_ids_when_they_are_stored() {
    let mut set = IndexSet::new(vec![1, 5, 1 << 40]);
    for index in [u64::MAX, 3, 5, 9] {
        set.add(index);
    }

    let read: IndexSet = rmp_serde::from_slice(&rmp_serde::to_vec(&set).unwrap()).unwrap();

    assert_eq!(read.indices, [1, 5, 1 << 40, u64::MAX, 3, 9]);
    assert!((0..6).all(|id| read.id(read.index(id)) == Some(id)));
}
