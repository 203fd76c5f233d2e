//! Keeps a score from falling as an input rises, or from rising, whatever is learned later.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::features::{Direction, Encoder, Feature, FeatureSpec, Part};
use crate::kernel::Row;
use crate::model::Planes;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Monotone {
    /// The inputs' own features, whose weights may not change sign.
    lines: Vec<(usize, Direction)>,
    /// The leaves of the trees that test them, ascending. Their weights stay as boosting left them.
    fixed: Vec<Range<usize>>,
}

impl Monotone {
    pub fn of(encoder: &Encoder, features: &FeatureSpec) -> Self {
        let mut monotone = Self::default();
        if features.monotone.is_empty() {
            return monotone;
        }
        for input in features.inputs(encoder.schema()) {
            let direction = features.monotone.get(&input.to_string());
            let own =
                Feature { part: Part::number(input.kind, input.position), column: input.column };
            monotone.lines.extend(encoder.number(&own).zip(direction.copied()));
        }
        if let Some((first, conditions)) = encoder.conditions() {
            let names = conditions.attributes.iter().map(|attribute| attribute.input_name());
            let is_monotone: Vec<_> =
                names.map(|name| features.monotone.contains_key(&name)).collect();
            for (start, tree) in conditions.trees() {
                if tree.0.iter().any(|split| is_monotone[usize::from(split.attribute)]) {
                    let start = first + start as usize;
                    monotone.fixed.push(start..start + tree.leaves());
                }
            }
        }
        monotone
    }

    pub fn is_sound(&self, features: usize) -> bool {
        self.lines.iter().all(|&(feature, _)| feature < features)
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Flattens each line that slopes the wrong way, and returns their features.
    pub fn project(&self, planes: &mut Planes) -> Vec<usize> {
        let mut flattened = Vec::new();
        for &(feature, direction) in &self.lines {
            if planes.weight(0, feature) * direction.sign() < 0.0 {
                planes.fill_feature(feature, 0.0);
                flattened.push(feature);
            }
        }
        flattened
    }

    /// Each fixed feature of a row, and its weight, for [`restore`](Self::restore).
    pub fn fixed_weights(&self, row: Row, planes: &Planes) -> Vec<(usize, f32)> {
        if self.fixed.is_empty() {
            return Vec::new();
        }
        let is_fixed = |feature: &usize| {
            let later = self.fixed.partition_point(|leaves| leaves.end <= *feature);
            self.fixed.get(later).is_some_and(|leaves| leaves.contains(feature))
        };
        let features =
            row.entries().iter().map(|entry| planes.widths().dense + entry.index as usize);
        features.filter(is_fixed).map(|feature| (feature, planes.weight(0, feature))).collect()
    }

    /// Takes back whatever a step did that could break a constraint.
    pub fn restore(&self, fixed_weights: Vec<(usize, f32)>, planes: &mut Planes) {
        for (feature, weight) in fixed_weights {
            *planes.weight_mut(0, feature) = weight;
        }
        self.project(planes);
    }
}
