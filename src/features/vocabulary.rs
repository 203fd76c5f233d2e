//! Numbers strings in the order that they are first met.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable, hash_table::Entry};
use serde::{Deserialize, Serialize, Serializer};

use crate::data::Strings;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Strings")]
pub struct Vocabulary {
    terms: Strings,
    ids: HashTable<u32>,
    hasher: DefaultHashBuilder,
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

    #[inline]
    pub fn id(&self, term: &str) -> Option<u32> {
        self.ids
            .find(self.hasher.hash_one(term), |&id| self.terms.get(id as usize) == term)
            .copied()
    }

    /// The term's id, which is the next unused one if the term is new.
    #[inline]
    pub fn intern(&mut self, term: &str) -> u32 {
        let Self { terms, ids, hasher } = self;
        let matches = |&id: &u32| terms.get(id as usize) == term;
        let rehash = |&id: &u32| hasher.hash_one(terms.get(id as usize));
        match ids.entry(hasher.hash_one(term), matches, rehash) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(slot) => {
                let id = *slot.insert(terms.len() as u32).get();
                terms.push(term);
                id
            }
        }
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

/// Counts how many rows each term occurs in.
#[derive(Default)]
pub struct TermCounts {
    vocabulary: Vocabulary,
    tallies: Vec<Tally>,
    /// Rows that had a value.
    pub rows: u64,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    rows: u64,
    last_row: u64,
}

impl TermCounts {
    pub fn begin_row(&mut self) {
        self.rows += 1;
    }

    #[inline]
    pub fn see(&mut self, term: &str) {
        let row = self.rows;
        let tally = self.tally(term);
        tally.rows += u64::from(tally.last_row != row);
        tally.last_row = row;
    }

    #[inline]
    fn tally(&mut self, term: &str) -> &mut Tally {
        let id = self.vocabulary.intern(term) as usize;
        if id == self.tallies.len() {
            self.tallies.push(Tally::default());
        }
        &mut self.tallies[id]
    }

    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        for (term, tally) in other.vocabulary.terms().zip(other.tallies) {
            self.tally(term).rows += tally.rows;
        }
    }

    pub fn len(&self) -> usize {
        self.tallies.len()
    }

    /// Up to `most` of the commonest terms and how many rows had each, in text order.
    pub fn commonest(&self, most: usize) -> Vec<(&str, u64)> {
        let rows = self.tallies.iter().map(|tally| tally.rows);
        let mut counts: Vec<_> = self.vocabulary.terms().zip(rows).collect();
        if counts.len() > most {
            counts
                .select_nth_unstable_by_key(most, |&(term, rows)| (std::cmp::Reverse(rows), term));
            counts.truncate(most);
        }
        counts.sort_unstable();
        counts
    }
}
