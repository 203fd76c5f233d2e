//! Grows one tree on a sample, always splitting the leaf that gains most.

use std::ops::Range;

use super::BoostSettings;
use super::histogram::{Histogram, PACKED_TOTAL, Packed, Penalties, pack};
use super::lanes::Cut;
use super::sample::Sample;
use crate::features::blocks::{FIRST_LEAF, Split};
use crate::kernel::LANES;
use crate::train::Random;

/// A leaf of fewer rows is not split.
const LEAST_ROWS_TO_SPLIT: usize = 4;
const MOST_DEPTH: u32 = 10;
/// In a leaf. It is low, since the rows of a class that is nearly learned have little.
const LEAST_CURVATURE: f32 = 0.03;
/// Each lane's gain is lowered at random by up to this share, so that the trees differ.
const GAIN_NOISE: f32 = 0.5;

/// The last tree that it grew, and its buffers.
#[derive(Default)]
pub struct Grower {
    pub splits: Vec<Split>,
    /// Each split's lane and gain.
    pub gains: Vec<(usize, f32)>,
    pub leaves: Vec<Leaf>,
    /// The sample's rows, leaf by leaf.
    pub rows: Vec<u32>,
    outside_rows: Vec<u32>,
    packed: Vec<Packed>,
    /// One for each leaf.
    histograms: Vec<Histogram>,
}

#[derive(Clone, Default)]
pub struct Leaf {
    pub rows: Range<usize>,
    depth: u32,
    /// The split above it, and which child of that it is.
    parent: Option<(usize, usize)>,
    /// A bit for each lane of the columns that are tested above it, and how many columns they are.
    tested_lanes: u16,
    tested_columns: u32,
    best_cut: Option<(Cut, f32)>,
}

pub struct Growth<'a> {
    pub sample: &'a Sample,
    pub settings: &'a BoostSettings,
    pub random: &'a mut Random,
}

impl Grower {
    /// The tree is to lower the loss along the sum of the planes, each times its sign.
    #[inline(always)]
    pub fn grow(&mut self, mut growth: Growth, signs: &[f32]) {
        let Growth { sample, settings, .. } = growth;
        let rows = sample.bins.len();
        let penalties = self.pack(sample, signs, settings);
        self.splits.clear();
        self.gains.clear();
        self.leaves.clear();
        self.leaves.push(Leaf { rows: 0..rows, ..Leaf::default() });
        self.rows.clear();
        self.rows.extend(0..rows as u32);
        self.outside_rows.resize(rows, 0);
        self.histograms.resize(settings.most_leaves, Histogram::EMPTY);
        self.histograms[0].fill(&self.rows, &sample.bins, &self.packed, sample.lanes.width);
        self.find_cut(0, &mut growth, penalties);

        while let Some((parent, cut, gain)) = self.most_promising() {
            self.gains.push((cut.lane, gain));
            let smaller = self.split(parent, cut, sample);
            if self.leaves.len() == settings.most_leaves {
                break;
            }
            if self.leaves[parent].depth < MOST_DEPTH {
                let (earlier, later) = self.histograms.split_at_mut(smaller);
                let rows = &self.rows[self.leaves[smaller].rows.clone()];
                later[0].fill(rows, &sample.bins, &self.packed, sample.lanes.width);
                earlier[parent].subtract(&later[0]);
                for leaf in [parent, smaller] {
                    self.find_cut(leaf, &mut growth, penalties);
                }
            }
        }
        for (leaf, node) in self.leaves.iter().zip(FIRST_LEAF..) {
            if let Some((split, side)) = leaf.parent {
                self.splits[split].children[side] = node;
            }
        }
    }

