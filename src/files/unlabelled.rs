//! Leaves out the rows that have no label, for `--skip-unlabelled`.

use std::sync::Arc;

use anyhow::Result;

use super::format::{Parser, Splitter};
use crate::data::Strings;
use crate::terminal::console::note;
use crate::terminal::layout::count;

pub struct OnlyLabelled {
    pub rows: Box<dyn Splitter>,
    pub parser: Arc<dyn Parser>,
    pub skipped: usize,
}

impl Splitter for OnlyLabelled {
    fn split_row(&mut self, cells: &mut Strings) -> Result<bool> {
        loop {
            let mut row = Strings::default();
            if !self.rows.split_row(&mut row)? {
                note_skipped(self.skipped);
                return Ok(false);
            }
            if !self.parser.is_unlabelled(&row) {
                row.iter().for_each(|cell| cells.push(cell));
                return Ok(true);
            }
            self.skipped += 1;
        }
    }

    fn line(&self) -> u64 {
        self.rows.line()
    }
}

pub fn note_skipped(rows: usize) {
    if rows > 0 {
        note(format_args!("skipped {} without a label", count(rows, "row")));
    }
}
