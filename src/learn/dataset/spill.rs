//! Encoded rows that a job has no memory for, in a file without a name.
//!
//! The file has a place for every row's mark, span of entries and dense numbers, so threads write
//! in any order. Sparse entries follow, wherever there is room.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::encoded::{Encoded, Mark};
use crate::error::Result;
use crate::kernel::Entry;

/// The memory that a job's datasets share, and where the rest of their rows go.
pub struct Room {
    free: Arc<AtomicUsize>,
    folder: PathBuf,
}

impl Room {
    pub fn new(bytes: usize, folder: PathBuf) -> Self {
        Self { free: Arc::new(bytes.into()), folder }
    }

    pub(super) fn claim(&self) -> Claim {
        Claim { free: self.free.clone(), bytes: 0 }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }
}

/// Dropping it gives the memory back.
pub struct Claim {
    free: Arc<AtomicUsize>,
    bytes: usize,
}

impl Claim {
    /// Says whether there is room for it to be this large.
    pub fn reach(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let fits = self.free.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(more)).is_ok();
        self.bytes += if fits { more } else { 0 };
        fits
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.free.fetch_add(self.bytes, Relaxed);
    }
}

/// Where a row's entries begin and end.
type Span = [usize; 2];

pub struct Spill {
    file: File,
    rows: usize,
    widths: (usize, usize),
    entries: AtomicUsize,
}

impl Spill {
    pub fn create(folder: &Path, rows: usize, widths: (usize, usize)) -> Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(folder)?, rows, widths, entries: 0.into() })
    }

    fn span_at(&self, row: usize) -> usize {
        self.rows * size_of::<Mark>() + row * size_of::<Span>()
    }

    fn dense_at(&self, row: usize) -> usize {
        self.span_at(self.rows) + row * self.widths.0 * size_of::<f32>()
    }

    fn entry_at(&self, entry: usize) -> usize {
        self.dense_at(self.rows) + entry * size_of::<Entry>()
    }

    fn put<T: Pod>(&self, offset: usize, values: &[T]) -> Result<()> {
        Ok(self.file.write_all_at(cast_slice(values), offset as u64)?)
    }

    fn get<T: Pod>(&self, offset: usize, values: &mut [T]) -> Result<()> {
        Ok(self.file.read_exact_at(cast_slice_mut(values), offset as u64)?)
    }

    pub fn write(&self, first: usize, Encoded { features, marks }: &Encoded) -> Result<()> {
        let (dense, offsets, entries) = features.parts();
        let base = self.entries.fetch_add(entries.len(), Relaxed);
        let spans: Vec<Span> =
            offsets.windows(2).map(|span| [base + span[0], base + span[1]]).collect();
        self.put(first * size_of::<Mark>(), marks)?;
        self.put(self.span_at(first), &spans)?;
        self.put(self.dense_at(first), dense)?;
        self.put(self.entry_at(base), entries)
    }

    /// Lets the disk fetch many runs at once, and not one after another.
    pub fn expect(&self, rows: &Range<usize>) {
        let marks = rows.start * size_of::<Mark>()..rows.end * size_of::<Mark>();
        for bytes in [marks, self.dense_at(rows.start)..self.dense_at(rows.end)] {
            #[cfg(target_os = "linux")]
            if let length @ Some(_) = std::num::NonZeroU64::new(bytes.len() as u64) {
                rustix::fs::fadvise(
                    &self.file,
                    bytes.start as u64,
                    length,
                    rustix::fs::Advice::WillNeed,
                )
                .ok();
            }
        }
    }

    pub fn read_marks(&self, rows: Range<usize>, marks: &mut Vec<Mark>) -> Result<()> {
        let earlier = marks.len();
        marks.resize(earlier + rows.len(), Mark::zeroed());
        self.get(rows.start * size_of::<Mark>(), &mut marks[earlier..])
    }

    pub fn read(
        &self,
        rows: Range<usize>,
        Encoded { features, marks }: &mut Encoded,
    ) -> Result<()> {
        self.read_marks(rows.clone(), marks)?;
        self.get(self.dense_at(rows.start), features.grow(rows.len()))?;
        let mut spans = vec![Span::default(); if self.widths.1 > 0 { rows.len() } else { 0 }];
        self.get(self.span_at(rows.start), &mut spans)?;
        spans.chunk_by(|a, b| a[1] == b[0]).try_for_each(|spans| {
            let entries = features.grow_sparse(spans.iter().map(|[start, end]| end - start));
            self.get(self.entry_at(spans[0][0]), entries)
        })
    }
}
