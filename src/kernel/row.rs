//! Rows in the layout that the kernels read.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, f32x16, prelude::*};

use super::LANES;
use super::pages::Pages;

/// One non-zero of a sparse row.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    pub index: u32,
    pub value: f32,
}

/// A dense part and a sparse part, either of which may be empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row<'a> {
    /// The last group may run on into the next row; the kernels give that overhang no weight.
    pub(super) dense: &'a [[f32; LANES]],
    pub(super) entries: &'a [Entry],
}

impl Row<'_> {
    /// Each position and its value, given the width of the dense part.
    pub fn values(self, width: usize) -> impl Iterator<Item = (usize, f32)> {
        let dense = self.dense.as_flattened()[..width].iter().copied().enumerate();
        dense.chain(
            self.entries.iter().map(move |entry| (width + entry.index as usize, entry.value)),
        )
    }

    /// Asks for the row to be brought into the cache.
    #[inline(always)]
    pub fn prefetch(self) {
        prefetch_lines(self.dense);
        prefetch_lines(self.entries);
    }
}

#[inline(always)]
fn prefetch_lines<T>(values: &[T]) {
    // The hardware follows a longer row by itself.
    const MOST_BYTES: usize = 4096;
    let (start, bytes) = (values.as_ptr().cast::<u8>(), size_of_val(values).min(MOST_BYTES));
    if bytes == 0 {
        return;
    }
    let skew = start.addr() % 64;
    for line in 0..(skew + bytes).div_ceil(64) {
        branches::prefetch_read_data::<_, 0>(start.wrapping_sub(skew).wrapping_add(64 * line));
    }
}

/// Rows stored end to end. All their numbers must be finite.
#[derive(Clone, Debug)]
pub struct Block {
    width: usize,
    rows: usize,
    /// Followed by `LANES` zeros, for the last row's overhang.
    dense: Pages<f32>,
    entries: Pages<Entry>,
    /// Where each row's entries begin, and where the last row's end. Rows that were given no
    /// sparse part are left out.
    offsets: Vec<usize>,
}

impl Block {
    /// An empty block with room for `capacity` rows of `width` dense numbers.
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

    /// Its dense numbers, its offsets and its entries.
    pub fn parts(&self) -> (&[f32], &[usize], &[Entry]) {
        (&self.dense[..self.rows * self.width], &self.offsets, &self.entries)
    }

    /// Limits the size of the numbers in the rows from `first` on.
    pub fn clip(&mut self, first: usize, limit: f32) {
        let entries = &mut self.entries[self.offsets.get(first).copied().unwrap_or(0)..];
        let values = self.dense[first * self.width..]
            .iter_mut()
            .chain(entries.iter_mut().map(|entry| &mut entry.value));
        values.for_each(|value| *value = value.clamp(-limit, limit));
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

    /// Makes room for the entries of `capacity` rows like those so far, so that the block is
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

/// Ones for the lanes of a row's last group that belong to it, and zeros for its overhang.
#[inline(always)]
pub(super) fn tail_mask<S: Simd>(simd: S, width: usize) -> f32x16<S> {
    const ONES_THEN_ZEROS: [[f32; LANES]; 2] = [[1.0; LANES], [0.0; LANES]];
    let overhang = width.wrapping_neg() % LANES;
    f32x16::from_slice(simd, &ONES_THEN_ZEROS.as_flattened()[overhang..][..LANES])
}

/// Adds the lanes by halves; the library's own reduction promises no order.
#[inline(always)]
pub(super) fn add_lanes<S: Simd>(simd: S, sums: f32x16<S>) -> f32 {
    let (low, high) = simd.split_f32x16(sums);
    let (low, high) = simd.split_f32x8(low + high);
    let [a, b, c, d] = (low + high).to_array();
    (a + c) + (b + d)
}

/// Adds a term for each entry, in four chains so that the additions overlap.
#[inline(always)]
pub(super) fn add_entries(entries: &[Entry], term: impl Fn(Entry) -> f32) -> f32 {
    let (fours, rest) = entries.as_chunks::<4>();
    let [mut a, mut b, mut c, mut d] = [0.0; 4];
    for four in fours {
        a += term(four[0]);
        b += term(four[1]);
        c += term(four[2]);
        d += term(four[3]);
    }
    for &entry in rest {
        a += term(entry);
    }
    (a + c) + (b + d)
}
