//! Splits rows into training and validation parts.
//!
//! Rows with equal features form a group that stays together, since a copy among the training rows
//! would flatter the validation. Groups are shuffled within each class, so each part gets its share
//! of every class. Neither columns' names nor labels' spellings affect the result.

use std::collections::BTreeSet;
use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;

use crate::data::{SCAN_ROWS, Samples, Subset, Truth, ranges};
use crate::error::Result;
use crate::model::Head;
use crate::train::{FOLDS, Random};

/// Of more rows than this, only evenly spaced runs are grouped.
const MOST_ROWS: usize = 1 << 19;
const RUN_ROWS: usize = 256;

pub struct Groups {
    /// The rows that were looked at.
    pub rows: Vec<usize>,
    /// That of each. A row of weight 0 has none.
    memberships: Vec<Option<Membership>>,
    pub count: usize,
    /// The mean size of a row, in bytes.
    pub row_bytes: usize,
    /// The features that are common and not copied, unless all are.
    recurring: Option<HashSet<u64>>,
}

#[derive(Clone, Copy)]
struct Membership {
    /// Groups are numbered class by class, and in a shuffled order within each.
    group: usize,
    features_hash: u64,
}

/// Rows on either side of a split, ascending.
#[derive(Default)]
pub struct Fold {
    pub held_out: Vec<usize>,
    pub training: Vec<usize>,
}

struct RowKey {
    class: usize,
    /// The class again, or the bits of the number to predict.
    truth: u64,
    features_hash: u64,
}

impl Groups {
    pub fn of(
        samples: &dyn Samples,
        head: &Head,
        ignored: &BTreeSet<String>,
        seed: u64,
    ) -> Result<Self> {
        let run_rows = if samples.rows() > MOST_ROWS { RUN_ROWS } else { SCAN_ROWS };
        let share = (MOST_ROWS as f64 / samples.rows() as f64).min(1.0);
        let mut runs = ranges(samples.rows(), run_rows);
        runs.retain(|run| is_taken(run.start / RUN_ROWS, share));
        let rows: Vec<_> = runs.iter().cloned().flatten().collect();

        let classes = head.classes().iter().map(String::as_str).zip(0..).collect();
        let keyed_runs: Vec<_> =
            runs.into_par_iter().map(|run| row_keys(samples, run, &classes, ignored)).collect();
        let mut keys = Vec::with_capacity(rows.len());
        let mut bytes = 0;
        for keyed_run in keyed_runs {
            let (more_keys, more_bytes) = keyed_run?;
            keys.extend(more_keys);
            bytes += more_bytes;
        }
        let recurring = release_recurring(&mut keys);
        let (memberships, count) = number_groups(&keys, seed);
        Ok(Self { memberships, count, row_bytes: bytes / rows.len().max(1), rows, recurring })
    }

    /// Holds out the rows whose group passes a test.
    pub fn split(&self, is_held_out: impl Fn(usize) -> bool) -> Fold {
        let mut fold = Fold::default();
        for (&row, membership) in self.rows.iter().zip(&self.memberships) {
            if membership.is_some_and(|membership| is_held_out(membership.group)) {
                fold.held_out.push(row);
            } else {
                fold.training.push(row);
            }
        }
        fold
    }

    /// The fold of each of all the rows.
    pub fn folds(&self, all: &dyn Samples, ignored: &BTreeSet<String>) -> Result<Vec<u8>> {
        let fold = |number: usize| (number % FOLDS) as u8;
        if self.rows.len() == all.rows() {
            return Ok(self
                .memberships
                .iter()
                .map(|row| row.map_or(0, |row| fold(row.group)))
                .collect());
        }
        let (mut folds, mut random) = (Vec::with_capacity(all.rows()), Random::new(0, u64::MAX));
        all.scan(0..all.rows(), &mut |batch| {
            for hash in batch.row_hashes(|name| !ignored.contains(name)).0 {
                let recurs = self.recurring.as_ref().is_none_or(|common| common.contains(&hash));
                folds.push(fold(if recurs { random.below(FOLDS) } else { (hash >> 32) as usize }));
            }
            Ok(())
        })?;
        Ok(folds)
    }

    /// Holds out about this fraction of the groups, evenly spaced.
    pub fn split_off(&self, fraction: f64) -> Fold {
        self.split(|group| is_taken(group, fraction))
    }

