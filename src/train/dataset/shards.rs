//! A dataset's rows: in memory as far as the job's budget goes, and else on disk. Readers get the
//! same rows in the same order either way.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::budget::Reservation;
use super::shard::Annotation;
use super::spill::Spill;
use super::{Encoding, Examples, MemoryBudget, Shard};
use crate::data::{Batch, SCAN_ROWS, Samples, ranges};
use crate::error::Result;

/// Rows from disk are encoded and scanned about this many values at a time.
const PIECE_VALUES: usize = 1 << 17;

#[derive(Clone)]
pub struct Shards {
    /// `None` for one on disk.
    shards: Vec<Option<Arc<Resident>>>,
    /// How many rows each has, but for the last.
    shard_rows: usize,
    spill: Arc<OnceLock<Result<Spill>>>,
    /// The rows that are to have no weight, if there are any.
    is_left_out: Vec<bool>,
    rows: usize,
    dense_width: usize,
    /// How many values the rows hold.
    pub values: usize,
}

struct Resident {
    shard: Shard,
    _reservation: Reservation,
}

impl Shards {
    pub fn encode(
        samples: &dyn Samples,
        encoding: &Encoding,
        budget: &MemoryBudget,
    ) -> Result<Self> {
        let rows = samples.rows();
        let dense_width = encoding.encoder.widths().dense;
        let shard_rows = shard_rows(rows, dense_width);
        let mut all = Self {
            shards: Vec::new(),
            shard_rows,
            spill: Arc::default(),
            is_left_out: Vec::new(),
            rows,
            dense_width,
            values: 0,
        };
        // Collected in two steps so that the error is always the earliest row's.
        let shards: Vec<_> = ranges(rows, shard_rows)
            .into_par_iter()
            .map(|rows| all.encode_shard(samples, rows, encoding, budget))
            .collect();
        for shard in shards {
            let (resident, values) = shard?;
            all.values += values;
            all.shards.push(resident.map(Arc::new));
        }
        Ok(all)
    }

    /// Also returns how many values it holds.
    fn encode_shard(
        &self,
        samples: &dyn Samples,
        rows: Range<usize>,
        encoding: &Encoding,
        budget: &MemoryBudget,
    ) -> Result<(Option<Resident>, usize)> {
        let widths = encoding.encoder.widths();
        let dense_bytes = rows.len() * (size_of::<Annotation>() + widths.dense * size_of::<f32>());
        let mut reservation = budget.reserve_rows(dense_bytes);
        let mut shard =
            Shard::new(widths.dense, if reservation.is_some() { rows.len() } else { 0 });
        let mut next_spilled_row = rows.start;
        let mut spilled_values = 0;
        let mut append = |batch: &Batch| -> Result<()> {
            shard.append(batch, encoding)?;
            let bytes = dense_bytes + shard.features.sparse_bytes_like(rows.len());
            if reservation.as_mut().is_some_and(|held| budget.grow_rows(held, bytes)) {
                shard.features.reserve_like(rows.len());
                return Ok(());
            }
            reservation = None;
            let create = || Spill::create(budget.spill_folder(), self.rows, widths);
            let spill = self.spill.get_or_init(create).as_ref().map_err(Clone::clone)?;
            spill.write(next_spilled_row, &shard)?;
            next_spilled_row += shard.annotations.len();
            spilled_values += shard.features.numbers();
            shard.clear();
            Ok(())
        };
        // A batch that lacks a wide column is small, though its rows are not.
        let most_rows = (32 * PIECE_VALUES / (widths.dense + 1)).max(1);
        samples.scan(rows.clone(), &mut |batch| {
            if batch.rows() <= most_rows {
                return append(batch);
            }
            for part in ranges(batch.rows(), most_rows) {
                append(&batch.slice(part.clone())).map_err(|error| error.after_rows(part.start))?;
            }
            Ok(())
        })?;
        let values = spilled_values + shard.features.numbers();
        Ok((reservation.map(|reservation| Resident { shard, _reservation: reservation }), values))
    }

    pub fn without(&self, is_left_out: Vec<bool>) -> Self {
        Self { is_left_out, ..self.clone() }
    }

    fn spill(&self) -> Option<&Spill> {
        self.spill.get()?.as_ref().ok()
    }

    pub fn is_in_memory(&self) -> bool {
        self.spill().is_none()
    }

    fn resident(&self, row: usize) -> Option<&Shard> {
        self.shards[row / self.shard_rows].as_ref().map(|resident| &resident.shard)
    }

    /// For the rows that [`fetch`](Self::fetch) reads from disk.
    pub fn buffer(&self) -> Shard {
        Shard::new(self.dense_width, 0)
    }

    /// No run may reach from one shard into the next.
    pub fn fetch<'a>(
        &'a self,
        runs: &[Range<usize>],
        buffer: &'a mut Shard,
    ) -> Result<impl Iterator<Item = Examples<'a>>> {
        if let Some(spill) = self.spill() {
            buffer.clear();
            let spilled = || runs.iter().filter(|run| self.resident(run.start).is_none());
            for run in spilled().skip(1) {
                spill.read_ahead(run);
            }
            for run in spilled() {
                spill.read(run.clone(), buffer)?;
            }
        }
        let buffer = &*buffer;
        let mut buffered = 0;
        Ok(runs.iter().map(move |run| {
            let (shard, start) = match self.resident(run.start) {
                Some(shard) => (shard, run.start % self.shard_rows),
                None => {
                    buffered += run.len();
                    (buffer, buffered - run.len())
                }
            };
            Examples {
                shard,
                rows: start..start + run.len(),
                position: run.start,
                is_left_out: &self.is_left_out,
            }
        }))
    }

    /// Passes some rows in order, up to `most` at a time.
    pub fn scan(
        &self,
        mut rows: Range<usize>,
        most: usize,
        mut visit: impl FnMut(Examples) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = self.buffer();
        let piece_rows = (PIECE_VALUES * self.rows / (self.values + 1)).max(1);
        while !rows.is_empty() {
            let most =
                if self.resident(rows.start).is_some() { most } else { most.min(piece_rows) };
            let shard_end = (rows.start + 1).next_multiple_of(self.shard_rows);
            let run = rows.start..rows.end.min(rows.start + most).min(shard_end);
            self.fetch(std::slice::from_ref(&run), &mut buffer)?.try_for_each(&mut visit)?;
            rows.start = run.end;
        }
        Ok(())
    }

    pub fn scan_annotations(&self, mut visit: impl FnMut(&[Annotation])) -> Result<()> {
        for rows in ranges(self.rows, self.shard_rows) {
            if let Some(shard) = self.resident(rows.start) {
                visit(&shard.annotations);
            } else if let Some(spill) = self.spill() {
                let mut annotations = Vec::new();
                spill.read_annotations(rows, &mut annotations)?;
                visit(&annotations);
            }
        }
        Ok(())
    }
}

/// Enough to fill several huge pages, while each thread still gets some shards. No result depends on it.
fn shard_rows(rows: usize, width: usize) -> usize {
    let most = (rows / (4 * rayon::current_num_threads())).min((1 << 23) / width.max(128));
    most.max(1).next_multiple_of(SCAN_ROWS)
}
