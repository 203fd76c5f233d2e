//! One side of a grid: a number's knots, or a category's commonest values.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Categories;
use crate::data::{Samples, plain};
use crate::error::Result;
use crate::features::feature::{Bin, BinValues};
use crate::features::input::InputValue;
use crate::features::term_counts::TermCounts;
use crate::features::{Input, Spellings, Vocabulary};

/// A category keeps a bin for this many of its commonest values.
const MOST_CATEGORIES: usize = 63;

/// An input's values, over an even sample of the rows.
pub struct Distribution {
    pub input: Input,
    /// Ascending, with repeats.
    numbers: Vec<f64>,
    distinct_numbers: Vec<f64>,
    categories: TermCounts,
    pub has_missing: bool,
    /// Whether its axes are to match values by any spelling, and to have an average.
    is_lenient: bool,
    pub is_robust: bool,
}

impl Distribution {
    pub fn survey(samples: &dyn Samples, inputs: Vec<Input>) -> Result<Vec<Self>> {
        if inputs.is_empty() {
            return Ok(Vec::new());
        }
        let sampled_rows = ((1 << 23) / inputs.len()).clamp(256, 1 << 16);
        let stride = samples.rows().div_ceil(sampled_rows);
        let mut distributions: Vec<_> = inputs.into_iter().map(Self::new).collect();
        let mut earlier_rows = 0usize;
        samples.scan(0..samples.rows(), &mut |batch| {
            let first = earlier_rows.next_multiple_of(stride) - earlier_rows;
            for distribution in &mut distributions {
                let values = distribution.input.values(batch);
                for row in (first..batch.rows()).step_by(stride) {
                    distribution.add(distribution.input.value(values, row));
                }
            }
            earlier_rows += batch.rows();
            Ok(())
        })?;
        distributions.par_iter_mut().for_each(|distribution| {
            distribution.numbers.sort_unstable_by(f64::total_cmp);
            distribution.distinct_numbers.clone_from(&distribution.numbers);
            distribution.distinct_numbers.dedup();
        });
        Ok(distributions)
    }

    fn new(input: Input) -> Self {
        Self {
            input,
            numbers: Vec::new(),
            distinct_numbers: Vec::new(),
            categories: TermCounts::default(),
            has_missing: false,
            is_lenient: false,
            is_robust: false,
        }
    }

    fn add(&mut self, value: InputValue) {
        match value {
            InputValue::Category(category) => {
                self.categories.begin_row();
                self.categories.see(category);
            }
            // Adding zero turns −0 into 0.
            InputValue::Number(number) => self.numbers.push(number + 0.0),
            InputValue::Missing => self.has_missing = true,
        }
    }

    /// Counts each value under the spelling that its column's own features have.
    pub fn respell(&mut self, column: &Categories) {
        let mut counts = TermCounts::with_rows(self.categories.rows);
        for (value, rows) in self.categories.iter() {
            counts.add(column.id(value).map_or(value, |id| column.values.term(id as usize)), rows);
        }
        self.categories = counts;
        self.is_lenient = column.spellings.is_lenient();
    }

    pub fn distinct(&self) -> usize {
        self.distinct_numbers.len() + self.categories.len()
    }

    /// A number gets a knot for each value if it has at most `most_exact`, and else about
    /// `intervals` between its knots.
    pub fn axis(&self, intervals: usize, most_exact: usize) -> Axis {
        let points = if !self.input.is_number() {
            let commonest = self.categories.commonest(MOST_CATEGORIES);
            Points::Categories(commonest.into_iter().map(|(value, _)| value).collect())
        } else if self.distinct_numbers.len() <= most_exact.max(intervals + 1) {
            Points::Knots { knots: self.distinct_numbers.clone(), is_exact: true }
        } else {
            let mut knots = quantiles(&self.numbers, intervals);
            knots.dedup();
            // Where one value fills most rows, quantiles of the rows would miss all the others.
            if 4 * knots.len() <= 3 * intervals + 3 {
                knots.extend(quantiles(&self.distinct_numbers, intervals));
                knots.sort_unstable_by(f64::total_cmp);
                knots.dedup();
            }
            Points::Knots { knots, is_exact: false }
        };
        let spellings = Spellings::new(self.is_lenient);
        let mut axis = Axis { input: self.input.clone(), points, spellings, average: Vec::new() };
        // Training gives the last bin a weight only if some row falls in it.
        if self.is_robust && !self.has_missing && self.categories.len() <= MOST_CATEGORIES {
            axis.average = self.shares_of_bins(&axis);
        }
        axis
    }

    fn shares_of_bins(&self, axis: &Axis) -> Vec<f32> {
        let mut sums = vec![0.0; axis.len() - 1];
        let stride = self.numbers.len().div_ceil(1024).max(1);
        let numbers = self
            .numbers
            .iter()
            .skip(stride / 2)
            .step_by(stride)
            .map(|&number| (InputValue::Number(number), 1));
        let categories =
            self.categories.iter().map(|(value, rows)| (InputValue::Category(value), rows));
        for (value, rows) in numbers.chain(categories) {
            for (bin, share) in axis.locate(value).shares() {
                sums[bin as usize] += share * rows as f32;
            }
        }
        let total: f32 = sums.iter().sum();
        sums.into_iter().map(|sum| sum / total).collect()
    }

