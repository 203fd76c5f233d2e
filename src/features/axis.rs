//! One number or category, placed along a short scale of marks.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Input;
use super::term_counts::TermCounts;
use super::vocabulary::Vocabulary;
use crate::data::{Samples, Values, plain};
use crate::error::Result;

/// A category keeps a mark for this many of its commonest values.
const MOST_VALUES: usize = 63;

/// How an input's values are spread, over an even sample of the rows.
pub struct Spread {
    pub input: Input,
    /// Ascending, with repeats and without.
    numbers: Vec<f64>,
    distinct: Vec<f64>,
    categories: TermCounts,
    pub has_gaps: bool,
}

impl Spread {
    pub fn survey(samples: &dyn Samples, inputs: Vec<Input>) -> Result<Vec<Self>> {
        let stride = samples.rows().div_ceil(((1 << 23) / inputs.len().max(1)).clamp(256, 1 << 16));
        let begin = |input| {
            let (numbers, distinct, categories) = Default::default();
            Self { input, numbers, distinct, categories, has_gaps: false }
        };
        let (mut spreads, mut earlier) = (Vec::from_iter(inputs.into_iter().map(begin)), 0usize);
        samples.scan(0..if spreads.is_empty() { 0 } else { samples.rows() }, &mut |batch| {
            for spread in &mut spreads {
                let values = spread.input.values(batch);
                let rows =
                    (earlier.next_multiple_of(stride) - earlier..batch.rows()).step_by(stride);
                rows.for_each(|row| spread.see(values, row));
            }
            earlier += batch.rows();
            Ok(())
        })?;
        spreads.par_iter_mut().for_each(|spread| {
            spread.numbers.sort_unstable_by(f64::total_cmp);
            spread.distinct.clone_from(&spread.numbers);
            spread.distinct.dedup();
        });
        Ok(spreads)
    }

    fn see(&mut self, values: Option<&Values>, row: usize) {
        match (
            values.and_then(Values::strings).map(|strings| strings.get(row)),
            self.input.number(values, row),
        ) {
            (Some(category), _) if !category.is_empty() => {
                self.categories.begin_row();
                self.categories.see(category);
            }
            // Adding zero turns −0 into 0.
            (_, number) if !number.is_nan() => self.numbers.push(number + 0.0),
            _ => self.has_gaps = true,
        }
    }

    pub fn distinct(&self) -> usize {
        self.distinct.len() + self.categories.len()
    }

    /// A number gets a mark for each value if it has at most `exact`, and else about `intervals`
    /// between its marks.
    pub fn axis(&self, intervals: usize, exact: usize) -> Axis {
        let marks = if !self.input.is_number() {
            Marks::Categories(
                self.categories
                    .commonest(MOST_VALUES)
                    .into_iter()
                    .map(|(value, _)| value)
                    .collect(),
            )
        } else if self.distinct.len() <= exact.max(intervals + 1) {
            Marks::Knots { knots: self.distinct.clone(), is_exact: true }
        } else {
            // The ends are left out, so that an outlier does not stretch its interval.
            let quantile = |sorted: &[f64], nth: usize| {
                let share = (nth as f64 / intervals as f64)
                    .clamp(0.02 / intervals as f64, 1.0 - 0.02 / intervals as f64);
                sorted[(share * (sorted.len() - 1) as f64).round() as usize]
            };
            let mut knots: Vec<_> =
                (0..=intervals).map(|nth| quantile(&self.numbers, nth)).collect();
            knots.dedup();
            // Where one value fills most rows, quantiles of the rows would miss all the others.
            if 4 * knots.len() <= 3 * intervals + 3 {
                knots.extend((0..=intervals).map(|nth| quantile(&self.distinct, nth)));
                knots.sort_unstable_by(f64::total_cmp);
                knots.dedup();
            }
            Marks::Knots { knots, is_exact: false }
        };
        Axis { input: self.input.clone(), marks }
    }
}

/// After its marks comes one more, for a missing number or any other category.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Axis {
    pub input: Input,
    marks: Marks,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Marks {
    Knots {
        #[serde(with = "plain")]
        knots: Vec<f64>,
        /// Whether training saw no value between them.
        is_exact: bool,
    },
    Categories(Vocabulary),
}

/// A value that lies `beyond` of the way from one mark to the next.
#[derive(Clone, Copy)]
pub struct Place {
    pub mark: u32,
    pub beyond: f32,
}

impl Place {
    pub fn at(mark: usize) -> Self {
        Self { mark: mark as u32, beyond: 0.0 }
    }

    #[inline]
    pub fn among(knots: &[f64], number: f64) -> Self {
        match knots.partition_point(|&knot| knot <= number) {
            _ if number.is_nan() => Self::at(knots.len()),
            0 => Self::at(0),
            above if above == knots.len() => Self::at(above - 1),
            above => {
                let (low, high) = (knots[above - 1], knots[above]);
                Self { beyond: ((number - low) / (high - low)) as f32, ..Self::at(above - 1) }
            }
        }
    }

    /// The marks on either side, and the share of each.
    #[inline]
    pub fn shares(self) -> impl Iterator<Item = (u32, f32)> {
        let Self { mark, beyond } = self;
        [(mark, 1.0 - beyond), (mark + 1, beyond)].into_iter().filter(|share| share.1 > 0.0)
    }
}

impl Axis {
    pub fn len(&self) -> usize {
        match &self.marks {
            Marks::Knots { knots, .. } => knots.len() + 1,
            Marks::Categories(values) => values.len() + 1,
        }
    }

    /// Whether a finer axis would add nothing.
    pub fn is_exact(&self) -> bool {
        !matches!(self.marks, Marks::Knots { is_exact: false, .. })
    }

    #[inline]
    pub fn place(&self, values: Option<&Values>, row: usize) -> Place {
        match &self.marks {
            Marks::Categories(known) => {
                let id =
                    values.and_then(Values::strings).and_then(|strings| known.id(strings.get(row)));
                Place::at(id.map_or(known.len(), |id| id as usize))
            }
            Marks::Knots { knots, .. } => Place::among(knots, self.input.number(values, row)),
        }
    }

    pub fn knots(&self) -> &[f64] {
        if let Marks::Knots { knots, .. } = &self.marks { knots } else { &[] }
    }

    /// Which values have a share in a mark.
    pub fn describe(&self, mark: usize) -> String {
        let name = self.input.name();
        match &self.marks {
            Marks::Categories(values) if mark < values.len() => {
                format!("{name} = {}", values.term(mark))
            }
            Marks::Categories(_) => format!("{name} is rare or missing"),
            Marks::Knots { knots, .. } if mark == knots.len() => format!("{name} is missing"),
            Marks::Knots { knots, is_exact: true } => format!("{name} = {}", knots[mark]),
            Marks::Knots { knots, .. } => {
                let knot = |at: Option<usize>| {
                    at.and_then(|at| knots.get(at)).map(|&knot| shortest(knot)).unwrap_or_default()
                };
                let (low, peak, high) =
                    (knot(mark.checked_sub(1)), knot(Some(mark)), knot(Some(mark + 1)));
                format!("{name} in {low}..{high} (most at {peak})")
            }
        }
    }
}

/// Without the noise digits of a number that was sent as f32.
fn shortest(number: f64) -> String {
    if f64::from(number as f32) == number {
        (number as f32).to_string()
    } else {
        number.to_string()
    }
}
