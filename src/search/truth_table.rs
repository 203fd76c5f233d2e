//! Pairs for a few rows that list a function's cases, as those of XOR do.

use super::prepared::Recipe;
use super::proposal::Proposal;
use super::workspace::Workspace;
use crate::data::Samples;
use crate::error::Result;
use crate::features::blocks::Distribution;

/// Every pair, if a few inputs of two or three values each cannot be fitted without them. Such a
/// table has no unseen row for them to get wrong.
pub fn pairs(
    samples: &dyn Samples,
    plain: &Proposal,
    recipe: &Recipe,
    seed: u64,
    workspace: Workspace,
) -> Result<Vec<[String; 2]>> {
    let inputs = plain.features.inputs(&workspace.summary.schema);
    if inputs.len() > 128 || !plain.features.may_pair() {
        return Ok(Vec::new());
    }
    let mut inputs = Distribution::survey(samples, inputs)?;
    inputs.retain(|input| input.distinct() + usize::from(input.has_missing) > 1);
    if inputs.len() > 4 || inputs.iter().any(|input| input.distinct() > 3) {
        return Ok(Vec::new());
    }
    let misfit = |proposal: &Proposal| -> Result<f64> {
        let data = proposal.prepare(samples, None, recipe, workspace)?.data;
        let planes = proposal.solve(&data, None, seed, workspace)?.planes;
        proposal.mean_squared_gradient(&data, &planes)
    };
    let mut paired = plain.clone();
    for (nth, first) in inputs.iter().enumerate() {
        let with = |second: &Distribution| [first, second].map(|own| own.input.to_string());
        paired.features.pairs.extend(inputs[nth + 1..].iter().map(with));
    }
    let plain_misfit = misfit(plain)?;
    if plain_misfit > 0.1 && misfit(&paired)? < 0.7 * plain_misfit {
        Ok(paired.features.pairs)
    } else {
        Ok(Vec::new())
    }
}
