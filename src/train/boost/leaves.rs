//! Gives a tree's leaves their values. Each node takes a penalised Newton step from its parent's.

use super::BoostSettings;
use super::grow::Grower;
use super::sample::Sample;
use crate::features::blocks::{FIRST_LEAF, Split};

/// A tree, and what each leaf adds to each plane's score.
pub struct Grown {
    pub splits: Vec<Split>,
    /// Leaf after leaf.
    pub values: Vec<f32>,
}

/// `largest_step` is for a loss whose Newton step can overshoot.
#[inline(always)]
pub fn fit_leaves(
    grower: &Grower,
    sample: &Sample,
    planes: usize,
    settings: &BoostSettings,
    largest_step: f32,
) -> Grown {
    let mut splits = grower.splits.clone();
    let first_leaf = splits.len();
    let nodes = first_leaf + grower.leaves.len();
    let place = |node: u8| {
        node.checked_sub(FIRST_LEAF).map_or(node.into(), |leaf| first_leaf + usize::from(leaf))
    };

    let (mut sums, mut weights) = (vec![[0.0f32; 2]; nodes * planes], vec![0.0f32; nodes]);
    for (leaf, node) in grower.leaves.iter().zip(first_leaf..) {
        let rows = grower.rows[leaf.rows.clone()].iter().map(|&row| row as usize);
        let (sums, mut weight) = (&mut sums[node * planes..][..planes], 0.0);
        if let [sums] = sums {
            let [mut gradient, mut curvature] = [0.0; 2];
            for row in rows {
                gradient += sample.derivatives[row][0];
                curvature += sample.derivatives[row][1];
                weight += sample.weights[row];
            }
            *sums = [gradient, curvature];
        } else {
            for row in rows {
                let own = sample.derivatives[row * planes..][..planes].as_flattened();
                sums.as_flattened_mut().iter_mut().zip(own).for_each(|(sum, own)| *sum += own);
                weight += sample.weights[row];
            }
        }
        weights[node] = weight;
    }
    for (node, split) in splits.iter_mut().enumerate().rev() {
        let [inside, outside] = split.children.map(place);
        weights[node] = weights[inside] + weights[outside];
        split.inside_share = (weights[inside] / weights[node] * f32::from(u16::MAX)) as u16;
        for plane in 0..planes {
            let (one, other) = (sums[inside * planes + plane], sums[outside * planes + plane]);
            sums[node * planes + plane] = [one[0] + other[0], one[1] + other[1]];
        }
    }

    let step = |[gradient, curvature]: [f32; 2], parent: f32| {
        (settings.l2 * parent - gradient) / (curvature + settings.l2)
    };
    let mut values = vec![0.0; nodes * planes];
    let mut bounds = vec![[-largest_step, largest_step]; nodes];
    for plane in 0..planes {
        values[plane] = step(sums[plane], 0.0);
    }
    for (node, (split, &(lane, _))) in splits.iter().zip(&grower.gains).enumerate() {
        let (children, [least, most]) = (split.children.map(place), bounds[node]);
        for child in children {
            bounds[child] = [least, most];
            for plane in 0..planes {
                let value = step(sums[child * planes + plane], values[node * planes + plane]);
                values[child * planes + plane] = value.max(least).min(most);
            }
        }
        // Of a monotone attribute, no leaf on the low side may pass one on the high side.
        let direction = sample.lanes.directions[lane];
        if direction != 0.0 {
            let [lower, higher] =
                if direction > 0.0 { children } else { [children[1], children[0]] };
            let middle = values[lower].midpoint(values[higher]);
            (bounds[lower][1], bounds[higher][0]) = (middle, middle);
            (values[lower], values[higher]) =
                (values[lower].min(middle), values[higher].max(middle));
        }
    }
    let values = values[first_leaf * planes..].iter().map(|value| value * settings.rate).collect();
    Grown { splits, values }
}
