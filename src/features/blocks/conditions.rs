//! A feature for each leaf of some small trees, such as "smoker = yes and bmi > 30".

use serde::{Deserialize, Serialize};

use super::attribute::Attribute;
use super::tree::{FIRST_LEAF, Split, Tree};
use crate::data::plain;
use crate::features::feature::Test;

/// One row goes down this many trees at once, since each step waits for the one before.
const TREES_AT_ONCE: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub struct Conditions {
    pub attributes: Vec<Attribute>,
    /// Tree after tree.
    #[serde(with = "plain")]
    splits: Vec<Split>,
    /// Where each tree's splits begin, and where the last tree's end.
    #[serde(with = "plain")]
    starts: Vec<u32>,
}

impl Conditions {
    /// Keeps the attributes that the trees test.
    pub fn new<'a>(all: &[Attribute], trees: impl Iterator<Item = Tree<'a>>) -> Self {
        let (mut splits, mut starts) = (Vec::new(), vec![0]);
        for Tree(tree) in trees {
            splits.extend_from_slice(tree);
            starts.push(splits.len() as u32);
        }
        let mut is_tested = vec![false; all.len()];
        for split in &splits {
            is_tested[usize::from(split.attribute)] = true;
        }
        let (mut attributes, mut numbers) = (Vec::new(), Vec::new());
        for (attribute, is_tested) in all.iter().zip(is_tested) {
            numbers.push(attributes.len() as u16);
            attributes.extend(is_tested.then(|| attribute.clone()));
        }
        for split in &mut splits {
            split.attribute = numbers[usize::from(split.attribute)];
        }
        Self { attributes, splits, starts }
    }

    pub fn is_sound(&self) -> bool {
        matches!(self.starts[..], [0, .., end] if end as usize == self.splits.len())
            && self.starts.is_sorted()
            && self.trees().all(|(_, tree)| tree.is_sound(self.attributes.len()))
            && self.attributes.iter().all(Attribute::is_sound)
    }

    pub fn tree_count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn len(&self) -> usize {
        self.splits.len() + self.tree_count()
    }

    /// What a leaf's feature is when its condition holds. Together they have a length of 1, as a
    /// text has, so that many trees do not drown out the other features in a penalty or a step.
    pub fn value(&self) -> f32 {
        (self.tree_count() as f32).sqrt().recip()
    }

    /// The id of each tree's first leaf.
    #[inline(always)]
    pub fn first_leaves(&self) -> impl Iterator<Item = u32> {
        self.starts[..self.tree_count()].iter().enumerate().map(|(nth, start)| start + nth as u32)
    }

    /// Each tree, after the id of its first leaf.
    #[inline(always)]
    pub fn trees(&self) -> impl Iterator<Item = (u32, Tree<'_>)> {
        let tree = |&[start, end]: &[u32; 2]| Tree(&self.splits[start as usize..end as usize]);
        self.first_leaves().zip(self.starts.array_windows().map(tree))
    }

    /// Passes on the conditions that a row meets, given its bins.
    #[inline]
    pub fn walk(&self, bins: &[u8], mut visit: impl FnMut(u32)) {
        let mut trees = self.trees();
        while let Some(first) = trees.next() {
            let (mut group, mut nodes) = ([first; TREES_AT_ONCE], [0; TREES_AT_ONCE]);
            let more =
                group[1..].iter_mut().zip(&mut trees).map(|(place, tree)| *place = tree).count();
            while nodes.iter().fold(FIRST_LEAF, |all, node| all & node) == 0 {
                for (node, (_, tree)) in nodes.iter_mut().zip(&group) {
                    *node = tree.step(*node, bins);
                }
            }
            for ((start, _), node) in group[..=more].iter().zip(nodes) {
                visit(start + u32::from(node - FIRST_LEAF));
            }
        }
    }

    /// The same for a row with unseen values, with its share in each.
    pub fn spread(&self, bins: &[u8], mut visit: impl FnMut(u32, f32)) {
        for (start, tree) in self.trees() {
            tree.spread(bins, 0, 1.0, &mut |leaf, share| visit(start + u32::from(leaf), share));
        }
    }

    /// The column of a condition's first test, and one test for each attribute in it.
    pub fn tests(&self, id: usize) -> (&str, Vec<Test>) {
        let holder = self.trees().take_while(|&(start, _)| start as usize <= id).last();
        let path = holder.map(|(start, tree)| tree.path(id - start as usize)).unwrap_or_default();
        let mut tests = Vec::new();
        for (nth, (Split { attribute, .. }, _)) in path.iter().enumerate() {
            let own = |(split, _): &&(Split, bool)| split.attribute == *attribute;
            if path[..nth].iter().find(own).is_none() {
                let passes: [_; 256] = std::array::from_fn(|bin| {
                    path.iter().filter(own).all(|(split, is_in)| split.has(bin as u8) == *is_in)
                });
                let attribute = &self.attributes[usize::from(*attribute)];
                tests.push(attribute.test(|bin| passes[usize::from(bin)]));
            }
        }
        let first = path.first().map_or(0, |(split, _)| split.attribute.into());
        (&self.attributes[first].column, tests)
    }
}
