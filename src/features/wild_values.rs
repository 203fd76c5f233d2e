//! Finds the range of a column's sound numbers. A wild one lies beyond a wide gap, where a long tail
//! has none.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::blocks::{Block, Bounds, Numbers};
use super::scaling::Moments;
use crate::data::{self, Float, Samples, Truth, Values, with_numbers};
use crate::error::Result;
use crate::kernel::vectorised;

/// A gap is wide if it is this many times the range of the numbers before it.
const GAP_FOR_INPUTS: f64 = 4.0;
const GAP_FOR_TARGETS: f64 = 8.0;
/// At most one row in this many is wild, on each side.
const ROWS_FOR_EACH_WILD: usize = 200;
const LEAST_ROWS: usize = 20;

/// The least and the greatest number at each position.
#[derive(Clone)]
pub struct Extremes {
    lows: Vec<f64>,
    highs: Vec<f64>,
}

impl Extremes {
    pub fn new(width: usize) -> Self {
        Self { lows: vec![f64::INFINITY; width], highs: vec![f64::NEG_INFINITY; width] }
    }

    pub fn add_column(&mut self, numbers: &data::Numbers) {
        let width = self.lows.len();
        let (lows, highs) = (&mut self.lows[..width], &mut self.highs[..width]);
        vectorised!(_simd => with_numbers!(numbers, values => for row in values.chunks_exact(width) {
            for at in 0..width {
                let number = row[at].wide();
                lows[at] = if number < lows[at] { number } else { lows[at] };
                highs[at] = if number > highs[at] { number } else { highs[at] };
            }
        }));
    }

    pub fn merge(&mut self, other: &Self) {
        for at in 0..self.lows.len() {
            self.lows[at] = self.lows[at].min(other.lows[at]);
            self.highs[at] = self.highs[at].max(other.highs[at]);
        }
    }

    pub fn bounds(&self) -> Bounds {
        Bounds::around(self.lows.iter().zip(&self.highs).map(|(&low, &high)| low..=high))
    }
}

/// A position whose extremes are far enough from its mean to be looked at.
struct Suspect {
    block: usize,
    position: usize,
    tails: Tails,
}

/// Narrows the bounds of the columns that have wild numbers, and fits their scaling again.
pub fn exclude(
    samples: &dyn Samples,
    vector_lengths: &BTreeMap<String, f64>,
    blocks: &mut [Block],
    extremes: &mut [Option<Extremes>],
) -> Result<()> {
    let mut suspects = find_suspects(blocks, extremes, vector_lengths, samples.rows());
    if suspects.is_empty() {
        return Ok(());
    }
    samples.scan(0..samples.rows(), &mut |batch| {
        for Suspect { block, position, tails } in &mut suspects {
            let block = &blocks[*block];
            if let Some(numbers) = batch.column(block.column()).and_then(Values::dense) {
                let cells = (*position..numbers.len()).step_by(block.kind().width());
                cells.for_each(|cell| tails.add(numbers.get(cell)));
            }
        }
        Ok(())
    })?;
    let mut narrowed = Vec::new();
    for Suspect { block, position, tails } in suspects {
        if let (Some(range), Some(extremes)) =
            (tails.sound_range(GAP_FOR_INPUTS), &mut extremes[block])
        {
            (extremes.lows[position], extremes.highs[position]) = range.into_inner();
            narrowed.push(block);
        }
    }
    narrowed.dedup();
    for block in narrowed {
        if let (Block::Numbers(numbers), Some(extremes)) = (&mut blocks[block], &extremes[block]) {
            let length = vector_lengths.get(&numbers.column).copied();
            refit(samples, numbers, extremes.bounds(), length)?;
        }
    }
    Ok(())
}

fn find_suspects(
    blocks: &[Block],
    extremes: &[Option<Extremes>],
    vector_lengths: &BTreeMap<String, f64>,
    rows: usize,
) -> Vec<Suspect> {
    // One number among few cannot be many deviations out, as it makes the deviation.
    let most_deviations = (0.5 * (rows as f64).sqrt()).min(10.0);
    let mut places = Vec::new();
    for (number, (block, extremes)) in blocks.iter().zip(extremes).enumerate() {
        let Some(Extremes { lows, highs }) = extremes else { continue };
        let length = vector_lengths.get(block.column());
        let usual = length.map_or(1.0, |length| length / (lows.len() as f64).sqrt());
        for position in 0..lows.len() {
            let deviations = |extreme: f64| block.scaling(position).apply(extreme).abs() / usual;
            if deviations(lows[position]).max(deviations(highs[position])) > most_deviations {
                places.push((number, position));
            }
        }
    }
    let most_wild = (1 << 20) / places.len().max(1);
    let suspect =
        |(block, position)| Suspect { block, position, tails: Tails::new(rows, most_wild) };
    places.into_iter().map(suspect).collect()
}

