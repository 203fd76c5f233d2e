//! A small decision tree over binned attributes.

use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};

use super::attribute::{BLOCK_ROWS, Bins, UNSEEN};

/// A node below this is a split's position in its tree. From this on it is a leaf's.
pub const FIRST_LEAF: u8 = 128;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Split {
    pub attribute: u16,
    /// The bins from `low` to `low + span` are inside.
    pub low: u8,
    pub span: u8,
    /// The node for the rows inside, and that for the others.
    pub children: [u8; 2],
    /// How many of the training rows went inside, of `u16::MAX`.
    pub inside_share: u16,
}

impl Split {
    #[inline(always)]
    pub fn has(self, bin: u8) -> bool {
        bin.wrapping_sub(self.low) <= self.span
    }

    fn shares(self) -> [f32; 2] {
        let inside = f32::from(self.inside_share) / f32::from(u16::MAX);
        [inside, 1.0 - inside]
    }
}

/// At least one split, and each before its children. It has one leaf more than it has splits.
#[derive(Clone, Copy)]
pub struct Tree<'a>(pub &'a [Split]);

impl Tree<'_> {
    pub fn leaves(self) -> usize {
        self.0.len() + 1
    }

    /// Whether every node but the root has one parent, which one from a file might not.
    pub fn is_sound(self, attributes: usize) -> bool {
        let mut has_parent = [false; 256];
        let mut adopts = |parent: usize, child: u8| {
            let exists = match child.checked_sub(FIRST_LEAF) {
                Some(leaf) => usize::from(leaf) < self.leaves(),
                None => (parent + 1..self.0.len()).contains(&child.into()),
            };
            exists && !std::mem::replace(&mut has_parent[usize::from(child)], true)
        };
        (1..FIRST_LEAF.into()).contains(&self.0.len())
            && self.0.iter().enumerate().all(|(number, split)| {
                usize::from(split.attribute) < attributes
                    && split.children.iter().all(|&child| adopts(number, child))
            })
    }

    /// Each row's leaf. Trying every split on every row takes no branches, and so vectorises.
    #[inline(always)]
    pub fn route(self, block: &[Bins]) -> [u8; BLOCK_ROWS] {
        let mut nodes = [0; BLOCK_ROWS];
        for (split, number) in self.0.iter().zip(0..FIRST_LEAF) {
            let (bins, [inside, outside]) = (&block[usize::from(split.attribute)], split.children);
            for row in 0..BLOCK_ROWS {
                let child = if split.has(bins[row]) { inside } else { outside };
                nodes[row] = if nodes[row] == number { child } else { nodes[row] };
            }
        }
        for node in &mut nodes {
            *node &= FIRST_LEAF - 1;
        }
        nodes
    }

    /// Adds each row's leaf's value to its sum, for each list of values.
    #[inline(always)]
    pub fn add_values(
        self,
        block: &[Bins],
        values: &[[f32; FIRST_LEAF as usize]],
        sums: &mut [[f32; BLOCK_ROWS]],
    ) {
        let leaves = self.route(block);
        for (sums, values) in sums.iter_mut().zip(values) {
            add_looked_up(sums, values, &leaves);
        }
    }

    /// Where one row goes from a node. From a leaf it goes nowhere, and no branch depends on which.
    #[inline(always)]
    pub fn step(self, node: u8, bins: &[u8]) -> u8 {
        let split = self.0[usize::from(select_unpredictable(node < FIRST_LEAF, node, 0))];
        let [inside, outside] = split.children;
        let child =
            select_unpredictable(split.has(bins[usize::from(split.attribute)]), inside, outside);
        select_unpredictable(node < FIRST_LEAF, child, node)
    }

    /// Passes on the leaves of a row that has unseen values, and its share in each.
    pub fn spread(self, bins: &[u8], node: u8, share: f32, visit: &mut impl FnMut(u8, f32)) {
        let Some(split) = self.0.get(usize::from(node)) else {
            return visit(node - FIRST_LEAF, share);
        };
        match bins[usize::from(split.attribute)] {
            UNSEEN => {
                for (child, its_share) in split.children.into_iter().zip(split.shares()) {
                    self.spread(bins, child, share * its_share, visit);
                }
            }
            bin => self.spread(bins, split.children[usize::from(!split.has(bin))], share, visit),
        }
    }

    /// The splits from the root to a leaf, and whether it lies inside each.
    pub fn path(self, leaf: usize) -> Vec<(Split, bool)> {
        let mut path = Vec::new();
        let mut node = FIRST_LEAF + leaf as u8;
        while let Some(parent) = self.0.iter().position(|split| split.children.contains(&node)) {
            path.push((self.0[parent], self.0[parent].children[0] == node));
            node = parent as u8;
        }
        path.reverse();
        path
    }
}

/// Out of line, the compiler can tell that the lists do not overlap.
#[inline(never)]
fn add_looked_up(
    sums: &mut [f32; BLOCK_ROWS],
    values: &[f32; FIRST_LEAF as usize],
    leaves: &[u8; BLOCK_ROWS],
) {
    for (sum, &leaf) in sums.iter_mut().zip(leaves) {
        *sum += values[usize::from(leaf % FIRST_LEAF)];
    }
}

#[test]
fn a_block_a_row_and_an_unseen_value_take_the_same_paths() {
    let split = |attribute, span, children| Split {
        attribute,
        low: 1,
        span,
        children,
        inside_share: u16::MAX / 5,
    };
    let splits = [split(0, 2, [FIRST_LEAF, 1]), split(1, 0, [FIRST_LEAF + 1, FIRST_LEAF + 2])];
    let tree = Tree(&splits);
    let block = [6, 3].map(|bins| std::array::from_fn(|row| (row % 7 % bins) as u8));

    let leaves = tree.route(&block);
    let mut shares = Vec::new();
    tree.spread(&[UNSEEN, 1], 0, 1.0, &mut |leaf, share| shares.push((leaf, share)));

    assert!(tree.is_sound(2) && !tree.is_sound(1));
    assert_eq!(leaves[..6], [2, 0, 0, 0, 1, 2]);
    for (row, leaf) in leaves.into_iter().enumerate() {
        let bins = block.map(|bins| bins[row]);
        assert_eq!((0..3).fold(0, |node, _| tree.step(node, &bins)), FIRST_LEAF + leaf);
    }
    assert_eq!(shares, [(0, 0.2), (1, 0.8)]);
}
