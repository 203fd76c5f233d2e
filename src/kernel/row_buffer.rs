//! Rows stored end to end.

use fearless_simd::{Simd, f32x16, prelude::*};

use super::LANES;
use super::pages::Pages;
use super::row::{Entry, Row, add_entries, add_lanes, tail_mask};

/// All its numbers must be finite.
#[derive(Clone, Debug)]
pub struct RowBuffer {
    width: usize,
    rows: usize,
    /// Followed by `LANES` zeros, for the last row's overhang.
    dense: Pages<f32>,
    entries: Pages<Entry>,
    /// Where each row's entries begin, and where the last row's end. Rows that were given no
    /// sparse part are left out.
    offsets: Vec<usize>,
}

impl RowBuffer {
    /// An empty buffer with room for `capacity` rows of `width` dense numbers.
    pub fn new(width: usize, capacity: usize) -> Self {
        let mut dense = Pages::zeros(0);
        dense.reserve(width * capacity + LANES);
        dense.lengthen(LANES);
        Self { width, rows: 0, dense, entries: Pages::zeros(0), offsets: vec![0] }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// How many numbers its rows hold.
    pub fn numbers(&self) -> usize {
        self.rows * self.width + self.entries.len()
    }

    /// Adds rows of zeros and returns their dense parts, row after row.
    pub fn grow(&mut self, rows: usize) -> &mut [f32] {
        let start = self.rows * self.width;
        self.rows += rows;
        self.dense.lengthen(self.rows * self.width + LANES);
        &mut self.dense[start..self.rows * self.width]
    }

    /// Gives sparse parts of these lengths to the next rows, and returns them.
    pub fn grow_sparse(&mut self, lengths: impl Iterator<Item = usize>) -> &mut [Entry] {
        let (start, mut end) = (self.entries.len(), self.entries.len());
        for length in lengths {
            end += length;
            self.offsets.push(end);
        }
        self.entries.lengthen(end);
        &mut self.entries[start..]
    }

    /// Adds a copy of a row of the same width.
    #[inline(always)]
    pub fn push(&mut self, row: Row) {
        let dense = &row.dense.as_flattened()[..self.width];
        self.grow(1).copy_from_slice(dense);
        self.push_sparse(|entries| entries.extend_from_slice(row.entries));
    }

    pub fn clear(&mut self) {
        self.rows = 0;
        self.dense.clear();
        self.dense.lengthen(LANES);
        self.entries.clear();
        self.offsets.truncate(1);
    }

    /// Empties it for rows of another width.
    pub fn reset(&mut self, width: usize) {
        self.clear();
        self.width = width;
    }

    /// The greatest magnitude of any of its numbers.
    pub fn largest_magnitude(&self) -> f32 {
        // Magnitudes order as their bits do, and a maximum of integers vectorises.
        let bits = |value: f32| value.abs().to_bits();
        let dense = self.dense.iter().fold(0, |most, &value| bits(value).max(most));
        f32::from_bits(self.entries.iter().fold(dense, |most, entry| bits(entry.value).max(most)))
    }

    /// Its dense numbers, its offsets and its entries.
    pub fn parts(&self) -> (&[f32], &[usize], &[Entry]) {
        (&self.dense[..self.rows * self.width], &self.offsets, &self.entries)
    }

    /// Lets `fill` append the entries of the first row that has no sparse part yet.
    #[inline]
    pub fn push_sparse(&mut self, fill: impl FnOnce(&mut Vec<Entry>)) {
        self.entries.append_with(fill);
        self.offsets.push(self.entries.len());
    }

    /// About how much memory the sparse parts of `capacity` rows like those so far would take.
    pub fn sparse_bytes_like(&self, capacity: usize) -> usize {
        let bytes = size_of_val(&self.entries[..]) + size_of_val(&self.offsets[1..]);
        (bytes + bytes / 16) * capacity / self.rows.max(1)
    }

    /// Makes room for the entries of `capacity` rows like those so far, so that the buffer is
    /// neither copied as it grows nor left half empty.
    pub fn reserve_like(&mut self, capacity: usize) {
        let expected = self.entries.len() * capacity / self.rows.max(1);
        if self.entries.capacity() < expected {
            self.entries.reserve(expected + expected / 8);
        }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> Row<'_> {
        let dense = &self.dense[row * self.width..][..self.width.next_multiple_of(LANES)];
        let entries = match self.offsets.get(row..row + 2) {
            Some(&[start, end]) => &self.entries[start..end],
            _ => &[],
        };
        Row { dense: dense.as_chunks().0, entries }
    }

    /// ‖x‖² of a row.
    #[inline(always)]
    pub fn squared_norm<S: Simd>(&self, simd: S, row: usize) -> f32 {
        let Row { dense, entries } = self.row(row);
        let mut sums = f32x16::splat(simd, 0.0);
        if let Some((last, whole)) = dense.split_last() {
            for group in whole {
                let x = f32x16::load_array_ref(simd, group);
                sums += x * x;
            }
            let x = f32x16::load_array_ref(simd, last) * tail_mask(simd, self.width);
            sums += x * x;
        }
        add_lanes(simd, sums) + add_entries(entries, |entry| entry.value * entry.value)
    }
}
