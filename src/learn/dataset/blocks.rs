//! A dataset's rows: in memory as far as the job has room, and else on disk. Readers get the same
//! rows in the same order either way.

use std::ops::Range;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::encoded::{Encoded, Encoding, Mark, Stretch};
use super::spill::{Claim, Room, Spill};
use crate::data::{BLOCK_ROWS, Batch, Samples, ranges};
use crate::error::{Error, Result};

/// Rows from disk are encoded and scanned about this many numbers at a time.
const PIECE_NUMBERS: usize = 1 << 17;

#[derive(Default)]
pub struct Blocks {
    /// `None` for one on disk.
    blocks: Vec<Option<(Encoded, Claim)>>,
    /// How many rows each has, but for the last.
    block_rows: usize,
    spill: OnceLock<Result<Spill>>,
    rows: usize,
    width: usize,
    /// How many numbers the rows hold.
    pub numbers: usize,
}

impl Blocks {
    pub fn encode(samples: &dyn Samples, encoding: &Encoding, room: &Room) -> Result<Self> {
        let (rows, widths) = (samples.rows(), encoding.encoder.widths());
        let block_rows = block_rows(rows, widths.0);
        let mut all = Self { rows, block_rows, width: widths.0, ..Self::default() };
        let spill =
            || all.spill.get_or_init(|| Spill::create(room.folder(), rows, widths)).as_ref();
        let encode = |rows: Range<usize>| {
            let dense_bytes = rows.len() * (size_of::<Mark>() + widths.0 * size_of::<f32>());
            let mut claim =
                Some(room.claim()).and_then(|mut claim| claim.reach(dense_bytes).then_some(claim));
            let mut block = Encoded::new(widths.0, if claim.is_some() { rows.len() } else { 0 });
            let (mut written, mut numbers) = (rows.start, 0);
            let mut append = |batch: &Batch| {
                block.append(batch, encoding)?;
                claim.take_if(|claim| {
                    !claim.reach(dense_bytes + block.features.sparse_bytes_like(rows.len()))
                });
                if claim.is_some() {
                    block.features.reserve_like(rows.len());
                    return Ok(());
                }
                spill().map_err(Clone::clone)?.write(written, &block)?;
                (written, numbers) =
                    (written + block.marks.len(), numbers + block.features.numbers());
                block.clear();
                Ok(())
            };
            // A batch that lacks a wide column is small, though its rows are not.
            let most_rows = (32 * PIECE_NUMBERS / (widths.0 + 1)).max(1);
            samples.scan(rows.clone(), &mut |batch| {
                if batch.rows() <= most_rows {
                    return append(batch);
                }
                let part = |rows: Range<usize>| {
                    append(&batch.slice(rows.clone()))
                        .map_err(|error: Error| error.after_rows(rows.start))
                };
                ranges(batch.rows(), most_rows).into_iter().try_for_each(part)
            })?;
            Ok((numbers + block.features.numbers(), claim.map(|claim| (block, claim))))
        };
        // Collected in two steps so that the error is always the earliest row's.
        let blocks: Vec<Result<_>> = ranges(rows, block_rows).into_par_iter().map(encode).collect();
        for block in blocks {
            let (numbers, block) = block?;
            all.numbers += numbers;
            all.blocks.push(block);
        }
        Ok(all)
    }

    fn spill(&self) -> Option<&Spill> {
        self.spill.get()?.as_ref().ok()
    }

    pub fn is_in_memory(&self) -> bool {
        self.spill().is_none()
    }

    fn resident(&self, row: usize) -> Option<&Encoded> {
        self.blocks[row / self.block_rows].as_ref().map(|(block, _)| block)
    }

    /// Room for the rows that [`fetch`](Self::fetch) reads from disk.
    pub fn buffer(&self) -> Encoded {
        Encoded::new(self.width, 0)
    }

    /// No run may reach from one block into the next.
    pub fn fetch<'a>(
        &'a self,
        runs: &[Range<usize>],
        buffer: &'a mut Encoded,
    ) -> Result<impl Iterator<Item = Stretch<'a>>> {
        if let Some(spill) = self.spill() {
            buffer.clear();
            let mut absent = runs.iter().filter(|run| self.resident(run.start).is_none());
            absent.clone().skip(1).for_each(|run| spill.expect(run));
            absent.try_for_each(|run| spill.read(run.clone(), buffer))?;
        }
        let (buffer, mut buffered) = (&*buffer, 0);
        Ok(runs.iter().map(move |run| {
            let (block, start) = match self.resident(run.start) {
                Some(block) => (block, run.start % self.block_rows),
                None => {
                    buffered += run.len();
                    (buffer, buffered - run.len())
                }
            };
            Stretch { block, rows: start..start + run.len(), first: run.start }
        }))
    }

    /// Passes some rows in order, up to `most` at a time.
    pub fn scan(
        &self,
        mut rows: Range<usize>,
        most: usize,
        mut visit: impl FnMut(Stretch) -> Result<()>,
    ) -> Result<()> {
        let (mut buffer, piece) =
            (self.buffer(), (PIECE_NUMBERS * self.rows / (self.numbers + 1)).max(1));
        while !rows.is_empty() {
            let most = if self.resident(rows.start).is_some() { most } else { most.min(piece) };
            let end = rows
                .end
                .min(rows.start + most)
                .min((rows.start + 1).next_multiple_of(self.block_rows));
            self.fetch(std::slice::from_ref(&(rows.start..end)), &mut buffer)?
                .try_for_each(&mut visit)?;
            rows.start = end;
        }
        Ok(())
    }

    pub fn scan_marks(&self, mut visit: impl FnMut(&[Mark])) -> Result<()> {
        for rows in ranges(self.rows, self.block_rows) {
            let (block, mut read) = (self.resident(rows.start), Vec::new());
            if let (None, Some(spill)) = (block, self.spill()) {
                spill.read_marks(rows, &mut read)?;
            }
            visit(block.map_or(&read, |block| &block.marks));
        }
        Ok(())
    }
}

/// Enough to fill several huge pages, while each thread still gets some blocks. No result depends on it.
fn block_rows(rows: usize, width: usize) -> usize {
    let most = (rows / (4 * rayon::current_num_threads())).min((1 << 23) / width.max(128));
    most.max(1).next_multiple_of(BLOCK_ROWS)
}
