//! What each kind of file gives the reader.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use crate::data::{Batch, BatchBuilder, FileLayout, Strings};

/// A file that has been understood.
pub struct Format {
    pub source: Source,
    /// Every decision that affects what the rows become. Its hash is stored with an upload.
    pub decisions: serde_json::Value,
    pub layout: Option<FileLayout>,
}

pub enum Source {
    Text { splitter: Box<dyn Splitter>, parser: Arc<dyn Parser> },
    Table(Box<dyn Table>),
}

impl Format {
    pub fn of_text(
        splitter: Box<dyn Splitter>,
        parser: Arc<dyn Parser>,
        decisions: serde_json::Value,
        layout: Option<FileLayout>,
    ) -> Self {
        Self { source: Source::Text { splitter, parser }, decisions, layout }
    }
}

/// A file that holds its values by the column.
pub trait Table: Send {
    /// Notes in `jumps` each row from which on the file's rows are further ahead of those given.
    fn next_batch(&mut self, jumps: &mut Vec<(usize, u64)>) -> Result<Option<Batch>>;
}

/// Finds where rows begin and end, which only one thread can do.
pub trait Splitter: Send {
    /// Appends the next row's cells, or its line as one cell. Says whether there was a row.
    fn split_row(&mut self, cells: &mut Strings) -> Result<bool>;

    /// The line on which the last row began.
    fn line(&self) -> u64;
}

/// Reads the values in rows, on many threads at once.
pub trait Parser: Send + Sync {
    fn add_row(&self, cells: &Strings, row: Range<usize>, batch: &mut BatchBuilder) -> Result<()>;

    /// Of one row's cells.
    fn is_unlabelled(&self, cells: &Strings) -> bool;

    /// Reads all the rows, to find the columns that were wrongly taken for numbers.
    fn late_strings(&self, _rows: &mut dyn Splitter) -> Vec<String> {
        Vec::new()
    }

    /// Finds the faults that show only once every row has been added.
    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

pub fn absent_columns<'a>(names: impl IntoIterator<Item = &'a String>) -> anyhow::Error {
    anyhow!("it lacks {}, which the model was trained on", crate::error::list_quoted(names))
}
