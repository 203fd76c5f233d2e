//! What a tree can test: a number, a category or a part of a date, as one of at most 254 ordered bins.

use std::hint::select_unpredictable;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Categories;
use super::dates::{DateField, read_date};
use crate::data::{Batch, Float, Kind, Values, plain, widen, with_numbers, with_sparse};
use crate::features::feature::{Test, TestedValues};
use crate::features::{Spellings, Vocabulary};

/// Trees take this many rows at a time, so that each split has a few vector registers' worth.
pub const BLOCK_ROWS: usize = 256;
/// One attribute's bin in each row of a block.
pub type Bins = [u8; BLOCK_ROWS];

/// The bins of values are numbered from 1.
pub const MOST_BINS: usize = 254;
pub const MISSING: u8 = 0;
/// A value that training did not see goes both ways at a split.
pub const UNSEEN: u8 = 255;

/// So many binary searches go on at once, since each step of one waits for the last.
const SEARCHES: usize = 8;
/// How many of its categories a test names.
const NAMED_CATEGORIES: usize = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attribute {
    pub column: String,
    pub kind: Kind,
    pub binning: Binning,
    pub missing_bin: u8,
    pub unseen_bin: u8,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Binning {
    /// A bin has the numbers above the edge before it, up to and including its own.
    Edges {
        measure: Measure,
        #[serde(with = "plain")]
        edges: Vec<f64>,
    },
    Categories {
        values: Vocabulary,
        spellings: Spellings,
        /// That of each value.
        #[serde(with = "plain")]
        bins: Vec<u8>,
    },
}

/// Which number is taken from a column.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Measure {
    Position(usize),
    Index(u64),
    Date { field: DateField, day_first: Option<bool> },
}

impl Attribute {
    pub fn new(column: &str, kind: Kind, binning: Binning) -> Self {
        Self { column: column.into(), kind, binning, missing_bin: MISSING, unseen_bin: UNSEEN }
    }

    pub fn is_sound(&self) -> bool {
        match &self.binning {
            Binning::Edges { measure: Measure::Position(position), .. }
                if *position >= self.kind.width() =>
            {
                false
            }
            Binning::Edges { edges, .. } => edges.len() < MOST_BINS,
            Binning::Categories { values, bins, .. } => values.len() == bins.len(),
        }
    }

    pub fn is_category(&self) -> bool {
        matches!(self.binning, Binning::Categories { .. })
    }

    pub fn highest_bin(&self) -> u8 {
        match &self.binning {
            Binning::Edges { edges, .. } => edges.len() as u8 + 1,
            Binning::Categories { bins, .. } => bins.iter().copied().max().unwrap_or(1),
        }
    }

    /// "age" or "values[3]", as a spec names it. The parts of a date have their column's name.
    pub fn input_name(&self) -> String {
        match (&self.binning, self.kind) {
            (Binning::Edges { measure: Measure::Position(at), .. }, Kind::Vector(_)) => {
                format!("{}[{at}]", self.column)
            }
            (Binning::Edges { measure: Measure::Index(at), .. }, _) => {
                format!("{}[{at}]", self.column)
            }
            _ => self.column.clone(),
        }
    }

