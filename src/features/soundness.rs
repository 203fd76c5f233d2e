//! Checks an encoder that came from a file.

use std::collections::BTreeSet;

use super::Encoder;
use super::encoder::{Placed, Terms};
use crate::data::check_name;

impl Encoder {
    /// Whether its parts fit together, which those from a file might not.
    pub fn is_sound(&self) -> bool {
        fn are_packed<T>(
            columns: &[Placed<T>],
            next: &mut usize,
            width: impl Fn(&T) -> Option<usize>,
        ) -> bool {
            columns.iter().all(|placed| {
                width(&placed.column)
                    .is_some_and(|width| std::mem::replace(next, *next + width) == placed.first)
            })
        }
        let mut sparse = 0;
        are_packed(&self.dense, &mut 0, |column| {
            let width = column.kind.width();
            let is_scaled_well = column
                .scaling
                .iter()
                .all(|scaling| scaling.means.len() == width && scaling.factors.len() == width);
            (is_scaled_well && (1..1 << 24).contains(&width)).then_some(width)
        }) && are_packed(&self.sparse, &mut sparse, |column| match &column.terms {
            Terms::Indices(sparse)
                if ![0, sparse.indices.len()].contains(&sparse.divisors.len()) =>
            {
                None
            }
            terms => Some(terms.len()),
        }) && are_packed(&self.grids, &mut sparse, |grid| {
            grid.fits(&self.schema).then(|| grid.len())
        }) && self.growth.is_sound()
            && self.reads_its_schema()
    }

    /// Whether the schema lists just the columns that have features, so that weights bound its widths.
    fn reads_its_schema(&self) -> bool {
        let dense = self.dense.iter().map(|Placed { column, .. }| (&column.name, column.kind));
        let sparse =
            self.sparse.iter().map(|Placed { column, .. }| (&column.name, column.terms.kind()));
        let growing = self.growth.columns.iter().map(|column| (&column.name, column.kind()));
        let mut read = BTreeSet::new();
        dense.chain(sparse).chain(growing).all(|(name, kind)| {
            read.insert(name);
            check_name(name).is_ok() && self.schema.get(name) == Some(&kind)
        }) && read.len() == self.schema.len()
    }
}