    /// The rows that `split_off` holds out, and their copies among those that were not looked at.
    pub fn hold_out<'a>(
        &self,
        all: &'a dyn Samples,
        fraction: f64,
        ignored: &BTreeSet<String>,
    ) -> Result<Subset<'a>> {
        let mut rows = self.split_off(fraction).held_out;
        if self.rows.len() < all.rows() {
            let taken =
                self.memberships.iter().flatten().filter(|row| is_taken(row.group, fraction));
            let taken: HashSet<_> = taken.map(|row| row.features_hash).collect();
            let mut row = 0;
            all.scan(0..all.rows(), &mut |batch| {
                let (hashes, _) = batch.row_hashes(|name| !ignored.contains(name));
                for hash in hashes {
                    if taken.contains(&hash) {
                        rows.push(row);
                    }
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

/// Also returns how many bytes the rows hold.
fn row_keys(
    samples: &dyn Samples,
    rows: Range<usize>,
    classes: &HashMap<&str, usize>,
    ignored: &BTreeSet<String>,
) -> Result<(Vec<Option<RowKey>>, usize)> {
    let mut keys = Vec::new();
    let mut bytes = 0;
    samples.scan(rows, &mut |batch| {
        let (hashes, hashed_bytes) = batch.row_hashes(|name| !ignored.contains(name));
        bytes += hashed_bytes;
        for (row, features_hash) in hashes.into_iter().enumerate() {
            keys.push(match batch.required_truth()? {
                _ if batch.weight(row) == 0.0 => None,
                Truth::Labels(labels) => classes.get(labels.get(row)).map(|&class| RowKey {
                    class,
                    truth: class as u64,
                    features_hash,
                }),
                Truth::Targets(targets) => {
                    Some(RowKey { class: 0, truth: targets.get(row).to_bits(), features_hash })
                }
            });
        }
        Ok(())
    })?;
    Ok((keys, bytes))
}

/// Makes a group of each row that repeats because its inputs are common, not because it was copied.
/// Future rows will repeat it too, and holding out all its like would only test on strangers.
/// Returns their features, unless all are such.
fn release_recurring(keys: &mut [Option<RowKey>]) -> Option<HashSet<u64>> {
    const COMMON: usize = 20;
    let mut sizes = HashMap::<_, usize>::new();
    for key in keys.iter().flatten() {
        *sizes.entry(key.features_hash).or_default() += 1;
    }
    let mut copies = HashMap::<_, usize>::new();
    for key in keys.iter().flatten().filter(|key| sizes[&key.features_hash] > 1) {
        *copies.entry((key.features_hash, key.truth)).or_default() += 1;
    }
    // In a file that was joined to itself, every row occurs at least that many times.
    let least_copies = copies.into_values().min().unwrap_or(1);
    let all_recur = sizes.values().sum::<usize>() >= 3 * least_copies * sizes.len();
    for (key, row) in keys.iter_mut().flatten().zip(0..) {
        if all_recur || sizes[&key.features_hash] >= COMMON {
            key.features_hash = row;
        }
    }
    (!all_recur).then(|| {
        sizes.into_iter().filter(|&(_, size)| size >= COMMON).map(|(hash, _)| hash).collect()
    })
}

/// Also returns how many groups there are.
fn number_groups(keys: &[Option<RowKey>], seed: u64) -> (Vec<Option<Membership>>, usize) {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct SortKey {
        /// Classes go in the order that they first appear.
        class_rank: usize,
        draw: usize,
        first_seen: usize,
    }
    let mut random = Random::new(seed, u64::MAX);
    let mut class_ranks = HashMap::new();
    let mut groups = HashMap::with_capacity(keys.len());
    let mut order = Vec::new();
    let mut join = |&RowKey { class, features_hash, .. }: &RowKey| {
        let group = *groups.entry(features_hash).or_insert_with(|| {
            let next_rank = class_ranks.len();
            let class_rank = *class_ranks.entry(class).or_insert(next_rank);
            let first_seen = order.len();
            order.push(SortKey { class_rank, draw: random.below(usize::MAX), first_seen });
            first_seen
        });
        Membership { group, features_hash }
    };
    let mut memberships: Vec<_> = keys.iter().map(|key| key.as_ref().map(&mut join)).collect();
    order.par_sort_unstable();
    let mut numbers = vec![0; order.len()];
    for (number, key) in order.iter().enumerate() {
        numbers[key.first_seen] = number;
    }
    for membership in memberships.iter_mut().flatten() {
        membership.group = numbers[membership.group];
    }
    (memberships, order.len())
}
