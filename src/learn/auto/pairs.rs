//! Finds the pairs of inputs that are worth validating: those whose cells share their residuals.

use rayon::prelude::*;

use super::folds::{residuals, solve};
use crate::data::{Samples, Summary};
use crate::error::Result;
use crate::features::{Cells, Input};
use crate::learn::driver::Observer;
use crate::learn::explain::greatest;
use crate::learn::{Prepared, Room, Spec};

/// The number of pairs grows with the square of this.
const MOST_INPUTS: usize = 128;
/// Rows are skipped so that one screening adds up about this many residuals.
const MOST_WORK: usize = 1 << 26;

pub fn cells(samples: &dyn Samples, summary: &Summary, spec: &Spec) -> Result<Vec<Cells>> {
    let inputs = Input::all(&summary.schema, &spec.features);
    Cells::of(samples, if (2..=MOST_INPUTS).contains(&inputs.len()) { inputs } else { Vec::new() })
}

/// Up to `count` pairs that are not `taken` yet. `residuals` has a row's after another's.
pub fn most_promising(
    cells: &[Cells],
    residuals: &[f32],
    taken: &[[String; 2]],
    count: usize,
) -> Vec<[String; 2]> {
    let names = |(a, b): (&Cells, &Cells)| [a.name.clone(), b.name.clone()];
    let pairs: Vec<_> = all_pairs(cells).filter(|&pair| !taken.contains(&names(pair))).collect();
    let stride = (pairs.len() * residuals.len()).div_ceil(MOST_WORK).max(1);
    let promise = |&(a, b): &(&Cells, &Cells)| {
        let [coarse, fine] =
            [0, 1].map(|level| promise(&a.axes[level], &b.axes[level], residuals, stride));
        coarse.max(fine)
    };
    let promises =
        pairs.par_iter().map(promise).enumerate().filter(|&(_, promise)| promise > 0.0).collect();
    greatest(promises, count, |promise| promise)
        .into_iter()
        .map(|(at, _)| names(pairs[at]))
        .collect()
}

fn all_pairs(cells: &[Cells]) -> impl Iterator<Item = (&Cells, &Cells)> {
    cells.iter().enumerate().flat_map(|(at, a)| cells[at + 1..].iter().map(move |b| (a, b)))
}

/// How much of the squared residuals a weight for each cell would remove, beyond what it would by
/// chance.
fn promise(
    (size, marks): &(usize, Vec<u8>),
    (other_size, other_marks): &(usize, Vec<u8>),
    residuals: &[f32],
    stride: usize,
) -> f64 {
    let planes = residuals.len() / marks.len();
    let mut sums = vec![0.0f32; size * other_size * planes];
    let mut counts = vec![(0.0f32, 0.0f32); size * other_size];
    for row in (0..marks.len()).step_by(stride) {
        let cell = usize::from(marks[row]) * other_size + usize::from(other_marks[row]);
        counts[cell].0 += 1.0;
        for (sum, residual) in
            sums[cell * planes..][..planes].iter_mut().zip(&residuals[row * planes..])
        {
            *sum += residual;
            counts[cell].1 += residual * residual;
        }
    }
    let (mut gain, mut variance) = (0.0, 0.0);
    for (sums, &(rows, squares)) in sums.chunks(planes).zip(&counts) {
        // The penalty holds a small cell's weight back as a few more rows would.
        let (rows, by_chance) = (f64::from(rows) + 5.0, f64::from(squares));
        gain += (sums.iter().map(|&sum| f64::from(sum * sum)).sum::<f64>() - by_chance) / rows;
        variance += 2.0 * (by_chance / rows) * (by_chance / rows) / planes as f64;
    }
    gain - variance.sqrt()
}

/// Every pair, if a few inputs of two or three values each cannot be fitted without them.
pub fn for_truth_table(
    samples: &dyn Samples,
    summary: &Summary,
    spec: &Spec,
    room: &Room,
    observer: &dyn Observer,
) -> Result<Vec<[String; 2]>> {
    let cells = cells(samples, summary, spec)?;
    if cells.len() > 4 || cells.iter().any(|cells| cells.distinct > 3) {
        return Ok(Vec::new());
    }
    let misfit = |spec: &Spec| {
        let data = Prepared::of_parts((samples, None), summary, spec, None, room, observer)?.data;
        let (planes, _) = solve(spec, spec.l2.unwrap_or(1.0), &data, None, observer)?;
        Result::<f64>::Ok(
            residuals(spec, &data, &planes)?.iter().map(|&r| f64::from(r * r)).sum::<f64>()
                / data.rows as f64,
        )
    };
    let mut paired = spec.clone();
    paired.features.pairs =
        all_pairs(&cells).map(|(a, b)| [a.name.clone(), b.name.clone()]).collect();
    let plain = misfit(spec)?;
    Ok(if plain > 0.1 && misfit(&paired)? < 0.7 * plain {
        paired.features.pairs
    } else {
        Vec::new()
    })
}
