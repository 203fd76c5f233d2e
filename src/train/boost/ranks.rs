//! Puts each column's categories in the order of their mean targets, so that a range of bins can
//! part the high ones from the low.
//!
//! Where a category has few rows, its mean gives away their targets. So a training row is then binned
//! by the mean of the other folds, and only later rows by the mean of all.

use rayon::prelude::*;

use crate::data::Samples;
use crate::error::Result;
use crate::features::blocks::{Attribute, Binning, Categories, MOST_BINS};
use crate::model::{Head, Target};
use crate::train::MemoryBudget;

/// Rows are dealt into this many folds, which can be joined in twos, threes, fours or sixes.
pub const FOLDS: usize = 12;

/// A mean is drawn towards that of all the rows as if by this many more of them.
const PRIOR_ROWS: f64 = 5.0;
/// So few values, or values with so many rows each, give away too little to matter.
const FEW_VALUES: usize = 8;
const MANY_ROWS: usize = 100;

/// Each value's bin in each fold's rows. It is empty if a value has the same bin in all.
pub type FoldBins = Vec<[u8; FOLDS]>;

/// Weighted sums of the targets' distances from their mean.
#[derive(Clone, Copy, Default)]
struct Sums {
    weight: f64,
    distance: f64,
}

/// `truth` has each row's target, weight and fold.
pub fn rank_categories(
    samples: &dyn Samples,
    head: &Head,
    (targets, weights, folds): (&[Target], &[f32], &[u8]),
    attributes: &mut [Attribute],
    budget: &MemoryBudget,
) -> Result<Vec<FoldBins>> {
    let count_values = |attribute: &Attribute| match &attribute.binning {
        Binning::Categories { values, .. } => values.len(),
        Binning::Edges { .. } => 0,
    };
    // More than two classes have no one order, and two values need none.
    let needs_means = |attribute: &Attribute| head.planes() == 1 && count_values(attribute) > 2;
    let lengths = attributes.iter().map(|own| if needs_means(own) { count_values(own) } else { 0 });
    let _sums = budget.reserve(lengths.clone().sum::<usize>() * size_of::<[Sums; FOLDS]>())?;
    let mut sums: Vec<_> = lengths.map(|length| vec![[Sums::default(); FOLDS]; length]).collect();

    if attributes.iter().any(needs_means) {
        let number = |row: usize| head.plane_targets().at(0, targets[row]);
        let total: f64 = weights.iter().map(|&weight| f64::from(weight)).sum();
        let mean = (0..weights.len()).map(|row| f64::from(weights[row]) * number(row)).sum::<f64>()
            / total;
        let mut first = 0;
        samples.scan(0..samples.rows(), &mut |batch| {
            attributes.par_iter().zip(&mut sums).for_each(|(attribute, sums)| {
                let Binning::Categories { values, spellings, .. } = &attribute.binning else {
                    return;
                };
                let column = attribute.values(batch);
                for row in (0..batch.rows()).take_while(|_| values.len() > 2) {
                    let id =
                        Categories::with_value(column, row, |value| spellings.find(values, value));
                    let Some(id) = id else { continue };
                    let (row, weight) = (first + row, f64::from(weights[first + row]));
                    let sums = &mut sums[id as usize][usize::from(folds[row])];
                    sums.weight += weight;
                    sums.distance += weight * (number(row) - mean);
                }
            });
            first += batch.rows();
            Ok(())
        })?;
    }
    Ok(attributes
        .par_iter_mut()
        .zip(sums)
        .map(|(own, sums)| rank(own, &sums, samples.rows()))
        .collect())
}

fn rank(attribute: &mut Attribute, sums: &[[Sums; FOLDS]], rows: usize) -> FoldBins {
    let Binning::Categories { bins, .. } = &mut attribute.binning else { return Vec::new() };
    if sums.is_empty() {
        // The commonest values come first.
        for (id, bin) in bins.iter_mut().enumerate() {
            *bin = (id + 1).min(MOST_BINS) as u8;
        }
        return Vec::new();
    }
    let totals: Vec<_> =
        sums.iter().map(|folds| folds.iter().fold(Sums::default(), Sums::plus)).collect();
    let mut order: Vec<_> = (0..bins.len()).collect();
    order.sort_by(|&a, &b| totals[a].mean().total_cmp(&totals[b].mean()));
    if bins.len() <= FEW_VALUES.max(rows / MANY_ROWS).min(MOST_BINS) {
        for (id, bin) in order.into_iter().zip(1..) {
            bins[id] = bin;
        }
        return Vec::new();
    }
    let total_weight: f64 = totals.iter().map(|sums| sums.weight).sum();
    let (mut edges, mut below) = (Vec::new(), 0.0);
    for &[id, next] in order.array_windows() {
        below += totals[id].weight;
        if below / total_weight * MOST_BINS as f64 >= (edges.len() + 1) as f64
            && edges.len() + 1 < MOST_BINS
        {
            edges.push(totals[id].mean().midpoint(totals[next].mean()));
        }
    }
    let bin_of = |sums: Sums| 1 + edges.partition_point(|&edge| edge < sums.mean()) as u8;
    *bins = totals.iter().copied().map(bin_of).collect();
    attribute.unseen_bin = bin_of(Sums::default());
    // Taking a fold's sums from the totals would leave a rounding error that tells of its targets.
    let without = |folds: &[Sums; FOLDS], own: usize| {
        bin_of(folds[..own].iter().chain(&folds[own + 1..]).fold(Sums::default(), Sums::plus))
    };
    sums.iter().map(|folds| std::array::from_fn(|own| without(folds, own))).collect()
}

impl Sums {
    fn plus(self, other: &Self) -> Self {
        Self { weight: self.weight + other.weight, distance: self.distance + other.distance }
    }

    fn mean(self) -> f64 {
        self.distance / (self.weight + PRIOR_ROWS)
    }
}
