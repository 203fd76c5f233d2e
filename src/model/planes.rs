//! The weights and bias of each plane.

use std::ops::Range;

use crate::data::Limits;
use crate::error::Result;
use crate::kernel::{Matrix, Row, Simd, Widths, vectorised};

/// Biases are f64, so that a target far from zero keeps its precision.
#[derive(Clone, Debug)]
pub struct Planes {
    pub matrix: Matrix,
    pub biases: Vec<f64>,
}

/// A multiple of one of some other planes.
#[derive(Clone, Copy)]
pub struct PlaneSource {
    pub plane: usize,
    pub scale: f64,
}

pub fn check_size(planes: usize, features: usize, limits: &Limits) -> Result<()> {
    limits.features.check(features)?;
    limits.weights.check(planes * features)
}

impl Planes {
    pub fn zeros(count: usize, widths: Widths) -> Self {
        Self { matrix: Matrix::zeros(count, widths), biases: vec![0.0; count] }
    }

    pub fn zeros_like(&self) -> Self {
        Self::zeros(self.count(), self.widths())
    }

    pub fn count(&self) -> usize {
        self.biases.len()
    }

    pub fn widths(&self) -> Widths {
        self.matrix.widths()
    }

    pub fn features(&self) -> usize {
        self.widths().total()
    }

    pub fn weight(&self, plane: usize, feature: usize) -> f32 {
        self.matrix.flat()[self.matrix.offset(plane, feature)]
    }

    pub fn weight_mut(&mut self, plane: usize, feature: usize) -> &mut f32 {
        let offset = self.matrix.offset(plane, feature);
        &mut self.matrix.flat_mut()[offset]
    }

    /// Gives a feature the same weight in every plane.
    pub fn fill_feature(&mut self, feature: usize, weight: f32) {
        for plane in 0..self.count() {
            *self.weight_mut(plane, feature) = weight;
        }
    }

    /// Overwrites some planes, from `first` on, with some of another set.
    pub fn copy_from(&mut self, first: usize, other: &Self, planes: Range<usize>) {
        for feature in 0..self.features() {
            for (ours, theirs) in (first..).zip(planes.clone()) {
                *self.weight_mut(ours, feature) = other.weight(theirs, feature);
            }
        }
        self.biases[first..][..planes.len()].copy_from_slice(&other.biases[planes]);
    }

    pub fn part(&self, planes: Range<usize>) -> Self {
        let mut part = Self::zeros(planes.len(), self.widths());
        part.copy_from(0, self, planes);
        part
    }

    pub fn scaled(&self, scale: f64) -> Self {
        let mut scaled = self.zeros_like();
        scaled.add_scaled(scale, self);
        scaled
    }

    /// New planes, each the sum of its sources.
    pub fn combined(&self, sources: &[Vec<PlaneSource>]) -> Self {
        let mut planes = Self::zeros(sources.len(), self.widths());
        for feature in 0..self.features() {
            for (new, sources) in sources.iter().enumerate() {
                let term =
                    |&PlaneSource { plane, scale }| scale * f64::from(self.weight(plane, feature));
                // Adding zero turns −0 into 0.
                *planes.weight_mut(new, feature) =
                    sources.iter().map(term).sum::<f64>() as f32 + 0.0;
            }
        }
        for (bias, sources) in planes.biases.iter_mut().zip(sources) {
            for source in sources {
                *bias += source.scale * self.biases[source.plane];
            }
        }
        planes
    }

    /// Adds a plane of zero weights to three or more. The matrix grows by more than that, so that
    /// adding many takes linear time.
    pub fn push(&mut self, bias: f64) {
        let count = self.count();
        if count == self.matrix.vectors() {
            self.matrix = self.matrix.with_vectors(Self::room_for(count));
        }
        self.biases.push(bias);
    }

    /// How many planes the matrix gets room for, when `count` have filled it.
    pub fn room_for(count: usize) -> usize {
        count + count / 4 + 1
    }

    pub fn add_scaled(&mut self, scale: f64, other: &Self) {
        self.add_weights(scale, other);
        for (ours, theirs) in self.biases.iter_mut().zip(&other.biases) {
            *ours += scale * theirs;
        }
    }

    /// Leaves the biases alone.
    pub fn add_weights(&mut self, scale: f64, other: &Self) {
        let pairs = self.matrix.flat_mut().iter_mut().zip(other.matrix.flat());
        vectorised!(_simd => for (ours, &theirs) in pairs {
            *ours += (scale * f64::from(theirs)) as f32;
        });
    }

    /// Multiplies each weight and bias by `scale` and by its counterpart.
    pub fn times(mut self, scale: f64, other: &Self) -> Self {
        for (ours, theirs) in self.matrix.flat_mut().iter_mut().zip(other.matrix.flat()) {
            *ours *= scale as f32 * theirs;
        }
        for (ours, theirs) in self.biases.iter_mut().zip(&other.biases) {
            *ours *= scale * theirs;
        }
        self
    }

    pub fn weights_dot(&self, other: &Self) -> f64 {
        vectorised!(_simd => self.matrix.dot(&other.matrix))
    }

    /// Takes all weights and biases as one vector.
    pub fn dot(&self, other: &Self) -> f64 {
        self.weights_dot(other)
            + self.biases.iter().zip(&other.biases).map(|(a, b)| a * b).sum::<f64>()
    }

    pub fn norm(&self) -> f64 {
        self.dot(self).sqrt()
    }

    /// Each plane's ‖w‖², which is the same whichever planes stand beside it.
    pub fn squared_lengths(&self) -> Vec<f64> {
        let (_, sparse) = self.matrix.dense_and_sparse();
        let square = |weight: f32| f64::from(weight) * f64::from(weight);
        let mut sums = vec![0.0; self.count()];
        for (plane, sum) in sums.iter_mut().enumerate() {
            *sum += self.matrix.dense_part(plane).iter().copied().map(square).sum::<f64>();
        }
        vectorised!(_simd => for weights in sparse.chunks(self.count()) {
            for (sum, &weight) in sums.iter_mut().zip(weights) {
                *sum += square(weight);
            }
        });
        sums
    }

    pub fn has_zero_weights(&self) -> bool {
        self.matrix.flat().iter().fold(true, |all, &weight| all & (weight == 0.0))
    }

    pub fn is_zero(&self) -> bool {
        self.has_zero_weights() && self.biases.iter().all(|&bias| bias == 0.0)
    }

    pub fn is_finite(&self) -> bool {
        self.matrix.flat().iter().fold(true, |all, weight| all & weight.is_finite())
            && self.biases.iter().all(|bias| bias.is_finite())
    }
}

/// Scores rows one after another, reusing its buffers.
#[derive(Default)]
pub struct Scorer {
    products: Vec<f32>,
    scores: Vec<f64>,
}

impl Scorer {
    /// `gain` × (w·x + b) for each plane.
    #[inline(always)]
    pub fn score<S: Simd>(&mut self, simd: S, planes: &Planes, gain: f64, row: Row) -> &[f64] {
        self.products.resize(planes.count(), 0.0);
        self.scores.resize(planes.count(), 0.0);
        planes.matrix.products(simd, row, &mut self.products);
        let terms = self.products.iter().zip(&planes.biases);
        for (score, (&product, bias)) in self.scores.iter_mut().zip(terms) {
            *score = (f64::from(product) + bias) * gain;
        }
        &self.scores
    }

    /// Adds to the last row's score on its only plane.
    pub fn add(&mut self, term: f64) {
        self.scores[0] += term;
    }

    /// Those of the last row.
    pub fn scores(&self) -> &[f64] {
        &self.scores
    }
}
