//! Some of the samples: picked out as they are read, or copied into memory.

use std::ops::Range;

use super::{Batch, Samples};
use crate::error::Result;

pub struct Subset<'a> {
    pub all: &'a dyn Samples,
    /// Ascending.
    pub rows: Vec<usize>,
}

impl Samples for Subset<'_> {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    /// Errors keep the rows' numbers among all the samples.
    fn scan(&self, rows: Range<usize>, visit: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        let mut wanted = &self.rows[rows];
        let (Some(&first), Some(&last)) = (wanted.first(), wanted.last()) else { return Ok(()) };
        let mut start = first;
        self.all.scan(first..last + 1, &mut |batch| {
            let (offset, end) = (start, start + batch.rows());
            let here;
            (here, wanted) = wanted.split_at(wanted.partition_point(|&row| row < end));
            start = end;
            let runs = here
                .chunk_by(|a, b| a + 1 == *b)
                .map(|run| run[0] - offset..run[0] - offset + run.len());
            if here.is_empty() {
                return Ok(());
            }
            visit(&batch.take(&runs.collect::<Vec<_>>()))
                .map_err(|error| error.map_row(|row| here[row] - offset))
        })
    }
}

/// The samples that are not in a subset.
pub struct Complement<'a>(pub &'a Subset<'a>);

impl Samples for Complement<'_> {
    fn rows(&self) -> usize {
        self.0.all.rows() - self.0.rows.len()
    }

    fn scan(&self, rows: Range<usize>, visit: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        let Subset { all, rows: absent } = self.0;
        // The row that has `rows.start` others before it.
        let (mut first, mut skipped) = (rows.start, 0);
        while let more @ 1.. = absent[skipped..].partition_point(|&row| row <= first) {
            (first, skipped) = (first + more, skipped + more);
        }
        let mut absent = absent[skipped..].iter().peekable();
        let mut wanted = (first..).filter(|row| absent.next_if_eq(&row).is_none());
        for scan in super::ranges(rows.len(), super::SCAN_ROWS) {
            let rows = wanted.by_ref().take(scan.len()).collect();
            Subset { all: *all, rows }.scan(0..scan.len(), visit)?;
        }
        Ok(())
    }
}

/// Samples in memory, for reading many times over.
pub struct Loaded {
    /// Each batch, and its rows among those loaded.
    batches: Vec<(Batch, Range<usize>)>,
    /// Each row's number among all the samples, for errors.
    origins: Vec<usize>,
}

impl Loaded {
    pub fn of(subset: Subset) -> Result<Self> {
        let (mut batches, mut start) = (Vec::new(), 0);
        for scan in super::ranges(subset.rows(), super::SCAN_ROWS) {
            subset.scan(scan, &mut |batch| {
                batches.push((batch.clone(), start..start + batch.rows()));
                start += batch.rows();
                Ok(())
            })?;
        }
        Ok(Self { batches, origins: subset.rows })
    }
}

impl Samples for Loaded {
    fn rows(&self) -> usize {
        self.origins.len()
    }

    fn scan(&self, rows: Range<usize>, visit: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        let first = self.batches.partition_point(|(_, held)| held.end <= rows.start);
        for (batch, held) in
            self.batches[first..].iter().take_while(|(_, held)| held.start < rows.end)
        {
            let wanted = rows.start.max(held.start)..rows.end.min(held.end);
            let part = (wanted != *held)
                .then(|| batch.slice(wanted.start - held.start..wanted.end - held.start));
            visit(part.as_ref().unwrap_or(batch))
                .map_err(|error| error.map_row(|row| self.origins[wanted.start + row]))?;
        }
        Ok(())
    }
}
