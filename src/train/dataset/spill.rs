//! Encoded rows that a job has no memory for, in a file without a name.
//!
//! The file has a place for every row's annotation, span of entries and dense values, so threads
//! write in any order. Sparse entries follow, wherever there is space.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::Shard;
use super::shard::Annotation;
use crate::error::Result;
use crate::kernel::{Entry, Widths};

/// Where a row's entries are.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Span {
    start: usize,
    end: usize,
}

pub struct Spill {
    file: File,
    rows: usize,
    widths: Widths,
    entries: AtomicUsize,
}

impl Spill {
    pub fn create(folder: &Path, rows: usize, widths: Widths) -> Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(folder)?, rows, widths, entries: 0.into() })
    }

    fn annotation_at(&self, row: usize) -> usize {
        row * size_of::<Annotation>()
    }

    fn span_at(&self, row: usize) -> usize {
        self.annotation_at(self.rows) + row * size_of::<Span>()
    }

    fn dense_at(&self, row: usize) -> usize {
        self.span_at(self.rows) + row * self.widths.dense * size_of::<f32>()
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

    pub fn write(&self, first_row: usize, shard: &Shard) -> Result<()> {
        let (dense, offsets, entries) = shard.features.parts();
        let first_entry = self.entries.fetch_add(entries.len(), Relaxed);
        let span =
            |ends: &[usize]| Span { start: first_entry + ends[0], end: first_entry + ends[1] };
        let spans: Vec<_> = offsets.windows(2).map(span).collect();
        self.put(self.annotation_at(first_row), &shard.annotations)?;
        self.put(self.span_at(first_row), &spans)?;
        self.put(self.dense_at(first_row), dense)?;
        self.put(self.entry_at(first_entry), entries)
    }

    /// Lets the disk fetch many runs at once, and not one after another.
    pub fn read_ahead(&self, rows: &Range<usize>) {
        let annotations = self.annotation_at(rows.start)..self.annotation_at(rows.end);
        for bytes in [annotations, self.dense_at(rows.start)..self.dense_at(rows.end)] {
            #[cfg(target_os = "linux")]
            if let length @ Some(_) = std::num::NonZeroU64::new(bytes.len() as u64) {
                let advice = rustix::fs::Advice::WillNeed;
                rustix::fs::fadvise(&self.file, bytes.start as u64, length, advice).ok();
            }
        }
    }

    pub fn read_annotations(&self, rows: Range<usize>, out: &mut Vec<Annotation>) -> Result<()> {
        let earlier = out.len();
        out.resize(earlier + rows.len(), Annotation::zeroed());
        self.get(self.annotation_at(rows.start), &mut out[earlier..])
    }

    /// Appends some rows to a shard.
    pub fn read(&self, rows: Range<usize>, out: &mut Shard) -> Result<()> {
        self.read_annotations(rows.clone(), &mut out.annotations)?;
        self.get(self.dense_at(rows.start), out.features.grow(rows.len()))?;
        if self.widths.sparse == 0 {
            return Ok(());
        }
        let mut spans = vec![Span::zeroed(); rows.len()];
        self.get(self.span_at(rows.start), &mut spans)?;
        for spans in spans.chunk_by(|a, b| a.end == b.start) {
            let entries = out.features.grow_sparse(spans.iter().map(|span| span.end - span.start));
            self.get(self.entry_at(spans[0].start), entries)?;
        }
        Ok(())
    }
}
