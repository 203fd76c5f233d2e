//! Numbers strings in the order that they are first met.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable, hash_table::Entry};
use serde::{Deserialize, Serialize, Serializer};

use crate::data::Strings;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Strings")]
pub struct Vocabulary {
    terms: Strings,
    ids: HashTable<Slot>,
    hasher: DefaultHashBuilder,
}

/// Most terms are short enough to be their own key, so finding one never reads `terms`.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
struct Slot {
    key: u64,
    id: u32,
}

/// Set in a key that is only a hash.
const LONG: u64 = 1 << 63;

impl Slot {
    #[inline(always)]
    fn holds(self, key: u64, term: &str, terms: &Strings) -> bool {
        self.key == key && (key < LONG || terms.get(self.id as usize) == term)
    }
}

impl Vocabulary {
    pub fn len(&self) -> usize {
        self.terms.len()
    }

    pub fn term(&self, id: usize) -> &str {
        self.terms.get(id)
    }

    pub fn terms(&self) -> impl Iterator<Item = &str> {
        self.terms.iter()
    }

    /// A short term's length and bytes, read without a loop.
    #[inline(always)]
    fn key(&self, term: &str) -> u64 {
        let (bytes, length) = (term.as_bytes(), term.len());
        let word = |four: &[u8; 4]| u64::from(u32::from_le_bytes(*four));
        let byte = |at: usize| bytes.get(at).map_or(0, |&byte| u64::from(byte) << (8 * at));
        let packed = match bytes.first_chunk().zip(bytes.last_chunk()) {
            _ if length > 7 => return LONG | self.hasher.hash_one(term),
            Some((first, last)) => word(first) | word(last) << (8 * (length - 4)),
            None => byte(0) | byte(1) | byte(2),
        };
        packed | (length as u64) << 56
    }

    #[inline]
    pub fn id(&self, term: &str) -> Option<u32> {
        let key = self.key(term);
        let slot =
            self.ids.find(self.hasher.hash_one(key), |slot| slot.holds(key, term, &self.terms));
        slot.map(|slot| slot.id)
    }

    /// The term's id, which is the next unused one if the term is new.
    #[inline]
    pub fn intern(&mut self, term: &str) -> u32 {
        let key = self.key(term);
        let Self { terms, ids, hasher } = self;
        let matches = |slot: &Slot| slot.holds(key, term, terms);
        match ids.entry(hasher.hash_one(key), matches, |slot| hasher.hash_one(slot.key)) {
            Entry::Occupied(known) => known.get().id,
            Entry::Vacant(slot) => {
                let id = slot.insert(Slot { key, id: terms.len() as u32 }).get().id;
                terms.push(term);
                id
            }
        }
    }
}

impl PartialEq for Vocabulary {
    fn eq(&self, other: &Self) -> bool {
        self.terms == other.terms
    }
}

impl<T: AsRef<str>> FromIterator<T> for Vocabulary {
    fn from_iter<I: IntoIterator<Item = T>>(terms: I) -> Self {
        let mut vocabulary = Self::default();
        for term in terms {
            vocabulary.intern(term.as_ref());
        }
        vocabulary
    }
}

impl From<Strings> for Vocabulary {
    fn from(terms: Strings) -> Self {
        terms.iter().collect()
    }
}

impl Serialize for Vocabulary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.terms.serialize(serializer)
    }
}

#[test]
fn terms_of_every_length_are_told_apart() {
    let spelt = |(length, bits): (usize, u32)| -> String {
        (0..length).map(|at| if bits >> at & 1 == 1 { 'a' } else { '\0' }).collect()
    };
    let all = (0..10).flat_map(|length| (0..1 << length).map(move |bits| (length, bits)));
    let terms: Vec<_> = all.map(spelt).collect();
    let vocabulary = Vocabulary::from_iter(&terms);
    assert!(terms.iter().zip(0..).all(|(term, id)| vocabulary.id(term) == Some(id)));
    assert_eq!(vocabulary.id("b"), None);
}
