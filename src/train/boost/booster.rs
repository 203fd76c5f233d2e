//! One sequence of trees, each fitted to what the ones before it left.

use std::collections::BTreeMap;

use super::gradients::{Derivatives, Numbers, Scale};
use super::grow::{Grower, Growth};
use super::lanes::{Lanes, Restriction};
use super::leaves::{Grown, fit_leaves};
use super::sample::{Draw, Sample};
use super::{BoostSettings, Table};
use crate::error::Result;
use crate::features::Direction;
use crate::features::blocks::{BLOCK_ROWS, FIRST_LEAF, Tree};
use crate::kernel::{LANES, vectorised};
use crate::model::Head;
use crate::train::{ClassWeights, Loss, Observer, Random};

/// What all of a job's boosters share.
pub struct Problem<'a> {
    pub table: &'a Table,
    pub head: &'a Head,
    pub loss: Loss,
    /// The table's weights have been multiplied by these.
    pub class_weights: &'a ClassWeights,
    pub scale: Scale,
    pub settings: BoostSettings,
    pub monotone: &'a BTreeMap<String, Direction>,
}

pub struct Booster<'a> {
    problem: &'a Problem<'a>,
    /// A bit for each fold that it does not learn from.
    unseen_folds: u32,
    /// Block after block, and plane after plane within each.
    scores: Vec<Numbers>,
    restrictions: Vec<Restriction>,
    /// The attributes that vary, and each one's share of the recent trees' gains.
    usefulness: Vec<(usize, f32)>,
    sample: Sample,
    grower: Grower,
    random: Random,
    /// For each round; none if it found no split.
    pub trees: Vec<Option<Grown>>,
}

impl<'a> Booster<'a> {
    /// About how much memory one takes, before its trees.
    pub fn bytes(Problem { table, head, settings, .. }: &Problem) -> usize {
        let (rows, planes) = (table.weights.len(), head.planes());
        let sampled_rows = (rows as f32 * settings.row_share) as usize;
        4 * rows * planes + 2 * sampled_rows * (48 + 8 * planes) + (1 << 18)
    }

    /// `start` gives a row's score on a plane before any tree.
    pub fn new(
        problem: &'a Problem,
        unseen_folds: u32,
        start: impl Fn(usize, usize) -> f32,
        random: Random,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let Problem { table, head, monotone, .. } = problem;
        let planes = head.planes();
        let block = |at: usize| {
            std::array::from_fn(|row| start(at / planes * BLOCK_ROWS + row, at % planes))
        };
        let names: Vec<_> =
            table.attributes.iter().map(|attribute| attribute.input_name()).collect();
        let mut restrictions = Vec::new();
        for (column, names) in names.chunk_by(|a, b| a == b).enumerate() {
            let direction = monotone.get(&names[0]).map_or(0.0, |way| way.sign());
            restrictions.extend(names.iter().map(|_| Restriction { column, direction }));
        }
        let varying = (0..names.len()).filter(|&attribute| table.varies(attribute));
        let mut booster = Self {
            problem,
            unseen_folds,
            scores: (0..table.blocks() * planes).map(block).collect(),
            restrictions,
            usefulness: varying.map(|attribute| (attribute, 0.0)).collect(),
            sample: Sample::default(),
            grower: Grower::default(),
            random,
            trees: Vec::new(),
        };
        // The first pass takes no rows, and only measures their importance.
        for _ in 0..2 {
            booster.pass(None, observer)?;
        }
        Ok(booster)
    }

    pub fn score(&self, row: usize, plane: usize) -> f32 {
        self.scores[row / BLOCK_ROWS * self.problem.head.planes() + plane][row % BLOCK_ROWS]
    }

    pub fn add_tree(&mut self, observer: &dyn Observer) -> Result<()> {
        let Problem { head, loss, settings, .. } = self.problem;
        let signs = self.draw_signs();
        let Self { sample, grower, random, .. } = self;
        let largest_step = if loss.has_log_link() { 2.0 } else { f32::MAX };
        let grown = vectorised!(_simd => {
            grower.grow(Growth { sample, settings, random }, &signs);
            if grower.splits.is_empty() {
                None
            } else {
                Some(fit_leaves(grower, sample, head.planes(), settings, largest_step))
            }
        });
        self.count_gains();
        self.pass(grown.as_ref(), observer)?;
        self.trees.push(grown);
        Ok(())
    }

