//! A few weight vectors of one length, laid out for the rows that they multiply.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, f32x16, prelude::*};

use super::LANES;
use super::pages::Pages;
use super::row::{Entry, Row, add_entries, add_lanes, tail_mask};

/// Neighbouring indices share lanes, and a load that overlaps a recent store stalls. So a row's
/// entries are added this far apart.
const SPACING: usize = 4;

/// `vectors` weight vectors, each of `dense` + `sparse` numbers.
///
/// Dense weights come first, a vector at a time, each padded with zeros to whole lines. Sparse
/// weights follow, an index at a time, so that a sparse row is read once for all vectors.
#[derive(Clone, Debug)]
pub struct Matrix {
    vectors: usize,
    dense: usize,
    sparse: usize,
    lines: Pages<Line>,
}

/// One cache line.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f32; LANES]);

/// How many dense and how many sparse numbers a row or a weight vector has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Widths {
    pub dense: usize,
    pub sparse: usize,
}

impl Widths {
    pub fn total(self) -> usize {
        self.dense + self.sparse
    }
}

/// A weight's rate is `rate` / √(`epsilon` + the sum of its squared gradients, up to `max_squares`).
#[derive(Clone, Copy)]
pub struct AdaGrad<F = f64> {
    pub rate: F,
    pub epsilon: F,
    pub max_squares: F,
}

impl AdaGrad {
    pub fn unbounded(rate: f64) -> Self {
        Self { rate, epsilon: 0.0, max_squares: f64::MAX }
    }

    #[inline(always)]
    fn narrow(self) -> AdaGrad<f32> {
        AdaGrad {
            rate: (self.rate as f32).min(1e30),
            epsilon: (self.epsilon as f32).max(f32::MIN_POSITIVE),
            max_squares: (self.max_squares as f32).min(f32::MAX),
        }
    }
}

impl AdaGrad<f32> {
    /// Counts a change into its sum of squares, and returns the step to take.
    #[inline(always)]
    fn step(self, squares: &mut f32, change: f32) -> f32 {
        *squares = (*squares + change * change).min(self.max_squares);
        change / (*squares + self.epsilon).sqrt() * self.rate
    }

    /// The same for a group of lanes.
    #[inline(always)]
    fn steps<S: Simd>(self, simd: S, squares: &mut [f32], changes: f32x16<S>) -> f32x16<S> {
        let sums = (f32x16::from_slice(simd, squares) + changes * changes).min(self.max_squares);
        sums.store_slice(squares);
        changes / (sums + self.epsilon).sqrt() * self.rate
    }
}

/// A row x as `values` = (x − `means`) × `factors`. Only its dense part has means.
#[derive(Clone, Copy)]
pub struct Standardised<'a> {
    pub values: Row<'a>,
    pub factors: Row<'a>,
    pub means: Row<'a>,
}

impl Matrix {
    pub fn zeros(vectors: usize, Widths { dense, sparse }: Widths) -> Self {
        // The spare line lets the last index be read as whole groups of lanes.
        let lines = vectors * dense.div_ceil(LANES) + (vectors * sparse).div_ceil(LANES) + 1;
        Self { vectors, dense, sparse, lines: Pages::zeros(lines) }
    }

    /// Lengthens each vector with zeros; its sparse part in amortised constant time.
    pub fn widen(&mut self, widths: Widths) {
        if widths.dense.div_ceil(LANES) > self.dense_lines() {
            *self = self.copied_into(Self::zeros(self.vectors, widths));
            return;
        }
        self.dense = widths.dense;
        self.sparse = widths.sparse;
        let needed = (self.sparse_start() + self.vectors * self.sparse).div_ceil(LANES) + 1;
        if needed > self.lines.len() {
            let mut lines = Pages::zeros(needed + needed / 4);
            lines[..self.lines.len()].copy_from_slice(&self.lines);
            self.lines = lines;
        }
    }