    /// Its column, unless the batch has one of another kind, which encoding refuses.
    pub fn values<'a>(&self, batch: &'a Batch) -> Option<&'a Values> {
        batch.column(&self.column).filter(|values| values.kind() == self.kind)
    }

    /// `bin_of` may overrule a category's bin, given the row and the category's id.
    #[inline]
    pub fn bin(
        &self,
        values: Option<&Values>,
        rows: Range<usize>,
        out: &mut [u8],
        bin_of: impl Fn(usize, u32) -> Option<u8>,
    ) {
        match &self.binning {
            Binning::Edges { measure, edges } => {
                for (out, start) in
                    out[..rows.len()].chunks_mut(SEARCHES).zip(rows.step_by(SEARCHES))
                {
                    let mut numbers = [f64::NAN; SEARCHES];
                    measure.read(values, start..start + out.len(), &mut numbers);
                    for ((bin, below), number) in
                        out.iter_mut().zip(edges_below(edges, &numbers)).zip(numbers)
                    {
                        *bin = if number.is_nan() { self.missing_bin } else { 1 + below as u8 };
                    }
                }
            }
            Binning::Categories { values: known, spellings, bins } => {
                for (bin, row) in out.iter_mut().zip(rows) {
                    *bin = Categories::with_value(values, row, |value| {
                        match spellings.find(known, value) {
                            Some(id) => bin_of(row, id).unwrap_or(bins[id as usize]),
                            None if value.is_empty() => self.missing_bin,
                            None => self.unseen_bin,
                        }
                    });
                }
            }
        }
    }

    /// Describes the values whose bins pass.
    pub fn test(&self, passes: impl Fn(u8) -> bool) -> Test {
        let mut subject = self.input_name();
        let values = match &self.binning {
            Binning::Edges { measure, edges } => {
                let mut bins = (1..=self.highest_bin()).filter(|&bin| passes(bin)).map(usize::from);
                let (first, last) = (bins.next(), bins.next_back());
                let edge = |bin: usize| edges.get(bin.checked_sub(1)?).copied();
                let mut field = None;
                if let Measure::Date { field: own, .. } = *measure {
                    subject += own.suffix();
                    field = Some(own);
                }
                let show = |edge: f64| field.map_or(edge.to_string(), |field| field.show(edge));
                first.map(|first| TestedValues::Range {
                    above: edge(first - 1).map(show),
                    up_to: edge(last.unwrap_or(first)).map(show),
                })
            }
            Binning::Categories { values, bins, .. } => {
                let count = bins.iter().filter(|&&bin| passes(bin)).count();
                let is_negated = 2 * count > bins.len();
                let listed = (0..bins.len()).filter(|&id| passes(bins[id]) != is_negated);
                let named: Vec<_> =
                    listed.take(NAMED_CATEGORIES).map(|id| values.term(id).to_owned()).collect();
                let others = if is_negated { bins.len() - count } else { count } - named.len();
                (count > 0).then_some(TestedValues::Categories { named, others, is_negated })
            }
        };
        Test { subject, values, admits_missing: self.missing_bin == MISSING && passes(MISSING) }
    }
}

#[inline(always)]
fn edges_below(edges: &[f64], numbers: &[f64; SEARCHES]) -> [usize; SEARCHES] {
    let (mut counts, mut unknown) = ([0; SEARCHES], edges.len());
    while unknown > 0 {
        let half = unknown.div_ceil(2);
        for (count, &number) in counts.iter_mut().zip(numbers) {
            *count = select_unpredictable(edges[*count + half - 1] < number, *count + half, *count);
        }
        unknown -= half;
    }
    counts
}

impl Measure {
    /// Leaves the numbers of a column that is absent as they were.
    #[inline]
    pub fn read(self, values: Option<&Values>, rows: Range<usize>, out: &mut [f64]) {
        let cells = out.iter_mut().zip(rows);
        match (self, values) {
            (Self::Position(position), Some(values)) if let Some(numbers) = values.dense() => {
                let width = values.kind().width();
                with_numbers!(numbers, numbers => for (number, row) in cells {
                    *number = numbers[row * width + position].wide();
                });
            }
            (Self::Index(wanted), Some(Values::Sparse(sparse))) => {
                with_sparse!(sparse, indices, values => for (number, row) in cells {
                    let span = sparse.span(row);
                    let found = indices[span.clone()].binary_search_by_key(&wanted, |&at| widen(at));
                    *number = found.map_or(0.0, |at| values[span.start + at].wide());
                });
            }
            (Self::Index(_), _) => out.fill(0.0),
            (Self::Date { field, day_first }, _) => {
                for (number, row) in cells {
                    let moment = read_date(values, row, day_first);
                    *number = moment.and_then(|moment| field.of(moment)).unwrap_or(f64::NAN);
                }
            }
            (Self::Position(_), _) => {}
        }
    }
}
