//! A run of a file's rows, split but not yet parsed.

use std::ops::Range;

use anyhow::{Result, anyhow};

use super::format::{Parser, Splitter};
use crate::data::{Batch, BatchBuilder, Limits, SCAN_ROWS, Strings};
use crate::error::{Error, Invalid};

/// How much of the file goes into one message, at most.
const CHUNK_BYTES: usize = 4 << 20;

pub struct Records {
    /// How many rows came before.
    earlier: usize,
    cells: Strings,
    /// Each row's line, and its cells.
    rows: Vec<(u64, Range<usize>)>,
    /// How the file ended, if it did after these.
    end: Option<Result<()>>,
}

impl Records {
    /// Notes in `jumps` each row from which on lines are further ahead of rows.
    pub fn split(
        splitter: &mut dyn Splitter,
        earlier: usize,
        jumps: &mut Vec<(usize, u64)>,
    ) -> Self {
        let (mut cells, mut rows) = (Strings::default(), Vec::new());
        let end = loop {
            if rows.len() == SCAN_ROWS || cells.bytes() >= CHUNK_BYTES {
                break None;
            }
            let (first, row) = (cells.len(), earlier + rows.len());
            match splitter.split_row(&mut cells) {
                Ok(true) => rows.push((splitter.line(), first..cells.len())),
                end => break Some(end.map(drop).map_err(|error| at_line(error, splitter.line()))),
            }
            let lead = splitter.line() - row as u64;
            if jumps.last().is_none_or(|&(_, last)| last != lead) {
                jumps.push((row, lead));
            }
        };
        Self { earlier, cells, rows, end }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_last(&self) -> bool {
        self.end.is_some()
    }

    /// There are several messages only if filling in gaps makes the rows far larger.
    pub fn parse(self, parser: &dyn Parser) -> Result<Vec<Batch>> {
        let (mut chunks, mut earlier, mut rows) = (Vec::new(), self.earlier, self.rows.into_iter());
        while rows.len() > 0 {
            let mut batch = BatchBuilder::new(Limits::of_client());
            while batch.filled_bytes() < 4 * CHUNK_BYTES
                && let Some((line, cells)) = rows.next()
            {
                let added = parser.add_row(&self.cells, cells, &mut batch);
                added.and_then(|()| Ok(batch.end_row()?)).map_err(|error| at_line(error, line))?;
            }
            let batch = batch.finish().map_err(|error| error.after_rows(earlier))?;
            earlier += batch.rows();
            chunks.push(batch);
        }
        self.end.unwrap_or(Ok(())).map(|()| chunks)
    }
}

/// Says where in the file a fault is, in place of where in its batch.
fn at_line(error: anyhow::Error, line: u64) -> anyhow::Error {
    match error.downcast() {
        Ok(Error::Invalid(invalid)) => anyhow!("line {line}, {}", Invalid { row: None, ..invalid }),
        Ok(error) => anyhow!("line {line}: {error}"),
        // A failure to read comes from a buffer ahead of the line.
        Err(error) if error.is::<std::io::Error>() => error,
        Err(error) => error.context(format!("line {line}")),
    }
}