    /// A copy with more vectors, which are zero.
    pub fn with_vectors(&self, vectors: usize) -> Self {
        self.copied_into(Self::zeros(vectors, self.widths()))
    }

    fn copied_into(&self, mut larger: Self) -> Self {
        for vector in 0..self.vectors {
            let start = vector * larger.dense_lines() * LANES;
            larger.flat_mut()[start..][..self.dense].copy_from_slice(self.dense_part(vector));
        }
        let (start, stride) = (larger.sparse_start(), larger.vectors);
        let targets = larger.flat_mut()[start..].chunks_mut(stride);
        for (target, weights) in targets.zip(self.dense_and_sparse().1.chunks(self.vectors)) {
            target[..weights.len()].copy_from_slice(weights);
        }
        larger
    }

    /// From dense weights a vector at a time and sparse ones an index at a time, neither padded.
    /// Each piece is freed once it has been copied. `None` if the lengths do not fit.
    pub fn from_pieces(
        vectors: usize,
        dense: Vec<Pages<f32>>,
        sparse: Vec<Pages<f32>>,
    ) -> Option<Self> {
        let width = |pieces: &[Pages<f32>]| {
            let total: usize = pieces.iter().map(|piece| piece.len()).sum();
            (vectors > 0 && total.is_multiple_of(vectors)).then(|| total / vectors)
        };
        let mut matrix =
            Self::zeros(vectors, Widths { dense: width(&dense)?, sparse: width(&sparse)? });
        let mut vector = 0;
        for piece in dense {
            if !piece.len().is_multiple_of(matrix.dense) {
                return None;
            }
            for weights in piece.chunks(matrix.dense.max(1)) {
                let start = matrix.offset(vector, 0);
                matrix.flat_mut()[start..][..weights.len()].copy_from_slice(weights);
                vector += 1;
            }
        }
        let mut start = matrix.sparse_start();
        for piece in sparse {
            matrix.flat_mut()[start..][..piece.len()].copy_from_slice(&piece);
            start += piece.len();
        }
        Some(matrix)
    }

    /// The dense weights, with their padding, and the sparse ones.
    pub fn dense_and_sparse(&self) -> (&[f32], &[f32]) {
        let (dense, sparse) = self.flat().split_at(self.sparse_start());
        (dense, &sparse[..self.vectors * self.sparse])
    }

    /// One vector's dense weights.
    pub fn dense_part(&self, vector: usize) -> &[f32] {
        &self.flat()[vector * self.dense_lines() * LANES..][..self.dense]
    }

    /// How much memory one of this shape takes.
    pub fn bytes_for(vectors: usize, Widths { dense, sparse }: Widths) -> usize {
        vectors * (dense.next_multiple_of(LANES) + sparse) * size_of::<f32>()
    }

    pub fn bytes(&self) -> usize {
        Self::bytes_for(self.vectors, self.widths())
    }

    pub fn vectors(&self) -> usize {
        self.vectors
    }

    pub fn widths(&self) -> Widths {
        Widths { dense: self.dense, sparse: self.sparse }
    }

    /// Every number, padding included, for work that treats them all alike and keeps zeros zero.
    pub fn flat(&self) -> &[f32] {
        bytemuck::cast_slice(&self.lines)
    }

