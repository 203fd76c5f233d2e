//! Carries an earlier version's weights over to new features and classes.

use std::borrow::Cow;

use crate::features::Encoder;
use crate::features::blocks::Grid;
use crate::model::{Head, PlaneSource, Planes, Predictor};

/// Planes that score as `earlier` does, as far as `encoder` has its features. New features and
/// classes start at zero.
pub fn warm_start(earlier: &Predictor, encoder: &Encoder, head: &Head) -> Planes {
    let old = if earlier.head.classes() == head.classes() {
        Cow::Borrowed(&earlier.planes)
    } else {
        Cow::Owned(earlier.planes.combined(&plane_sources(&earlier.head, head)))
    };
    let old = old.scaled(earlier.gain);
    if earlier.encoder.is_same(encoder) {
        return old;
    }
    let mut planes = Planes::zeros(old.count(), encoder.widths());
    planes.biases.clone_from(&old.biases);
    for new_number in 0..planes.features() {
        let Some(old_number) = earlier.encoder.number(&encoder.feature(new_number)) else {
            continue;
        };
        let old_scaling = earlier.encoder.scaling(old_number);
        let new_scaling = encoder.scaling(new_number);
        for plane in 0..planes.count() {
            let as_sent = f64::from(old.weight(plane, old_number)) * old_scaling.factor;
            *planes.weight_mut(plane, new_number) = (as_sent / new_scaling.factor) as f32;
            planes.biases[plane] += as_sent * (new_scaling.offset - old_scaling.offset);
        }
    }
    carry_grids(&earlier.encoder, &old, encoder, &mut planes);
    planes
}

/// What each of the new head's planes is made of.
fn plane_sources(old: &Head, new: &Head) -> Vec<Vec<PlaneSource>> {
    let source = |label: &String, scale: f64| {
        let (plane, sign) = old.plane_of(old.position(label)?);
        Some(PlaneSource { plane, scale: sign * scale })
    };
    // One plane of two classes is the whole difference between them; a softmax shares that out.
    let share = if old.is_binary() && new.is_softmax() { 0.5 } else { 1.0 };
    match new {
        Head::TwoClasses(classes) => {
            let share = if old.is_softmax() { 1.0 } else { 0.5 };
            let both = [source(&classes[1], share), source(&classes[0], -share)];
            vec![both.into_iter().flatten().collect()]
        }
        _ => new.classes().iter().map(|label| Vec::from_iter(source(label, share))).collect(),
    }
}

/// A grid that both encoders have keeps its weights. What the other old ones drew is drawn again on
/// the new grids over the same inputs, where each corrects the coarser ones at its own points.
fn carry_grids(old_encoder: &Encoder, old: &Planes, new_encoder: &Encoder, new: &mut Planes) {
    let new_grids: Vec<_> = new_encoder.grids().collect();
    let mut changed = Vec::new();
    for (old_first, old_grid) in old_encoder.grids() {
        let Some(&(new_first, _)) = new_grids.iter().find(|(_, grid)| *grid == old_grid) else {
            changed.push((old_first, old_grid));
            continue;
        };
        for id in 0..old_grid.len() {
            for plane in 0..new.count() {
                *new.weight_mut(plane, new_first + id) += old.weight(plane, old_first + id);
            }
        }
    }
    let mut redrawn = new.zeros_like();
    for (nth, &(first, grid)) in new_grids.iter().enumerate() {
        let is_related = |(_, other): &&(usize, &Grid)| other.has_inputs_of(grid);
        let sources: Vec<_> = changed.iter().filter(is_related).copied().collect();
        let coarser: Vec<_> = new_grids[..nth].iter().filter(is_related).copied().collect();
        if sources.is_empty() {
            continue;
        }
        for id in 0..grid.len() {
            let wanted = heights(&sources, old, grid, id);
            let drawn = heights(&coarser, &redrawn, grid, id);
            for plane in 0..new.count() {
                *redrawn.weight_mut(plane, first + id) =
                    (wanted[plane] - drawn[plane]) / grid.value;
            }
        }
    }
    new.add_weights(1.0, &redrawn);
}

/// What some grids add to each plane's score at one point of another grid.
fn heights(grids: &[(usize, &Grid)], planes: &Planes, other: &Grid, id: usize) -> Vec<f32> {
    let mut heights = vec![0.0; planes.count()];
    for (first, grid) in grids {
        for entry in grid.encode_values(|input| other.point(id, input)) {
            for (plane, height) in heights.iter_mut().enumerate() {
                *height += entry.value * planes.weight(plane, first + entry.index as usize);
            }
        }
    }
    heights
}