    /// The coarse and the fine axis that it has in a pair. Three knots are enough to hold a product.
    pub fn pair_axes(&self) -> [Axis; 2] {
        [self.axis(2, 3), self.axis(8, 32)]
    }
}

/// The very ends are left out, so that an outlier does not stretch its interval.
fn quantiles(sorted: &[f64], intervals: usize) -> Vec<f64> {
    let margin = 0.02 / intervals as f64;
    let quantile = |nth: usize| {
        let share = (nth as f64 / intervals as f64).clamp(margin, 1.0 - margin);
        sorted[(share * (sorted.len() - 1) as f64).round() as usize]
    };
    (0..=intervals).map(quantile).collect()
}

/// It has a bin for each point, and then one for a missing number or any other category.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    pub input: Input,
    /// Format 1 has the other name.
    #[serde(alias = "marks")]
    points: Points,
    #[serde(default)]
    spellings: Spellings,
    /// If it is not empty, the last bin is never used, and these shares of the others stand in for it.
    #[serde(default, with = "plain")]
    average: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Points {
    Knots {
        #[serde(with = "plain")]
        knots: Vec<f64>,
        /// Whether training saw no value between them.
        is_exact: bool,
    },
    Categories(Vocabulary),
}

/// Where a value lies: `fraction` of the way from one bin's point to the next.
#[derive(Clone, Copy)]
pub struct Interpolation {
    pub bin: u32,
    pub fraction: f32,
}

impl Interpolation {
    pub fn at(bin: usize) -> Self {
        Self { bin: bin as u32, fraction: 0.0 }
    }

    /// The bins on either side, and the share of each.
    #[inline]
    pub fn shares(self) -> impl Iterator<Item = (u32, f32)> {
        let Self { bin, fraction } = self;
        [(bin, 1.0 - fraction), (bin + 1, fraction)].into_iter().filter(|&(_, share)| share > 0.0)
    }
}

impl Axis {
    pub fn len(&self) -> usize {
        match &self.points {
            Points::Knots { knots, .. } => knots.len() + 1,
            Points::Categories(values) => values.len() + 1,
        }
    }

    pub fn is_sound(&self) -> bool {
        (self.average.is_empty() || self.average.len() == self.len() - 1)
            && self.average.iter().all(|share| (0.0..=1.0).contains(share))
    }

    #[inline(always)]
    pub fn is_average(&self, place: Interpolation) -> bool {
        !self.average.is_empty() && place.bin as usize == self.average.len()
    }

    /// The bins that have a share in a place, even if that is the average.
    pub fn shares(&self, place: Interpolation) -> Vec<(u32, f32)> {
        if !self.is_average(place) {
            return place.shares().collect();
        }
        (0..).zip(self.average.iter().copied()).filter(|&(_, share)| share > 0.0).collect()
    }

    /// Whether a finer axis would add nothing.
    pub fn is_exact(&self) -> bool {
        !matches!(self.points, Points::Knots { is_exact: false, .. })
    }

    pub fn knots(&self) -> &[f64] {
        if let Points::Knots { knots, .. } = &self.points { knots } else { &[] }
    }

    /// Whether it would do in place of another: no stretch of either has far fewer knots.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_as_fine = |ours: &[f64], theirs: &[f64]| {
            let interval = |knot: &f64| ours.partition_point(|ours| ours <= knot);
            theirs.chunk_by(|a, b| interval(a) == interval(b)).all(|knots| knots.len() <= 2)
        };
        if self.is_exact() || other.is_exact() {
            return self.input == other.input && self.points == other.points;
        }
        self.input == other.input
            && self.len().abs_diff(other.len()) <= self.len() / 4
            && is_as_fine(self.knots(), other.knots())
            && is_as_fine(other.knots(), self.knots())
    }

    #[inline(always)]
    pub fn locate(&self, value: InputValue) -> Interpolation {
        match (&self.points, value) {
            (Points::Categories(known), InputValue::Category(category)) => Interpolation::at(
                self.spellings.find(known, category).map_or(known.len(), |id| id as usize),
            ),
            (Points::Knots { knots, .. }, InputValue::Number(number)) => {
                let above = knots.partition_point(|&knot| knot <= number);
                if above == 0 || above == knots.len() {
                    return Interpolation::at(above.saturating_sub(1));
                }
                let low = knots[above - 1];
                let fraction = (number - low) / (knots[above] - low);
                Interpolation { bin: above as u32 - 1, fraction: fraction as f32 }
            }
            _ => Interpolation::at(self.len() - 1),
        }
    }

    /// The value that lies wholly in a bin.
    pub fn point(&self, bin: usize) -> InputValue<'_> {
        match &self.points {
            _ if bin == self.len() - 1 => InputValue::Missing,
            Points::Knots { knots, .. } => InputValue::Number(knots[bin]),
            Points::Categories(values) => InputValue::Category(values.term(bin)),
        }
    }

    pub fn bin(&self, bin: usize) -> Bin {
        let values = match self.point(bin) {
            InputValue::Category(value) => BinValues::Category(value.into()),
            InputValue::Missing if self.input.is_number() => BinValues::Missing,
            InputValue::Missing => BinValues::OtherCategories,
            InputValue::Number(knot) if self.is_exact() => BinValues::Exactly(knot),
            InputValue::Number(knot) => BinValues::Around {
                below: self.knots()[..bin].last().copied(),
                knot,
                above: self.knots().get(bin + 1).copied(),
            },
        };
        Bin { input: self.input.clone(), values }
    }
}
