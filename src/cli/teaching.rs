//! Opens a file that teaches a model, and reads it again if its head has misled.

use std::path::Path;

use anyhow::Result;
use tonic::Status;

use crate::error::list_quoted;
use crate::files::{self, Expected, FileOptions, Reader, TrainingColumns};
use crate::proto as pb;
use crate::terminal::console::note;

pub struct Lesson<'a> {
    pub path: &'a Path,
    pub reading: &'a FileOptions,
    pub columns: TrainingColumns,
    pub model: Option<&'a pb::Model>,
}

impl Lesson<'_> {
    pub fn open(&self) -> Result<Reader> {
        let mut expected = Expected::to_teach(&self.columns, self.model)?;
        expected.is_quiet = !self.columns.late_strings.is_empty();
        files::open(self.path, self.reading, expected)
    }

    /// Gives back an error, unless another attempt may do better.
    pub fn recover_from(&mut self, error: anyhow::Error) -> Result<()> {
        if error.is::<Status>() || !self.columns.late_strings.is_empty() {
            return Err(error);
        }
        let expected = Expected::to_teach(&self.columns, self.model)?;
        self.columns.late_strings = files::late_strings(self.path, self.reading, expected);
        if self.columns.late_strings.is_empty() {
            return Err(error);
        }
        note(format_args!(
            "strings after all, by the whole file: {}",
            list_quoted(&self.columns.late_strings)
        ));
        Ok(())
    }
}
