//! The features that make up each binned number's curve.

use super::Encoder;
use super::Input;
use super::encoder::Placed;
use super::grid::Grid;

/// A number's own feature, and its bins. Pairs are no part of it.
pub struct Binned<'a> {
    pub input: &'a Input,
    encoder: &'a Encoder,
    grids: &'a [Placed<Grid>],
}

impl Encoder {
    pub fn binned(&self) -> impl Iterator<Item = Binned<'_>> {
        let inputs = self.grids.chunk_by(|a, b| a.column.lone_input() == b.column.lone_input());
        inputs.filter_map(|grids| {
            Some(Binned { input: grids[0].column.lone_input()?, encoder: self, grids })
        })
    }
}

impl Binned<'_> {
    /// The values between which the curve is straight, ascending.
    pub fn knots(&self) -> Vec<f64> {
        let mut knots: Vec<_> =
            self.grids.iter().flat_map(|grid| grid.column.knots()).copied().collect();
        knots.sort_unstable_by(f64::total_cmp);
        knots.dedup();
        knots
    }

    /// The features that a value sets, by number.
    pub fn features_at(&self, value: f64) -> Vec<(usize, f64)> {
        let own = self.encoder.number(&self.input.feature()).map(|number| {
            let (offset, factor) = self.encoder.scaling(number);
            (number, (value - offset) * factor)
        });
        let dense = self.encoder.widths().0;
        let bins = self.grids.iter().flat_map(|Placed { first, column }| {
            column
                .shares_at(value)
                .map(move |(mark, share)| (dense + first + mark as usize, share.into()))
        });
        own.into_iter().chain(bins).collect()
    }
}