    /// A tree's cuts serve all the classes, but are chosen to tell some from the others.
    fn draw_signs(&mut self) -> Vec<f32> {
        let sign = |plane: usize| if plane.is_multiple_of(2) { 1.0 } else { -1.0 };
        let mut signs: Vec<_> = (0..self.problem.head.planes()).map(sign).collect();
        self.random.shuffle(&mut signs);
        signs
    }

    fn count_gains(&mut self) {
        const MEMORY: f32 = 0.8;
        let mut gains = [0.0; LANES];
        for &(lane, gain) in &self.grower.gains {
            gains[lane] += gain;
        }
        let total = gains.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        // The attributes in the lanes are the first, in the lanes' order.
        for ((_, usefulness), gain) in
            self.usefulness.iter_mut().zip(gains).take(self.sample.lanes.width)
        {
            *usefulness = MEMORY * *usefulness + (1.0 - MEMORY) * gain / total;
        }
    }

    /// Four in five of the attributes, if they fit. Those that have been useful are likelier to be drawn.
    fn draw_lanes(&mut self) -> Lanes {
        let count = self.usefulness.len();
        let width = (4 * count).div_ceil(5).min(LANES);
        let chance = |&(_, usefulness): &(usize, f32)| 1.0 + (4 * count) as f32 * usefulness;
        for lane in 0..width {
            let rest = &self.usefulness[lane..];
            let mut draw = rest.iter().map(chance).sum::<f32>() * self.random.below(1 << 20) as f32
                / (1 << 20) as f32;
            let drawn = rest.iter().position(|candidate| {
                draw -= chance(candidate);
                draw < 0.0
            });
            self.usefulness.swap(lane, lane + drawn.unwrap_or(0));
        }
        let chosen: Vec<_> =
            self.usefulness[..width].iter().map(|&(attribute, _)| attribute).collect();
        Lanes::new(&chosen, self.problem.table, &self.restrictions, &mut self.random)
    }

    /// Adds a tree to every row's scores, and draws the sample for the next.
    fn pass(&mut self, grown: Option<&Grown>, observer: &dyn Observer) -> Result<()> {
        let &Problem { table, head, loss, scale, settings, .. } = self.problem;
        let planes = head.planes();
        let wanted_rows = f64::from(settings.row_share) * table.weights.len() as f64;
        let importance = self.sample.total_importance;
        let draw = Draw {
            seed: self.random.below(1 << 32) as u32,
            chance: if importance > 0.0 {
                (wanted_rows / importance).min(1e30) as f32
            } else {
                0.0
            },
        };
        let lanes = self.draw_lanes();
        let Self { scores, sample, unseen_folds, .. } = self;
        sample.restart(lanes);
        let mut values = vec![[0.0; FIRST_LEAF as usize]; planes];
        for (leaf, leaf_values) in
            grown.iter().flat_map(|grown| grown.values.chunks(planes)).enumerate()
        {
            values.iter_mut().zip(leaf_values).for_each(|(values, &value)| values[leaf] = value);
        }
        let mut derivatives = Derivatives::new(planes);
        table.scan(|first_block, bins| {
            vectorised!(_simd => for (block, number) in bins.chunks(table.attributes.len()).zip(first_block..) {
                let scores = &mut scores[number * planes..][..planes];
                if let Some(grown) = grown {
                    Tree(&grown.splits).add_values(block, &values, scores);
                }
                derivatives.take((head, loss, scale), scores, &table.targets.as_chunks().0[number]);
                let mut weights: Numbers = table.weights.as_chunks().0[number];
                for (weight, &fold) in weights.iter_mut().zip(&table.folds.as_chunks::<BLOCK_ROWS>().0[number]) {
                    *weight = if *unseen_folds >> (fold % 32) & 1 == 0 { *weight } else { 0.0 };
                }
                sample.draw_from((number * BLOCK_ROWS, block), &derivatives, &weights, draw);
            });
            observer.advance(0)
        })
    }
}
