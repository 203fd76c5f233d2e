//! The weights and bias of each plane.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize, Serializer};

use super::random::Random;
use crate::data::plain;
use crate::kernel::{Matrix, Row, Simd, vectorised};

/// Biases are f64, so that a target far from zero keeps its precision.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "StoredPlanes")]
pub struct Planes {
    pub matrix: Matrix,
    pub biases: Vec<f64>,
}

impl Planes {
    /// Regression and two classes need one plane; more classes need one each.
    pub fn count_for(classes: usize) -> usize {
        if classes > 2 { classes } else { 1 }
    }

    /// The class that a plane stands for, among so many; `None` for regression.
    pub fn class_of(plane: usize, classes: usize) -> Option<f64> {
        (classes > 0).then_some((plane + usize::from(classes == 2)) as f64)
    }

    pub fn zeros(count: usize, (dense, sparse): (usize, usize)) -> Self {
        Self { matrix: Matrix::zeros(count, dense, sparse), biases: vec![0.0; count] }
    }

    pub fn zeros_like(&self) -> Self {
        Self::zeros(self.count(), self.matrix.widths())
    }

    /// Draws every weight and bias uniformly from ±`spread`.
    pub fn randomise(&mut self, spread: f64, random: &mut Random) {
        for plane in 0..self.count() {
            for feature in 0..self.features() {
                self.set_weight(plane, feature, (spread * random.signed()) as f32);
            }
            self.biases[plane] = spread * random.signed();
        }
    }

    pub fn count(&self) -> usize {
        self.biases.len()
    }

    pub fn features(&self) -> usize {
        let (dense, sparse) = self.matrix.widths();
        dense + sparse
    }

    pub fn weight(&self, plane: usize, feature: usize) -> f32 {
        self.matrix.flat()[self.matrix.offset(plane, feature)]
    }

    pub fn set_weight(&mut self, plane: usize, feature: usize, weight: f32) {
        let offset = self.matrix.offset(plane, feature);
        self.matrix.flat_mut()[offset] = weight;
    }

    /// Overwrites some planes, from `first` on, with some of another set.
    pub fn copy_from(&mut self, first: usize, other: &Self, planes: Range<usize>) {
        for feature in 0..self.features() {
            for (ours, theirs) in (first..).zip(planes.clone()) {
                self.set_weight(ours, feature, other.weight(theirs, feature));
            }
        }
        self.biases[first..][..planes.len()].copy_from_slice(&other.biases[planes]);
    }

    pub fn part(&self, planes: Range<usize>) -> Self {
        let mut part = Self::zeros(planes.len(), self.matrix.widths());
        part.copy_from(0, self, planes);
        part
    }

    pub fn scaled(&self, scale: f64) -> Self {
        let mut scaled = self.zeros_like();
        scaled.add_scaled(scale, self);
        scaled
    }

    /// New planes, each a multiple of one of these or else zero.
    pub fn rearranged(&self, plan: &[Option<(usize, f32)>]) -> Self {
        let mut planes = Self::zeros(plan.len(), self.matrix.widths());
        let sources =
            || plan.iter().enumerate().filter_map(|(new, source)| Some((new, (*source)?)));
        for feature in 0..self.features() {
            sources().for_each(|(new, (old, scale))| {
                planes.set_weight(new, feature, scale * self.weight(old, feature) + 0.0)
            });
        }
        sources().for_each(|(new, (old, scale))| {
            planes.biases[new] = f64::from(scale) * self.biases[old]
        });
        planes
    }

    /// Adds a plane of zeros to three or more. The matrix grows by more than that, so that adding
    /// many takes linear time.
    pub fn push(&mut self) {
        let count = self.count();
        if count == self.matrix.vectors() {
            self.matrix = self.first(count + count / 4 + 1).matrix;
        }
        self.biases.push(0.0);
    }

    /// Exactly this many planes: its own, and then zeros.
    fn first(&self, count: usize) -> Self {
        self.rearranged(&Vec::from_iter(
            (0..count).map(|plane| (plane < self.count()).then_some((plane, 1.0))),
        ))
    }

