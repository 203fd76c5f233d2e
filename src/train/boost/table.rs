//! Every row's bins, made once and shared by all the boosters. They lie in memory as far as the job's
//! budget goes, and else on disk.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::ranks::{FoldBins, rank_categories};
use crate::data::{SCAN_ROWS, Samples, ranges};
use crate::error::Result;
use crate::features::blocks::{Attribute, BLOCK_ROWS, Bins, MISSING, UNSEEN};
use crate::model::Target;
use crate::train::{Dataset, MemoryBudget, Reservation};

pub struct Table {
    pub attributes: Vec<Attribute>,
    /// How many rows each attribute has in each bin.
    counts: Vec<[u32; 256]>,
    /// These three are padded to whole blocks, with rows of no weight.
    pub targets: Vec<Target>,
    /// Their mean is 1.
    pub weights: Vec<f32>,
    pub folds: Vec<u8>,
    /// `None` for one on disk. Each has `SCAN_ROWS` rows, block after block.
    chunks: Vec<Option<(Vec<Bins>, Reservation)>>,
    spill: OnceLock<Result<File>>,
    _reservation: Reservation,
}

impl Table {
    /// `data` has the same rows as `samples`, and gives their targets and weights.
    pub fn new(
        samples: &dyn Samples,
        data: &Dataset,
        mut attributes: Vec<Attribute>,
        mut folds: Vec<u8>,
        budget: &MemoryBudget,
    ) -> Result<Self> {
        let padded_rows = data.rows.next_multiple_of(BLOCK_ROWS);
        let _reservation = budget.reserve(13 * padded_rows + 1024 * attributes.len())?;
        let (mut targets, mut weights) = (Vec::new(), Vec::new());
        let mean_weight = data.total_weight / data.counted_rows as f64;
        data.shards.scan_annotations(|annotations| {
            targets.extend(annotations.iter().map(|row| row.target));
            weights
                .extend(annotations.iter().map(|row| (f64::from(row.weight) / mean_weight) as f32));
        })?;
        targets.resize(padded_rows, targets[0]);
        weights.resize(padded_rows, 0.0);
        folds.resize(padded_rows, 0);
        let truth = (&targets[..], &weights[..], &folds[..]);
        let fold_bins = rank_categories(samples, &data.head, truth, &mut attributes, budget)?;

        let (counts, chunks, spill) = Default::default();
        let mut table =
            Self { attributes, counts, targets, weights, folds, chunks, spill, _reservation };
        let counts = parking_lot::Mutex::new(vec![[0; 256]; table.attributes.len()]);
        let store = |rows: Range<usize>| {
            let bins = table.bin(samples, rows.clone(), &fold_bins)?;
            table.count(&bins, rows.start, &mut counts.lock());
            if let Some(reservation) = budget.reserve_rows(size_of_val(&bins[..])) {
                return Ok(Some((bins, reservation)));
            }
            let create = || Ok(tempfile::tempfile_in(budget.spill_folder())?);
            let file = table.spill.get_or_init(create).as_ref().map_err(Clone::clone)?;
            file.write_all_at(bins.as_flattened(), (rows.start * table.attributes.len()) as u64)?;
            Ok(None)
        };
        table.chunks =
            ranges(data.rows, SCAN_ROWS).into_par_iter().map(store).collect::<Result<_>>()?;
        table.counts = counts.into_inner();
        Ok(table)
    }

    fn bin(
        &self,
        samples: &dyn Samples,
        rows: Range<usize>,
        fold_bins: &[FoldBins],
    ) -> Result<Vec<Bins>> {
        let width = self.attributes.len();
        let mut bins = vec![[MISSING; BLOCK_ROWS]; rows.len().div_ceil(BLOCK_ROWS) * width];
        let mut done = 0;
        samples.scan(rows.clone(), &mut |batch| {
            let folds = &self.folds[rows.start + done..];
            for (nth, (attribute, fold_bins)) in self.attributes.iter().zip(fold_bins).enumerate() {
                let bin_of = |row: usize, id: u32| {
                    Some(fold_bins.get(id as usize)?[usize::from(folds[row])])
                };
                let (values, mut start) = (attribute.values(batch), 0);
                while start < batch.rows() {
                    let (block, first) = ((done + start) / BLOCK_ROWS, (done + start) % BLOCK_ROWS);
                    let end = batch.rows().min(start + BLOCK_ROWS - first);
                    attribute.bin(
                        values,
                        start..end,
                        &mut bins[block * width + nth][first..],
                        bin_of,
                    );
                    start = end;
                }
            }
            done += batch.rows();
            Ok(())
        })?;
        Ok(bins)
    }

    fn count(&self, bins: &[Bins], first_row: usize, counts: &mut [[u32; 256]]) {
        let weights = self.weights[first_row..].chunks(BLOCK_ROWS);
        for (block, weights) in bins.chunks(counts.len()).zip(weights) {
            for (bins, counts) in block.iter().zip(&mut *counts) {
                for (&bin, &weight) in bins.iter().zip(weights) {
                    counts[usize::from(bin)] += u32::from(weight > 0.0);
                }
            }
        }
    }

    pub fn blocks(&self) -> usize {
        self.weights.len() / BLOCK_ROWS
    }

    pub fn has_missing(&self, attribute: usize) -> bool {
        self.counts[attribute][usize::from(MISSING)] > 0
    }

    pub fn varies(&self, attribute: usize) -> bool {
        self.counts[attribute].iter().filter(|&&rows| rows > 0).count() > 1
    }

    pub fn highest_bin(&self, attribute: usize) -> u8 {
        self.counts[attribute].iter().rposition(|&rows| rows > 0).unwrap_or(0) as u8
    }

    /// The attributes for other rows than these. What training did not see goes both ways at a
    /// split or, unless `averages`, counts as the median.
    pub fn served_attributes(&self, averages: bool) -> Vec<Attribute> {
        let mut attributes = self.attributes.clone();
        for (nth, (attribute, counts)) in attributes.iter_mut().zip(&self.counts).enumerate() {
            let half = counts.iter().sum::<u32>() / 2;
            let mut below = 0;
            let median = counts.iter().position(|rows| {
                below += rows;
                below > half
            });
            let stand_in = if averages { UNSEEN } else { median.unwrap_or(0) as u8 };
            if attribute.unseen_bin == UNSEEN {
                attribute.unseen_bin = stand_in;
            }
            if !self.has_missing(nth) {
                attribute.missing_bin = stand_in;
            }
        }
        attributes
    }

    /// Passes each chunk's bins in order, after the number of its first block.
    pub fn scan(&self, mut visit: impl FnMut(usize, &[Bins]) -> Result<()>) -> Result<()> {
        let (width, mut buffer) = (self.attributes.len(), Vec::new());
        for (chunk, blocks) in self.chunks.iter().zip(ranges(self.blocks(), SCAN_ROWS / BLOCK_ROWS))
        {
            if let Some((bins, _)) = chunk {
                visit(blocks.start, bins)?;
            } else if let Some(Ok(file)) = self.spill.get() {
                buffer.resize(blocks.len() * width, [0; BLOCK_ROWS]);
                let offset = blocks.start * BLOCK_ROWS * width;
                file.read_exact_at(buffer.as_flattened_mut(), offset as u64)?;
                visit(blocks.start, &buffer)?;
            }
        }
        Ok(())
    }
}
