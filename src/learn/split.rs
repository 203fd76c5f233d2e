//! Deals rows into training and validation parts.
//!
//! Rows with equal features form a group that stays together, since a copy among the training rows
//! would flatter the validation. Groups are shuffled within each class, so each part gets its share
//! of every class. Neither columns' names nor labels' spellings affect the result.

use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;

use super::Spec;
use super::random::Random;
use crate::data::{BLOCK_ROWS, Samples, Subset, Truth, ranges};
use crate::error::Result;

/// Of more rows than this, only evenly spaced runs are grouped.
const MOST_ROWS: usize = 1 << 19;
const RUN_ROWS: usize = 256;

pub struct Groups {
    /// The rows that were looked at.
    pub rows: Vec<usize>,
    /// The group of each, numbered in dealing order, and its hash. A row of weight 0 has none.
    of_rows: Vec<Option<(usize, u64)>>,
    pub count: usize,
    /// The mean size of a row, in bytes.
    pub row_bytes: usize,
}

impl Groups {
    pub fn of(samples: &dyn Samples, classes: &[String], spec: &Spec) -> Result<Self> {
        let positions: HashMap<&str, usize> = classes.iter().map(String::as_str).zip(0..).collect();
        let hash_block = |rows| {
            let (mut keys, mut bytes) = (Vec::new(), 0);
            samples.scan(rows, &mut |batch| {
                let (hashes, hashed) =
                    batch.row_hashes(|name| !spec.features.ignored.contains(name));
                let key = |(row, features)| {
                    let (class, truth) = match batch.truth()? {
                        Truth::Labels(labels) => {
                            positions.get(labels.get(row)).map(|&at| (at, at as u64))?
                        }
                        Truth::Targets(targets) => (0, targets.get(row).to_bits()),
                    };
                    (batch.weight(row) > 0.0).then_some(Key { class, truth, features })
                };
                keys.extend(hashes.into_iter().enumerate().map(key));
                bytes += hashed;
                Ok(())
            })?;
            Ok((keys, bytes))
        };
        let mut runs =
            ranges(samples.rows(), if samples.rows() > MOST_ROWS { RUN_ROWS } else { BLOCK_ROWS });
        let share = (MOST_ROWS as f64 / samples.rows() as f64).min(1.0);
        runs.retain(|run| is_taken(run.start / RUN_ROWS, share));
        let rows: Vec<_> = runs.iter().cloned().flatten().collect();
        let blocks = runs.into_par_iter().map(hash_block).collect::<Result<Vec<_>>>()?;
        let bytes: usize = blocks.iter().map(|(_, bytes)| bytes).sum();
        let mut keys: Vec<_> = blocks.into_iter().flat_map(|(keys, _)| keys).collect();
        release_recurring(&mut keys);

        let (mut groups, mut class_ranks) = (HashMap::with_capacity(rows.len()), HashMap::new());
        let (mut order, mut random) = (Vec::new(), Random::new(spec.seed(), u64::MAX));
        let mut group = |Key { class, features, .. }| {
            let group = groups.entry(features).or_insert_with(|| {
                let next_rank = class_ranks.len();
                order.push((
                    *class_ranks.entry(class).or_insert(next_rank),
                    random.below(usize::MAX),
                    order.len(),
                ));
                order.len() - 1
            });
            (*group, features)
        };
        let mut of_rows: Vec<_> = keys.into_iter().map(|key| key.map(&mut group)).collect();
        order.par_sort_unstable();
        let mut dealt = vec![0; order.len()];
        order.iter().enumerate().for_each(|(turn, &(_, _, group))| dealt[group] = turn);
        of_rows.iter_mut().flatten().for_each(|(group, _)| *group = dealt[*group]);
        Ok(Self { of_rows, count: order.len(), row_bytes: bytes / rows.len().max(1), rows })
    }

    /// The rows whose group passes a test, and the others that were looked at.
    pub fn split(&self, test: impl Fn(usize) -> bool) -> [Vec<usize>; 2] {
        let mut sides = [Vec::new(), Vec::new()];
        for (&row, group) in self.rows.iter().zip(&self.of_rows) {
            sides[usize::from(!group.is_some_and(|(group, _)| test(group)))].push(row);
        }
        sides
    }

    /// About this fraction of the groups, evenly spaced, and the others.
    pub fn take(&self, fraction: f64) -> [Vec<usize>; 2] {
        self.split(|group| is_taken(group, fraction))
    }

    /// The rows that `take` takes, and their copies among those that were not looked at.
    pub fn hold_out<'a>(
        &self,
        all: &'a dyn Samples,
        fraction: f64,
        spec: &Spec,
    ) -> Result<Subset<'a>> {
        let [mut rows, _] = self.take(fraction);
        if self.rows.len() < all.rows() {
            let taken =
                self.of_rows.iter().flatten().filter(|(group, _)| is_taken(*group, fraction));
            let (taken, mut row): (HashSet<_>, _) = (taken.map(|(_, hash)| *hash).collect(), 0);
            all.scan(0..all.rows(), &mut |batch| {
                for hash in batch.row_hashes(|name| !spec.features.ignored.contains(name)).0 {
                    rows.extend(taken.contains(&hash).then_some(row));
                    row += 1;
                }
                Ok(())
            })?;
            rows.sort_unstable();
            rows.dedup();
        }
        Ok(Subset { all, rows })
    }
}

/// Spaces a fraction of the numbers evenly.
fn is_taken(number: usize, fraction: f64) -> bool {
    let taken = |count: usize| (count as f64 * fraction) as usize;
    taken(number + 1) > taken(number)
}

struct Key {
    class: usize,
    truth: u64,
    features: u64,
}

/// Makes a group of each row that repeats because its inputs are common, not because it was copied.
/// Future rows will repeat it too, and holding out all its like would only test on strangers.
fn release_recurring(keys: &mut [Option<Key>]) {
    const COMMON: usize = 20;
    let (mut sizes, mut copies) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    keys.iter().flatten().for_each(|key| *sizes.entry(key.features).or_default() += 1);
    let repeated = keys.iter().flatten().filter(|key| sizes[&key.features] > 1);
    repeated.for_each(|key| *copies.entry((key.features, key.truth)).or_default() += 1);
    // In a file that was joined to itself, every row occurs at least that many times.
    let least_copies = copies.into_values().min().unwrap_or(1);
    let all_recur = sizes.values().sum::<usize>() >= 3 * least_copies * sizes.len();
    for (key, row) in keys.iter_mut().flatten().zip(0..) {
        if all_recur || sizes[&key.features] >= COMMON {
            key.features = row;
        }
    }
}