    pub fn add_scaled(&mut self, scale: f64, other: &Self) {
        self.add_weights(scale, other);
        self.biases
            .iter_mut()
            .zip(&other.biases)
            .for_each(|(ours, theirs)| *ours += scale * theirs);
    }

    /// Leaves the biases alone.
    pub fn add_weights(&mut self, scale: f64, other: &Self) {
        vectorised!(_simd => for (ours, &theirs) in self.matrix.flat_mut().iter_mut().zip(other.matrix.flat()) {
            *ours += (scale * f64::from(theirs)) as f32;
        });
    }

    /// Multiplies each weight and bias by `scale` and by its counterpart.
    pub fn times(mut self, scale: f64, other: &Self) -> Self {
        let weights = self.matrix.flat_mut().iter_mut().zip(other.matrix.flat());
        weights.for_each(|(ours, theirs)| *ours *= scale as f32 * theirs);
        self.biases
            .iter_mut()
            .zip(&other.biases)
            .for_each(|(ours, theirs)| *ours *= scale * theirs);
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
        let (dense, sparse) = self.matrix.unpadded();
        let square = |weight: f32| f64::from(weight) * f64::from(weight);
        let mut sums = vec![0.0; self.count()];
        for (sum, weights) in sums.iter_mut().zip(dense.chunks(self.matrix.widths().0.max(1))) {
            *sum = weights.iter().copied().map(square).sum();
        }
        vectorised!(_simd => for weights in sparse.chunks(self.count()) {
            sums.iter_mut().zip(weights).for_each(|(sum, &weight)| *sum += square(weight));
        });
        sums
    }

    /// Its scores are `gain` × (w·x + b).
    pub fn scorer(&self, gain: f64) -> Scorer<'_> {
        Scorer {
            planes: self,
            gain,
            products: vec![0.0; self.count()],
            scores: vec![0.0; self.count()],
        }
    }

    pub fn is_zero(&self) -> bool {
        self.matrix.flat().iter().fold(true, |all, &weight| all & (weight == 0.0))
            && self.biases.iter().all(|&bias| bias == 0.0)
    }

    pub fn is_finite(&self) -> bool {
        self.matrix.flat().iter().fold(true, |all, weight| all & weight.is_finite())
            && self.biases.iter().all(|bias| bias.is_finite())
    }
}

/// Scores rows one after another, reusing its buffers.
pub struct Scorer<'a> {
    planes: &'a Planes,
    gain: f64,
    products: Vec<f32>,
    scores: Vec<f64>,
}

impl Scorer<'_> {
    /// One for each plane.
    #[inline(always)]
    pub fn score<S: Simd>(&mut self, simd: S, row: Row) -> &[f64] {
        let Self { planes, gain, products, scores } = self;
        planes.matrix.products(simd, row, products);
        for ((score, &product), bias) in scores.iter_mut().zip(&*products).zip(&planes.biases) {
            *score = (f64::from(product) + bias) * *gain;
        }
        scores
    }
}

/// Free of the kernels' padding, so that their layout can change and stored data need not.
#[derive(Serialize, Deserialize)]
struct StoredPlanes<'a> {
    /// A plane at a time.
    #[serde(with = "plain")]
    dense: Vec<f32>,
    /// A feature at a time.
    #[serde(with = "plain")]
    sparse: Cow<'a, [f32]>,
    #[serde(with = "plain")]
    biases: Vec<f64>,
}

impl Serialize for Planes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.matrix.vectors() > self.count() {
            return self.first(self.count()).serialize(serializer);
        }
        let (dense, sparse) = self.matrix.unpadded();
        StoredPlanes { dense, sparse: sparse.into(), biases: self.biases.clone() }
            .serialize(serializer)
    }
}

impl TryFrom<StoredPlanes<'_>> for Planes {
    type Error = &'static str;

    fn try_from(StoredPlanes { dense, sparse, biases }: StoredPlanes) -> Result<Self, Self::Error> {
        let matrix = Matrix::from_unpadded(biases.len(), &dense, &sparse);
        Ok(Self { matrix: matrix.ok_or("the weights do not fill the planes")?, biases })
    }
}