fn refit(
    samples: &dyn Samples,
    block: &mut Numbers,
    bounds: Bounds,
    length: Option<f64>,
) -> Result<()> {
    let width = block.kind.width();
    let mut moments = Moments::new(width);
    samples.scan(0..samples.rows(), &mut |batch| {
        if let Some(numbers) = batch.column(&block.column).and_then(Values::dense) {
            let hold = |(cell, number)| bounds.hold(cell % width, number);
            moments.add_rows(&Vec::from_iter(numbers.iter().enumerate().map(hold)));
        }
        Ok(())
    })?;
    block.scaling = Some(moments.scaling_to(length));
    block.bounds = Some(Box::new(bounds));
    Ok(())
}

/// The range of the sound targets, if there are wild ones.
pub fn sound_targets(samples: &dyn Samples) -> Result<Option<RangeInclusive<f64>>> {
    let mut tails = Tails::new(samples.rows(), 1 << 20);
    samples.scan(0..samples.rows(), &mut |batch| {
        if let Some(Truth::Targets(targets)) = batch.truth() {
            targets.iter().for_each(|target| tails.add(target));
        }
        Ok(())
    })?;
    Ok(tails.sound_range(GAP_FOR_TARGETS))
}

/// The same, for targets that are in memory.
pub fn sound_among(targets: &[f64]) -> Option<RangeInclusive<f64>> {
    let mut tails = Tails::new(targets.len(), usize::MAX);
    targets.iter().for_each(|&target| tails.add(target));
    tails.sound_range(GAP_FOR_TARGETS)
}

/// The numbers at both ends of a column: all that may be wild, and one more.
struct Tails {
    count: usize,
    highest: Greatest,
    /// Negated.
    lowest: Greatest,
}

impl Tails {
    fn new(rows: usize, most_wild: usize) -> Self {
        let length = (rows / ROWS_FOR_EACH_WILD).min(most_wild).max(2) + 1;
        Self { count: 0, highest: Greatest::new(length), lowest: Greatest::new(length) }
    }

    #[inline]
    fn add(&mut self, number: f64) {
        self.count += usize::from(!number.is_nan());
        self.highest.add(number);
        self.lowest.add(-number);
    }

    /// `None` if no number is wild.
    fn sound_range(self, wide_gap: f64) -> Option<RangeInclusive<f64>> {
        if self.count < LEAST_ROWS.max(4 * self.highest.length) {
            return None;
        }
        let (highest, lowest) = (self.highest.ascending(), self.lowest.ascending());
        // A flag that is seldom set has no range to judge a gap by.
        if highest[0] <= -lowest[0] {
            return None;
        }
        let last_sound = |tail: &[f64], other_end: f64| {
            let is_gap = |pair: &&[f64]| pair[1] - pair[0] > wide_gap * (pair[0] - other_end);
            tail.windows(2).find(is_gap).map(|pair| pair[0])
        };
        let (high, low) = (last_sound(&highest, -lowest[0]), last_sound(&lowest, -highest[0]));
        high.or(low)?;
        Some(-low.or(lowest.last().copied())?..=high.or(highest.last().copied())?)
    }
}

/// Keeps the greatest `length` numbers that it is given.
struct Greatest {
    length: usize,
    kept: Vec<f64>,
    floor: f64,
}

impl Greatest {
    fn new(length: usize) -> Self {
        Self { length, kept: Vec::new(), floor: f64::NEG_INFINITY }
    }

    #[inline]
    fn add(&mut self, number: f64) {
        if number > self.floor {
            self.kept.push(number);
            if self.kept.len() == 2 * self.length {
                self.trim();
            }
        }
    }

    fn trim(&mut self) {
        self.kept.sort_unstable_by(|a, b| b.total_cmp(a));
        self.kept.truncate(self.length);
        self.floor = self.kept.last().copied().unwrap_or(self.floor);
    }

    fn ascending(mut self) -> Vec<f64> {
        self.trim();
        self.kept.reverse();
        self.kept
    }
}

#[test]
fn a_number_beyond_a_gap_is_wild_and_a_long_tail_is_not() {
    let sound_range = |numbers: Vec<f64>| {
        let mut tails = Tails::new(numbers.len(), usize::MAX);
        numbers.into_iter().for_each(|number| tails.add(number));
        tails.sound_range(GAP_FOR_INPUTS)
    };
    let with = |more: &[f64]| sound_range((0..=999).map(f64::from).chain(more.to_vec()).collect());

    assert_eq!(with(&[1e5, 2e5, f64::NAN]), Some(0.0..=999.0));
    assert_eq!(with(&[-1e9, 3000.0]), Some(0.0..=3000.0));
    assert_eq!(with(&[3e3, 1e4, 3e4, 1e5]), None);
    assert_eq!(sound_range([vec![0.0; 999], vec![1.0]].concat()), None);
}