    pub fn flat_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.lines)
    }

    /// Where a weight is in [`flat`](Self::flat). Dense positions come before sparse ones.
    #[inline]
    pub fn offset(&self, vector: usize, position: usize) -> usize {
        match position.checked_sub(self.dense) {
            None => vector * self.dense_lines() * LANES + position,
            Some(index) => self.sparse_start() + index * self.vectors + vector,
        }
    }

    #[inline(always)]
    fn dense_lines(&self) -> usize {
        self.dense.div_ceil(LANES)
    }

    #[inline(always)]
    fn sparse_start(&self) -> usize {
        self.vectors * self.dense_lines() * LANES
    }

    /// Each vector's dot product with a row.
    ///
    /// A vector's result does not depend on its neighbours, as long as it has at least one.
    #[inline(always)]
    pub fn products<S: Simd>(&self, simd: S, row: Row, products: &mut [f32]) {
        let sparse = &self.flat()[self.sparse_start()..];
        if let [product] = products {
            let [dense] = self.dense_products(simd, row, 0);
            *product = dense
                + add_entries(row.entries, |entry| sparse[entry.index as usize] * entry.value);
            return;
        }

        if row.dense.is_empty() {
            products.fill(0.0);
        } else {
            let (fours, rest) = products.as_chunks_mut::<4>();
            for (group, four) in fours.iter_mut().enumerate() {
                *four = self.dense_products(simd, row, group * 4);
            }
            for (vector, product) in (fours.len() * 4..).zip(rest) {
                [*product] = self.dense_products(simd, row, vector);
            }
        }
        if row.entries.is_empty() {
            return;
        }
        for (group, products) in products.chunks_mut(LANES).enumerate() {
            let sparse = &sparse[group * LANES..];
            let mut sums = f32x16::splat(simd, 0.0);
            for entry in row.entries {
                let weights = &sparse[entry.index as usize * self.vectors..][..LANES];
                sums += f32x16::from_slice(simd, weights) * entry.value;
            }
            for (product, sum) in products.iter_mut().zip(sums.to_array()) {
                *product += sum;
            }
        }
    }

    /// The dense products of `N` neighbouring vectors, which share each load of the row.
    #[inline(always)]
    fn dense_products<S: Simd, const N: usize>(&self, simd: S, row: Row, first: usize) -> [f32; N] {
        let length = row.dense.len();
        let mut vectors = [&self.lines[..0]; N];
        for (n, vector) in vectors.iter_mut().enumerate() {
            *vector = &self.lines[(first + n) * length..][..length];
        }
        let mut sums = [f32x16::splat(simd, 0.0); N];
        for (line, x) in row.dense.iter().enumerate() {
            let x = f32x16::load_array_ref(simd, x);
            for n in 0..N {
                sums[n] += f32x16::load_array_ref(simd, &vectors[n][line].0) * x;
            }
        }
        let mut products = [0.0; N];
        for n in 0..N {
            products[n] = add_lanes(simd, sums[n]);
        }
        products
    }

    /// Asks for the first vector's weights under a row's sparse part to be brought into the cache.
    #[inline(always)]
    pub fn prefetch(&self, row: Row) {
        let sparse = self.flat().as_ptr().wrapping_add(self.sparse_start());
        for entry in row.entries {
            branches::prefetch_read_data::<_, 0>(
                sparse.wrapping_add(entry.index as usize * self.vectors),
            );
        }
    }

    /// Adds `scale` × the row to one vector.
    #[inline(always)]
    pub fn add_to_one<S: Simd>(&mut self, simd: S, vector: usize, scale: f32, row: Row) {
        self.add_dense(simd, vector, scale, row);
        let (start, stride) = (self.sparse_start() + vector, self.vectors);
        let sparse = &mut self.flat_mut()[start..];
        for entry in row.entries {
            sparse[entry.index as usize * stride] += scale * entry.value;
        }
    }

    /// Adds `scales[v]` × the row to each vector v, with the result of `add_to_one` on each.
    #[inline(always)]
    pub fn add_to_each<S: Simd>(&mut self, simd: S, scales: &[f32], row: Row) {
        if let &[scale] = scales {
            return self.add_to_one(simd, 0, scale, row);
        }
        let (start, stride) = (self.sparse_start(), self.vectors);
        for (group, scales) in scales.chunks(LANES).enumerate() {
            let first = group * LANES;
            let mut padded = [0.0; LANES];
            for (lane, &scale) in scales.iter().enumerate().filter(|(_, scale)| **scale != 0.0) {
                self.add_dense(simd, first + lane, scale, row);
                padded[lane] = scale;
            }
            if row.entries.is_empty() || padded == [0.0; LANES] {
                continue;
            }
            let scales = f32x16::load_array(simd, padded);
            let sparse = &mut self.flat_mut()[start + first..];
            for first in 0..SPACING {
                for entry in row.entries.iter().skip(first).step_by(SPACING) {
                    let weights = &mut sparse[entry.index as usize * stride..][..LANES];
                    (f32x16::from_slice(simd, weights) + scales * entry.value).store_slice(weights);
                }
            }
        }
    }

    /// As `add_to_each`, but with a rate for each weight, from its place in `squares`.
    #[inline(always)]
    pub fn add_adaptively<S: Simd>(
        &mut self,
        simd: S,
        squares: &mut Self,
        adagrad: AdaGrad,
        scales: &[f32],
        row: Row,
    ) {
        let adagrad = adagrad.narrow();
        let length = row.dense.len();
        for (vector, &scale) in scales.iter().enumerate().filter(|(_, scale)| **scale != 0.0) {
            let lines =
                self.lines[vector * length..].iter_mut().zip(&mut squares.lines[vector * length..]);
            for (at, ((weights, squares), x)) in lines.zip(row.dense).enumerate() {
                let mask = tail_mask(simd, if at + 1 == length { self.dense } else { 0 });
                let changes = f32x16::load_array_ref(simd, x) * (mask * scale);
                let steps = adagrad.steps(simd, &mut squares.0, changes);
                (f32x16::load_array_ref(simd, &weights.0) + steps).store_array(&mut weights.0);
            }
        }
        let start = self.sparse_start();
        let stride = self.vectors;
        let weights = &mut self.flat_mut()[start..];
        let squares = &mut squares.flat_mut()[start..];
        if let &[scale] = scales {
            // A row never repeats an index, so its weights can be gathered and worked on together.
            let (groups, rest) = row.entries.as_chunks::<LANES>();
            for entries in groups {
                let mut values = [0.0; LANES];
                let mut sums = [0.0; LANES];
                for (lane, entry) in entries.iter().enumerate() {
                    values[lane] = entry.value;
                    sums[lane] = squares[entry.index as usize];
                }
                let changes = f32x16::load_array(simd, values) * scale;
                let steps = adagrad.steps(simd, &mut sums, changes).to_array();
                for (lane, entry) in entries.iter().enumerate() {
                    squares[entry.index as usize] = sums[lane];
                    weights[entry.index as usize] += steps[lane];
                }
            }
            for &Entry { index, value } in rest {
                let index = index as usize;
                weights[index] += adagrad.step(&mut squares[index], scale * value);
            }
            return;
        }
        for (first, scales) in moving_groups(scales) {
            let scales = f32x16::load_array(simd, scales);
            for entry in row.entries {
                let at = entry.index as usize * stride + first;
                let steps = adagrad.steps(simd, &mut squares[at..][..LANES], scales * entry.value);
                let weights = &mut weights[at..][..LANES];
                (f32x16::from_slice(simd, weights) + steps).store_slice(weights);
            }
        }
    }

    /// Takes the step that `add_adaptively` would take on a standardised row, in the units of the
    /// row as it came. The weights stay finite. Each of `shifts` is set to how far that moved its
    /// vector's product with the means.
    #[inline(always)]
    pub fn add_standardised<S: Simd>(
        &mut self,
        simd: S,
        squares: &mut Self,
        adagrad: AdaGrad,
        scales: &[f32],
        Standardised { values, factors, means }: Standardised,
        shifts: &mut [f32],
    ) {
        let adagrad = adagrad.narrow();
        let length = values.dense.len();
        shifts.fill(0.0);
        for (vector, &scale) in scales.iter().enumerate().filter(|(_, scale)| **scale != 0.0) {
            let weights = &mut self.lines[vector * length..][..length];
            let squares = &mut squares.lines[vector * length..][..length];
            let mut shift = f32x16::splat(simd, 0.0);
            for at in 0..length {
                let mask = tail_mask(simd, if at + 1 == length { self.dense } else { 0 });
                let changes = f32x16::load_array_ref(simd, &values.dense[at]) * (mask * scale);
                let steps = adagrad.steps(simd, &mut squares[at].0, changes)
                    * f32x16::load_array_ref(simd, &factors.dense[at]);
                shift += add_finite(simd, &mut weights[at].0, steps)
                    * f32x16::load_array_ref(simd, &means.dense[at]);
            }
            shifts[vector] = add_lanes(simd, shift);
        }
        let start = self.sparse_start();
        let stride = self.vectors;
        let weights = &mut self.flat_mut()[start..];
        let squares = &mut squares.flat_mut()[start..];
        if let &[scale] = scales {
            for (entry, factor) in values.entries.iter().zip(factors.entries) {
                let index = entry.index as usize;
                let step = adagrad.step(&mut squares[index], scale * entry.value) * factor.value;
                weights[index] = (weights[index] + step).clamp(f32::MIN, f32::MAX);
            }
            return;
        }
        for (first, scales) in moving_groups(scales) {
            let scales = f32x16::load_array(simd, scales);
            for (entry, factor) in values.entries.iter().zip(factors.entries) {
                let at = entry.index as usize * stride + first;
                let steps = adagrad.steps(simd, &mut squares[at..][..LANES], scales * entry.value);
                add_finite(simd, &mut weights[at..][..LANES], steps * factor.value);
            }
        }
    }

    /// The dot product of two matrices of one shape, taken as vectors.
    #[inline(always)]
    pub fn dot(&self, other: &Self) -> f64 {
        let mut sums = [0.0; LANES];
        for (ours, theirs) in self.lines.iter().zip(other.lines.iter()) {
            for ((sum, &ours), &theirs) in sums.iter_mut().zip(&ours.0).zip(&theirs.0) {
                *sum += f64::from(ours) * f64::from(theirs);
            }
        }
        sums.iter().sum()
    }

    #[inline(always)]
    fn add_dense<S: Simd>(&mut self, simd: S, vector: usize, scale: f32, row: Row) {
        let Some((last, whole)) = row.dense.split_last() else { return };
        let lines = &mut self.lines[vector * row.dense.len()..][..row.dense.len()];
        let scale = f32x16::splat(simd, scale);
        for (line, x) in lines.iter_mut().zip(whole) {
            add_line(simd, line, scale, x);
        }
        add_line(simd, &mut lines[whole.len()], scale * tail_mask(simd, self.dense), last);
    }
}

#[inline(always)]
fn add_line<S: Simd>(simd: S, line: &mut Line, scale: f32x16<S>, x: &[f32; LANES]) {
    let sum = f32x16::load_array_ref(simd, &line.0) + scale * f32x16::load_array_ref(simd, x);
    sum.store_array(&mut line.0);
}

/// Returns how far each weight really moved.
#[inline(always)]
fn add_finite<S: Simd>(simd: S, weights: &mut [f32], steps: f32x16<S>) -> f32x16<S> {
    let before = f32x16::from_slice(simd, weights);
    let after = (before + steps).min(f32::MAX).max(f32::MIN);
    after.store_slice(weights);
    after - before
}

/// Each group of lanes that has a scale other than zero: its first vector, and its scales.
#[inline(always)]
fn moving_groups(scales: &[f32]) -> impl Iterator<Item = (usize, [f32; LANES])> {
    let groups = scales.chunks(LANES).enumerate();
    groups.filter(|(_, scales)| scales.iter().any(|&scale| scale != 0.0)).map(|(group, scales)| {
        let mut padded = [0.0; LANES];
        padded[..scales.len()].copy_from_slice(scales);
        (group * LANES, padded)
    })
}
