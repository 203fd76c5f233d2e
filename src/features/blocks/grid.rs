//! Bins and pairs: a feature for each point of a grid over one input or two.
//!
//! A number shares its feature's value between the knots on either side of it, so the weights draw
//! a curve without steps. Each input gets coarse and fine grids at once; the penalty on weights
//! then prefers a smooth curve, and allows detail only where the rows insist on it.

use serde::{Deserialize, Serialize};

use super::axis::Interpolation;
use super::{Axis, Categories, Distribution};
use crate::data::{Samples, Schema, Values};
use crate::error::{Invalid, Result, list_quoted, quote, refuse};
use crate::features::feature::Bin;
use crate::features::input::InputValue;
use crate::features::{FeatureSpec, Input};
use crate::kernel::Entry;

/// The `value` of a number's coarsest grid, and the factor for each finer one.
const COARSEST_VALUE: f32 = 1.5;
const FINER_FACTOR: f32 = 0.7;
const COARSE_PAIR_VALUE: f32 = 2.0;
const FINE_PAIR_VALUE: f32 = 0.5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub first: Axis,
    pub second: Option<Axis>,
    /// What a row's features add up to. Less means a heavier penalty.
    pub value: f32,
}

impl Grid {
    /// Grids over the same inputs are neighbours, the coarsest first.
    pub fn fit_all(
        samples: &dyn Samples,
        schema: &Schema,
        spec: &FeatureSpec,
        categories: &[&Categories],
    ) -> Result<Vec<Self>> {
        let bins = spec.bins.unwrap_or(0) as usize;
        if bins == 0 && spec.pairs.is_empty() {
            return Ok(Vec::new());
        }
        let mut inputs = spec.inputs(schema);
        let pairs = resolve_pairs(&spec.pairs, &inputs)?;
        inputs.retain(|input| {
            bins > 0 && input.is_number() || pairs.iter().any(|pair| pair.contains(input))
        });
        let mut distributions = Distribution::survey(samples, inputs)?;
        for distribution in &mut distributions {
            distribution.is_robust = spec.is_robust();
            if let Some(column) =
                categories.iter().find(|own| own.column == distribution.input.column)
            {
                distribution.respell(column);
            }
        }

        let mut grids = Vec::new();
        for distribution in &distributions {
            // The column's own weight already draws the line through two values.
            let can_bend = distribution.distinct() > 2 || distribution.has_missing;
            let is_monotone = spec.monotone.contains_key(&distribution.input.to_string());
            if bins > 0 && distribution.input.is_number() && can_bend && !is_monotone {
                grids.extend(Self::fit_curve(distribution, bins));
            }
        }
        let find = |input: &Input| distributions.iter().find(|found| found.input == *input);
        for [first, second] in &pairs {
            if let (Some(first), Some(second)) = (find(first), find(second)) {
                grids.extend(Self::fit_pair(first, second));
            }
        }
        Ok(grids)
    }

    fn fit_curve(distribution: &Distribution, bins: usize) -> Vec<Self> {
        let mut grids = Vec::new();
        let mut intervals = bins.min(4);
        let mut value = COARSEST_VALUE;
        loop {
            let first = distribution.axis(intervals, 2 * intervals);
            let is_finest = first.is_exact() || intervals == bins;
            grids.push(Self { first, second: None, value });
            if is_finest {
                return grids;
            }
            intervals = bins.min(4 * intervals);
            value *= FINER_FACTOR;
        }
    }

    fn fit_pair(first: &Distribution, second: &Distribution) -> Vec<Self> {
        let [coarse, fine] = first.pair_axes();
        let [other_coarse, other_fine] = second.pair_axes();
        let has_detail = !coarse.is_exact() || !other_coarse.is_exact();
        let mut grids =
            vec![Self { first: coarse, second: Some(other_coarse), value: COARSE_PAIR_VALUE }];
        if has_detail {
            grids.push(Self { first: fine, second: Some(other_fine), value: FINE_PAIR_VALUE });
        }
        grids
    }

    pub fn len(&self) -> usize {
        self.first.len() * self.second_len()
    }

    fn second_len(&self) -> usize {
        self.second.as_ref().map_or(1, Axis::len)
    }

