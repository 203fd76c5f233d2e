//! Some encoded rows, with what is to be learned from each.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use hashbrown::HashMap;

use super::Example;
use crate::data::{Batch, Truth};
use crate::error::{Error, Invalid, Result, refuse};
use crate::features::Encoder;
use crate::kernel::{Block, vectorised};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Mark {
    pub truth: f64,
    pub weight: f32,
    pub squared_norm: f32,
}

pub struct Encoded {
    pub features: Block,
    pub marks: Vec<Mark>,
}

/// How samples become encoded rows.
pub struct Encoding<'a> {
    pub(super) encoder: &'a Encoder,
    /// Each class's position.
    pub(super) classes: HashMap<&'a str, usize>,
    /// What each class's rows' weights are multiplied by; empty if by nothing.
    pub(super) class_weights: &'a [f64],
    /// The greatest size that a feature may have.
    clip: Option<f32>,
}

impl<'a> Encoding<'a> {
    pub fn new(encoder: &'a Encoder, classes: &'a [String], class_weights: &'a [f64]) -> Self {
        let classes = classes.iter().map(String::as_str).zip(0..).collect();
        Self { encoder, classes, class_weights, clip: None }
    }

    /// One wild cell would otherwise decide every comparison, and the calibration.
    pub fn for_held_out_rows(self) -> Self {
        Self { clip: self.encoder.is_scaled().then_some(10.0), ..self }
    }
}

impl Encoded {
    pub fn new(width: usize, capacity: usize) -> Self {
        Self { features: Block::new(width, capacity), marks: Vec::with_capacity(capacity) }
    }

    pub fn clear(&mut self) {
        self.features.clear();
        self.marks.clear();
    }

    pub fn append(&mut self, batch: &Batch, encoding: &Encoding) -> Result<()> {
        let (first, truths) = (self.features.rows(), batch.required_truth()?);
        encoding.encoder.encode(batch, &mut self.features)?;
        encoding.clip.iter().for_each(|&limit| _ = self.features.clip(first, limit));
        let unlisted = || Error::Damaged("a sample's label is not in its upload's list".into());
        vectorised!(simd => {
            for row in 0..batch.rows() {
                let mut weight = batch.weight(row) as f32;
                let truth = match truths {
                    Truth::Targets(_) if !encoding.classes.is_empty() => return Err(unlisted()),
                    Truth::Targets(targets) => targets.get(row),
                    Truth::Labels(labels) => {
                        let class = *encoding.classes.get(labels.get(row)).ok_or_else(unlisted)?;
                        weight *= encoding.class_weights.get(class).map_or(1.0, |&weight| weight as f32);
                        class as f64
                    }
                };
                let squared_norm = self.features.squared_norm(simd, first + row);
                if !squared_norm.is_finite() && weight > 0.0 {
                    let problem = "its numbers are too large to square; train with standard features";
                    refuse!(Invalid::field("features", problem).at(row));
                }
                self.marks.push(Mark { truth, weight, squared_norm });
            }
            Ok(())
        })
    }
}

/// Neighbouring rows of a dataset, in memory.
#[derive(Clone)]
pub struct Stretch<'a> {
    pub(super) block: &'a Encoded,
    pub(super) rows: Range<usize>,
    /// The first one's position in the dataset.
    pub(super) first: usize,
}

impl<'a> Stretch<'a> {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The rows that have any weight.
    #[inline(always)]
    pub fn counted(self) -> impl Iterator<Item = Example<'a>> {
        self.filter(Example::counts)
    }
}

impl<'a> Iterator for Stretch<'a> {
    type Item = Example<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Example<'a>> {
        let (row, position) = (self.rows.next()?, self.first as u32);
        let Mark { truth, weight, squared_norm } = self.block.marks[row];
        self.first += 1;
        Some(Example { row: self.block.features.row(row), truth, weight, squared_norm, position })
    }
}