    #[inline(always)]
    fn pack(&mut self, sample: &Sample, signs: &[f32], settings: &BoostSettings) -> Penalties {
        let mut mixed = Vec::new();
        if signs.len() > 1 {
            for planes in sample.derivatives.chunks_exact(signs.len()) {
                let mut sums = [0.0; 2];
                for ([gradient, curvature], sign) in planes.iter().zip(signs) {
                    sums = [sums[0] + sign * gradient, sums[1] + sign * sign * curvature];
                }
                mixed.push(sums);
            }
        }
        let derivatives = if signs.len() > 1 { &mixed } else { &sample.derivatives };
        let mut totals = [0.0; LANES];
        for numbers in derivatives.as_flattened().chunks(LANES) {
            for (total, number) in totals.iter_mut().zip(numbers) {
                *total += number.abs();
            }
        }
        let factor =
            |part: usize| PACKED_TOTAL / totals[part..].iter().step_by(2).sum::<f32>().max(1e-20);
        let (gradient_factor, curvature_factor) = (factor(0), factor(1));
        self.packed.resize(derivatives.len(), 0);
        for (packed, [gradient, curvature]) in self.packed.iter_mut().zip(derivatives) {
            *packed = pack(round(gradient * gradient_factor), round(curvature * curvature_factor));
        }
        Penalties {
            l2: (settings.l2 * curvature_factor).min(1e15),
            least_curvature: (LEAST_CURVATURE * curvature_factor).max(1.0),
        }
    }

    #[inline(always)]
    fn find_cut(&mut self, number: usize, growth: &mut Growth, penalties: Penalties) {
        let leaf = &mut self.leaves[number];
        if leaf.rows.len() < LEAST_ROWS_TO_SPLIT {
            return;
        }
        let allowed =
            if leaf.tested_columns < growth.settings.interactions { !0 } else { leaf.tested_lanes };
        let (draws, mut preferences) = (growth.random.below(usize::MAX), [0.0; LANES]);
        for (lane, preference) in preferences.iter_mut().enumerate() {
            let noise = GAIN_NOISE * (draws >> (4 * lane) & 15) as f32 / 15.0;
            *preference = if allowed >> lane & 1 == 1 { 1.0 - noise } else { 0.0 };
        }
        leaf.best_cut =
            self.histograms[number].best_cut(&growth.sample.lanes, &preferences, penalties);
    }

    fn most_promising(&self) -> Option<(usize, Cut, f32)> {
        let mut best = None;
        for (number, leaf) in self.leaves.iter().enumerate() {
            if let Some((cut, gain)) = leaf.best_cut
                && best.is_none_or(|(_, _, most)| gain > most)
            {
                best = Some((number, cut, gain));
            }
        }
        best
    }

    /// The larger child takes the parent's number. It returns the smaller one's.
    #[inline(never)]
    fn split(&mut self, number: usize, cut: Cut, sample: &Sample) -> usize {
        let parent = self.leaves[number].clone();
        let rows = &mut self.rows[parent.rows.clone()];
        let outside_rows = &mut self.outside_rows[..rows.len()];
        let (lane, span, mut inside) = (cut.lane % LANES, cut.high - cut.low, 0);
        for at in 0..rows.len() {
            // Writing to both sides spares a branch that could not be foreseen.
            let row = rows[at];
            rows[inside] = row;
            outside_rows[at - inside] = row;
            inside += usize::from(sample.bins[row as usize][lane].wrapping_sub(cut.low) <= span);
        }
        let outside = rows.len() - inside;
        rows[inside..].copy_from_slice(&outside_rows[..outside]);

        let split = self.splits.len();
        self.splits.push(sample.lanes.split(cut));
        if let Some((above, side)) = parent.parent {
            self.splits[above].children[side] = split as u8;
        }
        let middle = parent.rows.start + inside;
        let child = |side: usize| Leaf {
            rows: if side == 0 { parent.rows.start..middle } else { middle..parent.rows.end },
            depth: parent.depth + 1,
            parent: Some((split, side)),
            tested_lanes: parent.tested_lanes | sample.lanes.siblings[lane],
            tested_columns: parent.tested_columns + u32::from(parent.tested_lanes >> lane & 1 == 0),
            best_cut: None,
        };
        let larger_side = usize::from(outside > inside);
        self.leaves[number] = child(larger_side);
        self.leaves.push(child(1 - larger_side));
        self.leaves.len() - 1
    }
}

/// To the nearest whole number. Unlike a cast, which must saturate, it vectorises.
#[inline(always)]
fn round(number: f32) -> i32 {
    const ROUNDER: f64 = (3u64 << 51) as f64;
    (f64::from(number) + ROUNDER).to_bits() as i32
}
