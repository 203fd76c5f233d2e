//! Finds what trees could test in an encoder's columns, and cuts each number into bins.

use rayon::prelude::*;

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
    let mut sampled = vec![Vec::new(); attributes.len()];
    let stride = samples.rows().div_ceil(SAMPLED_ROWS.min((1 << 23) / attributes.len()));
    let mut earlier_rows = 0usize;
    samples.scan(0..samples.rows(), &mut |batch| {
        let first = earlier_rows.next_multiple_of(stride) - earlier_rows;
        for (attribute, numbers) in attributes.iter().zip(&mut sampled) {
            let Binning::Edges { measure, .. } = attribute.binning else { continue };
            let values = attribute.values(batch);
            for row in (first..batch.rows()).step_by(stride) {
                let mut number = [f64::NAN];
                measure.read(values, row..row + 1, &mut number);
                numbers.extend(number.into_iter().filter(|number| !number.is_nan()));
            }
        }
        earlier_rows += batch.rows();
        Ok(())
    })?;
    attributes.par_iter_mut().zip(sampled).for_each(|(attribute, numbers)| {
        if let Binning::Edges { edges, .. } = &mut attribute.binning {
            *edges = quantile_edges(numbers);
        }
    });
    Ok(attributes)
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
