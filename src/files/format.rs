//! What each kind of file gives the reader.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use crate::data::{BatchBuilder, FileLayout, Strings};

/// A file that has been understood.
pub struct Format {
    pub splitter: Box<dyn Splitter>,
    pub parser: Arc<dyn Parser>,
    /// Every decision that affects what the rows become. Its hash is stored with an upload.
    pub decisions: serde_json::Value,
    pub layout: Option<FileLayout>,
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

    /// Finds the faults that show only once every row has been added.
    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

pub fn absent_columns<'a>(names: impl IntoIterator<Item = &'a String>) -> anyhow::Error {
    anyhow!("it lacks {}, which the model was trained on", crate::error::list_quoted(names))
}
