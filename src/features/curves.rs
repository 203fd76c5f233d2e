//! The features that make up each binned number's curve.

use super::blocks::Grid;
use super::input::InputValue;
use super::{Encoder, Feature, Input, Part};

/// A number's own feature, and its bins. Pairs are no part of it.
pub struct BinnedInput<'a> {
    pub input: &'a Input,
    encoder: &'a Encoder,
    /// Each grid, after the number of its first feature.
    grids: Vec<(usize, &'a Grid)>,
}

impl<'a> BinnedInput<'a> {
    pub fn nth(encoder: &'a Encoder, nth: usize) -> Option<Self> {
        let curves: Vec<_> = encoder.grids().filter(|(_, grid)| grid.second.is_none()).collect();
        let grids = curves.chunk_by(|(_, a), (_, b)| a.has_inputs_of(b)).nth(nth)?;
        let (_, coarsest) = grids[0];
        Some(Self { input: &coarsest.first.input, encoder, grids: grids.into() })
    }

    /// The values between which the curve is straight, ascending.
    pub fn knots(&self) -> Vec<f64> {
        let mut knots = Vec::new();
        for (_, grid) in &self.grids {
            knots.extend(grid.first.knots());
        }
        knots.sort_unstable_by(f64::total_cmp);
        knots.dedup();
        knots
    }

    /// The number and the value of each feature that the input's value sets.
    pub fn features_at(&self, value: f64) -> Vec<(usize, f64)> {
        let Input { column, kind, position } = self.input;
        let own = Feature { column: column.clone(), part: Part::number(*kind, *position) };
        let mut features = Vec::new();
        if let Some(number) = self.encoder.number(&own) {
            features.push((number, self.encoder.encode_number(number, value)));
        }
        for (first, grid) in &self.grids {
            for entry in grid.encode_values(|_| InputValue::Number(value)) {
                features.push((first + entry.index as usize, entry.value.into()));
            }
        }
        features
    }
}
