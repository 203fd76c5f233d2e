//! Finds what trees could test in an encoder's columns, and cuts each number into bins.

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::Encoder;
use super::blocks::{Attribute, Binning, Block, MOST_BINS, Measure};
use crate::data::{Kind, Samples};
use crate::error::Result;

/// A wider vector, such as an embedding, stays linear, as does a sparse column of more indices.
pub const MOST_POSITIONS: usize = 128;
const MOST_INDICES: usize = 256;
const MOST_ATTRIBUTES: usize = 1 << 14;
/// The edges are quantiles of about this many rows.
const SAMPLED_ROWS: usize = 1 << 12;

/// With no bins yet.
fn candidates(encoder: &Encoder) -> Vec<Attribute> {
    let mut attributes = Vec::new();
    for placed in encoder.blocks() {
        let block = placed.block;
        let mut add =
            |binning| attributes.push(Attribute::new(block.column(), block.kind(), binning));
        let number = |measure| Binning::Edges { measure, edges: Vec::new() };
        match block {
            Block::Numbers(_) if block.len() <= MOST_POSITIONS => {
                (0..block.len()).for_each(|at| add(number(Measure::Position(at))));
            }
            Block::Indices(block) if block.indices.len() <= MOST_INDICES => {
                let indices = &block.indices;
                (0..indices.len()).for_each(|id| add(number(Measure::Index(indices.index(id)))));
            }
            Block::Dates(dates) => {
                for &field in &dates.fields {
                    add(number(Measure::Date { field, day_first: dates.day_first }));
                }
            }
            Block::Categories(categories) if block.len() > 0 => {
                let (values, spellings) = (categories.values.clone(), categories.spellings.clone());
                add(Binning::Categories { bins: vec![1; values.len()], values, spellings });
                // Codes that are close together often mean things that are.
                if categories.kind == Kind::Number {
                    add(number(Measure::Position(0)));
                }
            }
            _ => {}
        }
    }
    attributes.truncate(MOST_ATTRIBUTES);
    attributes
}

/// The categories are yet to be put in order, which takes the targets.
pub fn fit_attributes(samples: &dyn Samples, encoder: &Encoder) -> Result<Vec<Attribute>> {
    let mut attributes = candidates(encoder);
    if attributes.is_empty() {
        return Ok(attributes);
    }
    let mut surveys = vec![Survey::default(); attributes.len()];
    let stride = samples.rows().div_ceil(SAMPLED_ROWS.min((1 << 23) / attributes.len())) as u64;
    let (mut earlier_rows, mut numbers) = (0u64, Vec::new());
    samples.scan(0..samples.rows(), &mut |batch| {
        // Evenly spaced rows could all have the same hour or month.
        let is_sampled = |&row: &usize| {
            xxh3_64(&(earlier_rows + row as u64).to_le_bytes()).is_multiple_of(stride)
        };
        let rows: Vec<_> = (0..batch.rows()).filter(is_sampled).collect();
        for (attribute, survey) in attributes.iter().zip(&mut surveys) {
            let Binning::Edges { measure, .. } = attribute.binning else { continue };
            let values = attribute.values(batch);
            numbers.clear();
            numbers.resize(batch.rows(), f64::NAN);
            if let Measure::Date { .. } = measure {
                // Dates are slow to read.
                rows.iter()
                    .for_each(|&row| measure.read(values, row..row + 1, &mut numbers[row..]));
            } else {
                measure.read(values, 0..batch.rows(), &mut numbers);
            }
            survey.add(&numbers, &rows);
        }
        earlier_rows += batch.rows() as u64;
        Ok(())
    })?;
    attributes.par_iter_mut().zip(surveys).for_each(
        |(attribute, Survey { mut sample, extremes })| {
            if let Binning::Edges { edges, .. } = &mut attribute.binning {
                sample.extend(extremes.into_iter().flatten());
                *edges = quantile_edges(sample);
            }
        },
    );
    Ok(attributes)
}

#[derive(Clone, Default)]
struct Survey {
    sample: Vec<f64>,
    /// Of all the rows, so that a flag which is seldom set gets a bin.
    extremes: Option<[f64; 2]>,
}

impl Survey {
    fn add(&mut self, numbers: &[f64], sampled_rows: &[usize]) {
        self.sample
            .extend(sampled_rows.iter().map(|&row| numbers[row]).filter(|number| !number.is_nan()));
        let [mut low, mut high] = self.extremes.unwrap_or([f64::INFINITY, f64::NEG_INFINITY]);
        for &number in numbers {
            low = if number < low { number } else { low };
            high = if number > high { number } else { high };
        }
        self.extremes = (low <= high).then_some([low, high]);
    }
}

/// Bins of about equal shares of the rows, but for a number that has a bin's share by itself.
fn quantile_edges(mut numbers: Vec<f64>) -> Vec<f64> {
    numbers.sort_unstable_by(f64::total_cmp);
    let runs: Vec<_> = numbers.chunk_by(|a, b| a == b).collect();
    let usual = numbers.len().div_ceil(MOST_BINS);
    let mut rows_left: usize = runs.iter().map(|run| run.len().min(usual)).sum();
    let (mut edges, mut rows_in_bin) = (Vec::new(), 0);
    for (nth, [run, next]) in runs.array_windows().enumerate() {
        let bins_left = MOST_BINS - edges.len();
        rows_in_bin += run.len().min(usual);
        let is_full = rows_in_bin * bins_left >= rows_left || next.len() > usual;
        if bins_left > 1 && (is_full || runs.len() - nth <= bins_left) {
            edges.push(round_between(run[0], next[0]));
            rows_left -= std::mem::take(&mut rows_in_bin);
        }
    }
    edges
}

/// A number of few digits, far enough from both that either may come as f32 or as f64.
fn round_between(low: f64, high: f64) -> f64 {
    let exponent = libm::floor(libm::log10((high - low) / 2.0));
    let (middle, power) = (low.midpoint(high), libm::pow(10.0, exponent.abs()));
    let round = if exponent < 0.0 {
        (middle * power).round() / power
    } else {
        (middle / power).round() * power
    };
    if (low..high).contains(&round) { round } else { low }
}

#[test]
fn each_of_a_few_numbers_has_a_bin_and_many_share_theirs_evenly() {
    assert_eq!(quantile_edges(vec![3.0, 1.0, 1.0, 1.3, 1000.0]), [1.2, 2.2, 500.0]);

    let edges = quantile_edges((0..5000).map(|nth| f64::from(nth.max(2500))).collect());

    assert_eq!((edges.len(), edges[0]), (MOST_BINS - 1, 2500.5));
    assert!(edges.array_windows().all(|[low, high]| (9.0..=11.0).contains(&(high - low))));
}
