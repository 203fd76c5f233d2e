//! Tells of the values in a file that the model was not prepared for.

use std::collections::BTreeMap;

use crate::error::quote;
use crate::files::LineNumbers;
use crate::proto as pb;
use crate::terminal::console::note;
use crate::terminal::layout::count;

const MOST_COLUMNS: usize = 10;

/// Summed over a file's replies.
#[derive(Default)]
pub struct Unfamiliar {
    unseen: BTreeMap<String, pb::UnfamiliarValues>,
    out_of_range: BTreeMap<String, pb::UnfamiliarValues>,
}

impl Unfamiliar {
    pub fn add(
        &mut self,
        unseen: &[pb::UnfamiliarValues],
        out_of_range: &[pb::UnfamiliarValues],
        earlier_rows: usize,
    ) {
        for (totals, more) in [(&mut self.unseen, unseen), (&mut self.out_of_range, out_of_range)] {
            for values in more {
                let first_row = values.first_row + earlier_rows as u64;
                let first = || pb::UnfamiliarValues { rows: 0, first_row, ..values.clone() };
                totals.entry(values.column.clone()).or_insert_with(first).rows += values.rows;
            }
        }
    }

    pub fn note(&self, lines: &LineNumbers) {
        for (what, columns) in [("unseen", &self.unseen), ("out of range", &self.out_of_range)] {
            for pb::UnfamiliarValues { column, rows, example, first_row } in
                columns.values().take(MOST_COLUMNS)
            {
                let place = lines.place(first_row.saturating_sub(1) as usize);
                let (column, rows, example) = (quote(column), count(*rows, "row"), quote(example));
                note(format_args!("{what}: {column} in {rows}, such as {example} on {place}"));
            }
            if columns.len() > MOST_COLUMNS {
                note(format_args!(
                    "{what}: {} more",
                    count(columns.len() - MOST_COLUMNS, "column")
                ));
            }
        }
    }
}