    pub fn axes(&self) -> impl Iterator<Item = &Axis> {
        std::iter::once(&self.first).chain(&self.second)
    }

    /// Whether both are over the same inputs, in either order.
    pub fn has_inputs_of(&self, other: &Self) -> bool {
        let covers = |one: &Self, other: &Self| {
            other.axes().all(|theirs| one.axes().any(|ours| ours.input == theirs.input))
        };
        covers(self, other) && covers(other, self)
    }

    /// Whether it would do in place of another.
    pub fn is_like(&self, other: &Self) -> bool {
        self.value == other.value
            && self.second.is_some() == other.second.is_some()
            && self.axes().zip(other.axes()).all(|(ours, theirs)| ours.is_like(theirs))
    }

    #[inline]
    pub fn encode(&self, columns: [Option<&Values>; 2], row: usize, entries: &mut Vec<Entry>) {
        let along = self.first.locate(self.first.input.value(columns[0], row));
        // The usual case, which is worth a quicker way to the same result.
        if self.second.is_none() && along.fraction > 0.0 && along.fraction < 1.0 {
            let Interpolation { bin, fraction } = along;
            return entries.extend_from_slice(&[
                Entry { index: bin, value: self.value * (1.0 - fraction) },
                Entry { index: bin + 1, value: self.value * fraction },
            ]);
        }
        let across =
            self.second.as_ref().map(|axis| axis.locate(axis.input.value(columns[1], row)));
        self.interpolate(along, across, entries);
    }

    /// The features of a row whose inputs have these values.
    pub fn encode_values<'a>(&self, value_of: impl Fn(&Input) -> InputValue<'a>) -> Vec<Entry> {
        let locate = |axis: &Axis| axis.locate(value_of(&axis.input));
        let mut entries = Vec::new();
        self.interpolate(locate(&self.first), self.second.as_ref().map(locate), &mut entries);
        entries
    }

    #[inline(always)]
    fn interpolate(
        &self,
        along: Interpolation,
        across: Option<Interpolation>,
        entries: &mut Vec<Entry>,
    ) {
        let second = self.second.as_ref().zip(across);
        if self.first.is_average(along)
            || second.is_some_and(|(axis, place)| axis.is_average(place))
        {
            let across = second.map_or(vec![(0, 1.0)], |(axis, place)| axis.shares(place));
            return self.cross(self.first.shares(along), || across.iter().copied(), entries);
        }
        self.cross(along.shares(), || across.unwrap_or(Interpolation::at(0)).shares(), entries);
    }

    #[inline(always)]
    fn cross<Across: Iterator<Item = (u32, f32)>>(
        &self,
        along: impl IntoIterator<Item = (u32, f32)>,
        across: impl Fn() -> Across,
        entries: &mut Vec<Entry>,
    ) {
        let stride = self.second_len() as u32;
        for (bin, share) in along {
            for (other_bin, other_share) in across() {
                let value = self.value * share * other_share;
                entries.push(Entry { index: bin * stride + other_bin, value });
            }
        }
    }

    /// The value of one of its inputs at the point where only this feature is set.
    pub fn point(&self, id: usize, input: &Input) -> InputValue<'_> {
        match &self.second {
            Some(second) if self.first.input != *input => second.point(id % second.len()),
            _ => self.first.point(id / self.second_len()),
        }
    }

    pub fn bins(&self, id: usize) -> Vec<Bin> {
        let mut bins = vec![self.first.bin(id / self.second_len())];
        if let Some(second) = &self.second {
            bins.push(second.bin(id % second.len()));
        }
        bins
    }
}

/// The inputs that a spec's pairs name.
fn resolve_pairs(pairs: &[[String; 2]], inputs: &[Input]) -> Result<Vec<[Input; 2]>> {
    let names: Vec<_> = inputs.iter().map(Input::to_string).collect();
    let resolve = |name: &String| -> Result<Input> {
        let Some(position) = names.iter().position(|known| known == name) else {
            let known = list_quoted(&names);
            let problem = format!("{} is no number or category; choose from {known}", quote(name));
            refuse!(Invalid::field("pairs", problem));
        };
        Ok(inputs[position].clone())
    };
    pairs.iter().map(|[first, second]| Ok([resolve(first)?, resolve(second)?])).collect()
}
