//! Some neighbouring encoded rows, with what is to be learned from each.

use std::ops::{Range, RangeInclusive};

use bytemuck::{Pod, Zeroable};
use hashbrown::HashMap;

use crate::data::{Batch, Truth};
use crate::error::{Error, Invalid, Result, refuse};
use crate::features::Encoder;
use crate::kernel::{Row, RowBuffer, vectorised};
use crate::model::{Head, Target};
use crate::train::ClassWeights;

/// One row as a rule meets it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Example<'a> {
    pub row: Row<'a>,
    pub target: Target,
    /// Its own weight times its class's.
    pub weight: f32,
    pub squared_norm: f32,
    /// Which of the dataset's rows it is.
    pub position: u32,
}

impl Example<'_> {
    /// Rows with no weight are left out, so that they cannot count as mistakes.
    pub fn counts(&self) -> bool {
        self.weight > 0.0
    }
}

/// All that is kept of a row but its features.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Annotation {
    pub target: Target,
    pub weight: f32,
    pub squared_norm: f32,
}

/// How samples become encoded rows.
pub struct Encoding<'a> {
    pub encoder: &'a Encoder,
    pub head: &'a Head,
    pub class_weights: &'a ClassWeights,
    classes: HashMap<&'a str, usize>,
    is_for_training: bool,
    targets: RangeInclusive<f64>,
}

impl<'a> Encoding<'a> {
    pub fn new(encoder: &'a Encoder, head: &'a Head, class_weights: &'a ClassWeights) -> Self {
        let classes = head.classes().iter().map(String::as_str).zip(0..).collect();
        Self {
            encoder,
            head,
            class_weights,
            classes,
            is_for_training: true,
            targets: f64::MIN..=f64::MAX,
        }
    }

    pub fn holding_targets(self, within: Option<RangeInclusive<f64>>) -> Self {
        Self { targets: within.unwrap_or(self.targets), ..self }
    }

    /// For held-out rows, which may hold values that are too large to train on.
    pub fn only_to_score(self) -> Self {
        Self { is_for_training: false, ..self }
    }

    #[inline(always)]
    fn target(&self, truth: &Truth, row: usize) -> Option<Target> {
        match truth {
            Truth::Labels(labels) => {
                self.classes.get(labels.get(row)).copied().map(Target::of_class)
            }
            Truth::Targets(numbers) if self.head.is_number() => Some(Target::of_number(
                numbers.get(row).max(*self.targets.start()).min(*self.targets.end()),
            )),
            Truth::Targets(_) => None,
        }
    }
}

pub struct Shard {
    pub features: RowBuffer,
    pub annotations: Vec<Annotation>,
}

impl Shard {
    pub fn new(width: usize, capacity: usize) -> Self {
        Self {
            features: RowBuffer::new(width, capacity),
            annotations: Vec::with_capacity(capacity),
        }
    }

    pub fn clear(&mut self) {
        self.features.clear();
        self.annotations.clear();
    }

    pub fn append(&mut self, batch: &Batch, encoding: &Encoding) -> Result<()> {
        let first = self.features.rows();
        let truth = batch.required_truth()?;
        encoding.encoder.encode(batch, &mut self.features)?;
        vectorised!(simd => {
            for row in 0..batch.rows() {
                let Some(target) = encoding.target(truth, row) else {
                    refuse!(Error::Damaged("a sample's label is not in its upload's list".into()));
                };
                let weight = batch.weight(row) as f32 * encoding.class_weights.of(target) as f32;
                let squared_norm = self.features.squared_norm(simd, first + row);
                if !squared_norm.is_finite() && weight > 0.0 && encoding.is_for_training {
                    let problem = "its numbers are too large to square; train with standard features";
                    refuse!(Invalid::field("features", problem).at(row));
                }
                self.annotations.push(Annotation { target, weight, squared_norm });
            }
            Ok(())
        })
    }
}

/// Neighbouring rows of a dataset, in memory.
#[derive(Clone)]
pub struct Examples<'a> {
    pub(super) shard: &'a Shard,
    pub(super) rows: Range<usize>,
    /// The first one's position in the dataset.
    pub(super) position: usize,
    /// By position. It may be empty.
    pub(super) is_left_out: &'a [bool],
}

impl<'a> Examples<'a> {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The rows that have any weight.
    #[inline(always)]
    pub fn counted(self) -> impl Iterator<Item = Example<'a>> {
        self.filter(Example::counts)
    }
}

impl<'a> Iterator for Examples<'a> {
    type Item = Example<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Example<'a>> {
        let row = self.rows.next()?;
        let position = self.position as u32;
        let Annotation { target, weight, squared_norm } = self.shard.annotations[row];
        let weight = if self.is_left_out.get(self.position) == Some(&true) { 0.0 } else { weight };
        self.position += 1;
        Some(Example { row: self.shard.features.row(row), target, weight, squared_norm, position })
    }
}
