//! Counts how many rows each term occurs in.

use super::vocabulary::Vocabulary;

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
    pub fn with_rows(rows: u64) -> Self {
        Self { rows, ..Self::default() }
    }

    pub fn add(&mut self, term: &str, rows: u64) {
        self.tally(term).rows += rows;
    }

    /// Each term, and how many rows had it.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.vocabulary.terms().zip(self.tallies.iter().map(|tally| tally.rows))
    }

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
        other.iter().for_each(|(term, rows)| self.add(term, rows));
    }

    pub fn len(&self) -> usize {
        self.tallies.len()
    }

    /// Up to `most` of the commonest terms and how many rows had each, in text order.
    pub fn commonest(&self, most: usize) -> Vec<(&str, u64)> {
        let mut counts: Vec<_> = self.iter().collect();
        if counts.len() > most {
            counts
                .select_nth_unstable_by_key(most, |&(term, rows)| (std::cmp::Reverse(rows), term));
            counts.truncate(most);
        }
        counts.sort_unstable();
        counts
    }
}
