//! Bins and pairs: a feature for each point of a grid over one input or two.
//!
//! A number shares its feature's value between the marks on either side of it, so the weights draw
//! a curve without steps. Each input gets coarse and fine grids at once; the penalty on weights
//! then prefers a smooth curve, and allows detail only where the rows insist on it.

use serde::{Deserialize, Serialize};

use super::FeatureSpec;
use super::Input;
use super::axis::{Axis, Place, Spread};
use crate::data::{Batch, Samples, Schema, Values};
use crate::error::{Invalid, Result, list_quoted, quote};
use crate::kernel::Entry;

/// The `value` of a number's coarsest grid, the factor for each finer one, and a pair's two values.
const BIN_VALUE: f32 = 1.5;
const FINER: f32 = 0.7;
const PAIR_VALUES: [f32; 2] = [2.0, 0.5];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grid {
    first: Axis,
    second: Option<Axis>,
    /// What a row's features add up to. Less means a heavier penalty.
    value: f32,
}

/// A grid's columns in one batch.
pub type Columns<'a> = [Option<&'a Values>; 2];

impl Grid {
    pub fn fit_all(
        samples: &dyn Samples,
        schema: &Schema,
        spec: &FeatureSpec,
    ) -> Result<Vec<Self>> {
        let bins = spec.bins.unwrap_or(0) as usize;
        if bins == 0 && spec.pairs.is_empty() {
            return Ok(Vec::new());
        }
        let mut inputs = Input::all(schema, spec);
        let names: Vec<_> = inputs.iter().map(Input::name).collect();
        if let Some(unknown) = spec.pairs.iter().flatten().find(|name| !names.contains(name)) {
            let problem = format!(
                "{} is no number or category; choose from {}",
                quote(unknown),
                list_quoted(&names)
            );
            return Err(Invalid::field("pairs", problem).into());
        }
        inputs.retain(|input| {
            bins > 0 && input.is_number()
                || spec.pairs.iter().flatten().any(|name| *name == input.name())
        });
        let spreads = Spread::survey(samples, inputs)?;

        let mut grids = Vec::new();
        // The column's own weight already draws the line through two values.
        let can_bend = |spread: &&Spread| {
            spread.input.is_number() && (spread.distinct() > 2 || spread.has_gaps)
        };
        for spread in spreads.iter().filter(can_bend).filter(|_| bins > 0) {
            let (mut intervals, mut value) = (bins.min(4), BIN_VALUE);
            loop {
                let first = spread.axis(intervals, 2 * intervals);
                let is_last = first.is_exact() || intervals == bins;
                grids.push(Self { first, second: None, value });
                if is_last {
                    break;
                }
                (intervals, value) = (bins.min(4 * intervals), value * FINER);
            }
        }
        let spread = |name: &String| spreads.iter().find(|spread| spread.input.name() == *name);
        for (first, second) in spec.pairs.iter().filter_map(|[a, b]| spread(a).zip(spread(b))) {
            let ([coarse, fine], [other_coarse, other_fine]) =
                (pair_axes(first), pair_axes(second));
            let has_detail = !coarse.is_exact() || !other_coarse.is_exact();
            grids.push(Self { first: coarse, second: Some(other_coarse), value: PAIR_VALUES[0] });
            grids.extend(has_detail.then(|| Self {
                first: fine,
                second: Some(other_fine),
                value: PAIR_VALUES[1],
            }));
        }
        Ok(grids)
    }

    pub fn len(&self) -> usize {
        self.first.len() * self.second.as_ref().map_or(1, Axis::len)
    }

    pub fn fits(&self, schema: &Schema) -> bool {
        [Some(&self.first), self.second.as_ref()]
            .into_iter()
            .flatten()
            .all(|axis| axis.input.fits(schema))
    }

    pub fn column(&self) -> &str {
        &self.first.input.column
    }

    pub fn columns<'a>(&self, batch: &'a Batch) -> Columns<'a> {
        [
            self.first.input.values(batch),
            self.second.as_ref().and_then(|axis| axis.input.values(batch)),
        ]
    }

    #[inline]
    pub fn encode(&self, columns: &Columns, row: usize, first: u32, entries: &mut Vec<Entry>) {
        let (across, stride) = match &self.second {
            Some(axis) => (axis.place(columns[1], row), axis.len() as u32),
            None => (Place::at(0), 1),
        };
        for (mark, share) in self.first.place(columns[0], row).shares() {
            for (other_mark, other_share) in across.shares() {
                entries.push(Entry {
                    index: first + mark * stride + other_mark,
                    value: self.value * share * other_share,
                });
            }
        }
    }

    /// The number that it bins, unless it is a pair's.
    pub fn lone_input(&self) -> Option<&Input> {
        self.second.is_none().then_some(&self.first.input)
    }

    pub fn knots(&self) -> &[f64] {
        self.first.knots()
    }

    /// The features that a lone number sets.
    pub fn shares_at(&self, number: f64) -> impl Iterator<Item = (u32, f32)> {
        Place::among(self.knots(), number).shares().map(|(mark, share)| (mark, self.value * share))
    }

    pub fn describe(&self, id: usize) -> String {
        match &self.second {
            None => self.first.describe(id),
            Some(second) => format!(
                "{} and {}",
                self.first.describe(id / second.len()),
                second.describe(id % second.len())
            ),
        }
    }
}

/// An input's coarse and fine axes in a pair. Three marks are enough to hold a product.
fn pair_axes(spread: &Spread) -> [Axis; 2] {
    [spread.axis(2, 3), spread.axis(8, 32)]
}

/// Where each row falls on an input's coarse and fine axes, for judging which pairs to try.
pub struct Cells {
    pub name: String,
    pub distinct: usize,
    /// The number of marks, and each row's nearest.
    pub axes: [(usize, Vec<u8>); 2],
}

impl Cells {
    pub fn of(samples: &dyn Samples, inputs: Vec<Input>) -> Result<Vec<Self>> {
        let mut spreads = Spread::survey(samples, inputs)?;
        spreads.retain(|spread| spread.distinct() + usize::from(spread.has_gaps) > 1);
        let axes: Vec<_> = spreads.iter().map(pair_axes).collect();
        let begin = |(spread, axes): (&Spread, &[Axis; 2])| Self {
            name: spread.input.name(),
            distinct: spread.distinct(),
            axes: axes.each_ref().map(|axis| (axis.len(), Vec::new())),
        };
        let mut all: Vec<_> = spreads.iter().zip(&axes).map(begin).collect();
        samples.scan(0..samples.rows(), &mut |batch| {
            for (axis, (_, marks)) in
                axes.iter().flatten().zip(all.iter_mut().flat_map(|cells| &mut cells.axes))
            {
                let values = axis.input.values(batch);
                let nearest = |Place { mark, beyond }| mark as u8 + u8::from(beyond > 0.5);
                marks.extend((0..batch.rows()).map(|row| nearest(axis.place(values, row))));
            }
            Ok(())
        })?;
        Ok(all)
    }
}
