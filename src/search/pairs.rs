//! Finds the pairs of inputs that are worth validating: those whose cells share their residuals.

use rayon::prelude::*;

use super::Workspace;
use super::prepared::Recipe;
use super::proposal::Proposal;
use crate::data::{Samples, Schema};
use crate::error::Result;
use crate::features::{CellAxis, Cells, FeatureSpec};
use crate::model::greatest;

/// The number of pairs grows with the square of this.
const MOST_INPUTS: usize = 128;
/// Rows are skipped so that one screening adds up about this many residuals.
const MOST_WORK: usize = 1 << 26;

pub fn cells(samples: &dyn Samples, schema: &Schema, features: &FeatureSpec) -> Result<Vec<Cells>> {
    let inputs = features.inputs(schema);
    if (2..=MOST_INPUTS).contains(&inputs.len()) {
        Cells::of(samples, inputs)
    } else {
        Ok(Vec::new())
    }
}

/// Up to `count` pairs that are not `taken` yet. `residuals` has a row's after another's.
pub fn most_promising(
    cells: &[Cells],
    residuals: &[f32],
    taken: &[[String; 2]],
    count: usize,
) -> Vec<[String; 2]> {
    let pairs: Vec<_> = all_pairs(cells).filter(|&pair| !taken.contains(&names(pair))).collect();
    let stride = (pairs.len() * residuals.len()).div_ceil(MOST_WORK).max(1);
    let best_gain = |&[a, b]: &[&Cells; 2]| {
        let [coarse, fine] = [0, 1].map(|nth| gain(&a.axes[nth], &b.axes[nth], residuals, stride));
        coarse.max(fine)
    };
    let gains =
        pairs.par_iter().map(best_gain).enumerate().filter(|&(_, gain)| gain > 0.0).collect();
    greatest(gains, count, |gain| gain).into_iter().map(|(nth, _)| names(pairs[nth])).collect()
}

fn all_pairs(cells: &[Cells]) -> impl Iterator<Item = [&Cells; 2]> {
    cells.iter().enumerate().flat_map(|(nth, a)| cells[nth + 1..].iter().map(move |b| [a, b]))
}

fn names(pair: [&Cells; 2]) -> [String; 2] {
    pair.map(|cells| cells.input.to_string())
}

/// How much of the squared residuals a weight for each cell would remove, beyond what it would by
/// chance.
fn gain(along: &CellAxis, across: &CellAxis, residuals: &[f32], stride: usize) -> f64 {
    #[derive(Clone, Default)]
    struct Cell {
        rows: f32,
        squares: f32,
    }
    let planes = residuals.len() / along.rows.len();
    let mut cells = vec![Cell::default(); along.bins * across.bins];
    let mut sums = vec![0.0f32; cells.len() * planes];
    for row in (0..along.rows.len()).step_by(stride) {
        let cell = usize::from(along.rows[row]) * across.bins + usize::from(across.rows[row]);
        cells[cell].rows += 1.0;
        for (sum, residual) in
            sums[cell * planes..][..planes].iter_mut().zip(&residuals[row * planes..])
        {
            *sum += residual;
            cells[cell].squares += residual * residual;
        }
    }
    let mut gain = 0.0;
    let mut variance = 0.0;
    for (sums, cell) in sums.chunks(planes).zip(&cells) {
        // The penalty holds a small cell's weight back as a few more rows would.
        let rows = f64::from(cell.rows) + 5.0;
        let by_chance = f64::from(cell.squares);
        gain += (sums.iter().map(|&sum| f64::from(sum * sum)).sum::<f64>() - by_chance) / rows;
        variance += 2.0 * (by_chance / rows) * (by_chance / rows) / planes as f64;
    }
    gain - variance.sqrt()
}

/// Every pair, if a few inputs of two or three values each cannot be fitted without them. Such a
/// table has no unseen row for them to get wrong.
pub fn for_truth_table(
    samples: &dyn Samples,
    plain: &Proposal,
    recipe: &Recipe,
    seed: u64,
    workspace: Workspace,
) -> Result<Vec<[String; 2]>> {
    let cells = cells(samples, &workspace.summary.schema, &plain.features)?;
    if cells.len() > 4 || cells.iter().any(|cells| cells.distinct > 3) {
        return Ok(Vec::new());
    }
    let misfit = |proposal: &Proposal| -> Result<f64> {
        let data = proposal.prepare(samples, None, recipe, workspace)?.data;
        let planes = proposal.solve(&data, None, seed, workspace)?.planes;
        let squares = proposal.residuals(&data, &planes)?.into_iter().map(|r| f64::from(r * r));
        Ok(squares.sum::<f64>() / data.rows as f64)
    };
    let mut paired = plain.clone();
    paired.features.pairs = all_pairs(&cells).map(names).collect();
    let plain_misfit = misfit(plain)?;
    if plain_misfit > 0.1 && misfit(&paired)? < 0.7 * plain_misfit {
        Ok(paired.features.pairs)
    } else {
        Ok(Vec::new())
    }
}
