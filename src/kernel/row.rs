//! Rows in the layout that the kernels read.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, f32x16, prelude::*};

use super::LANES;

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

impl<'a> Row<'a> {
    /// The dense part, given its width.
    #[inline(always)]
    pub fn dense(self, width: usize) -> &'a [f32] {
        &self.dense.as_flattened()[..width]
    }

    #[inline(always)]
    pub fn entries(self) -> &'a [Entry] {
        self.entries
    }

    /// The row with only its first entries, and the others.
    pub fn split_at(self, entries: usize) -> (Self, &'a [Entry]) {
        let (entries, others) = self.entries.split_at(entries);
        (Self { entries, ..self }, others)
    }

    /// Each position and its value, given the width of the dense part.
    pub fn values(self, width: usize) -> impl Iterator<Item = (usize, f32)> {
        let dense = self.dense(width).iter().copied().enumerate();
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
