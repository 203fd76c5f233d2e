//! Parquet, a run of rows at a time. Its columns are read as a table's with the same values would be.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use super::cells::read_number;
use super::columns::{Columns, Use};
use super::format::{Format, Source, Table};
use super::numerals::Numerals;
use super::parquet_cells::Cells;
use super::parquet_groups::{Decoded, RowGroups};
use super::truth::{set_truth, set_weight};
use super::unlabelled::note_skipped;
use super::{Expected, FileOptions};
use crate::data::{Batch, BatchBuilder, Column, Limits, Numbers, Strings, Values};
use crate::error::{Error, quote};
use crate::terminal::console::note;

pub fn is_likely(path: &Path) -> bool {
    let mut start = [0; 5];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"PAR1\x15"
}

pub fn open(path: &Path, options: &FileOptions, expected: &Expected) -> Result<Format> {
    // The library panics on some damaged files.
    catch_unwind(AssertUnwindSafe(|| understand(path, options, expected)))
        .map_err(|_| anyhow!("it is damaged"))?
}

fn understand(path: &Path, options: &FileOptions, expected: &Expected) -> Result<Format> {
    let (numerals, top) = (Numerals::plain(options), RowGroups::open(path)?.sample()?);
    let columns = Columns::of(&top, &numerals, options, expected)?;
    for &at in &top.lists {
        let name = quote(&columns.names[at]);
        ensure!(
            matches!(columns.uses[at], Use::Skip | Use::List),
            "its column {name} holds lists, which can be neither labels nor weights"
        );
    }
    if !expected.is_quiet {
        note(format_args!("read as: Parquet{}", columns.describe_truth()));
        columns.note_uses(expected);
    }
    let decisions = serde_json::json!({"format": "parquet", "numerals": numerals.decisions(), "columns": columns.decisions()});
    let layout = columns.layout();
    let skips_unlabelled = options.skip_unlabelled && expected.needs_truth();
    let rows = ParquetRows {
        groups: RowGroups::open(path)?,
        columns,
        numerals,
        skips_unlabelled,
        rows_read: 0,
        rows_kept: 0,
    };
    Ok(Format { source: Source::Table(Box::new(rows)), decisions, layout })
}

struct ParquetRows {
    groups: RowGroups,
    columns: Columns,
    numerals: Numerals,
    skips_unlabelled: bool,
    rows_read: usize,
    rows_kept: usize,
}

impl Table for ParquetRows {
    fn next_batch(&mut self, jumps: &mut Vec<(usize, u64)>) -> Result<Option<Batch>> {
        let rows = self.groups.next_run()?;
        if rows == 0 {
            note_skipped(self.rows_read - self.rows_kept);
            return Ok(None);
        }
        let earlier = self.rows_read;
        let at_row = |error: Error| anyhow!("{}", error.after_rows(earlier));
        let (mut features, mut vector, mut truth) = (Vec::new(), Vec::new(), Vec::new());
        for (at, decoded) in self.groups.decode(&self.columns.uses, rows).into_iter().enumerate() {
            let (name, used) = (self.columns.names[at].clone(), self.columns.uses[at]);
            let cells = match decoded? {
                Decoded::Cells(cells) => cells,
                Decoded::Vectors(values) => {
                    features.push(Column { name, values });
                    continue;
                }
                Decoded::Nothing => continue,
            };
            match (used, cells) {
                (Use::String, Cells::Strings(cells)) => {
                    let present = cells
                        .iter()
                        .map(|cell| if self.numerals.is_missing(cell) { "" } else { cell });
                    features.push(Column { name, values: Values::Strings(present.collect()) });
                }
                (Use::Truth(_) | Use::Weight, Cells::Strings(cells)) => {
                    truth.push((name, used, cells))
                }
                (Use::VectorPart, cells) => {
                    vector.push(self.numbers(&name, cells).map_err(at_row)?)
                }
                (_, cells) => {
                    let values = Values::Numbers(self.numbers(&name, cells).map_err(at_row)?);
                    features.push(Column { name, values });
                }
            }
        }
        if let Some(name) = self.columns.vector.clone() {
            let by_row =
                (0..rows).flat_map(|row| vector.iter().map(move |numbers| numbers.get(row)));
            let numbers = Vec::from_iter(by_row).into();
            features
                .push(Column { name, values: Values::Vectors { width: vector.len(), numbers } });
        }
        let mut batch =
            Batch::new(rows, features, None, None, &Limits::of_client()).map_err(at_row)?;
        let (truth, kept) = self.truth(&truth, rows)?;
        for run in &kept {
            jumps.push((self.rows_kept, (earlier + run.start + 1 - self.rows_kept) as u64));
            self.rows_kept += run.len();
        }
        self.rows_read += rows;
        if truth.rows() < rows {
            batch = batch.take(&kept);
        }
        Ok(Some(batch.with_truth_of(truth)))
    }
}

impl ParquetRows {
    fn numbers(&self, name: &str, cells: Cells) -> Result<Numbers, Error> {
        let cells = match cells {
            Cells::Numbers(numbers) => return Ok(numbers),
            Cells::Strings(cells) => cells,
        };
        let read =
            |(row, cell)| read_number(&self.numerals, name, cell).map_err(|fault| fault.at(row));
        Ok(cells.iter().enumerate().map(read).collect::<Result<Vec<_>, _>>()?.into())
    }

    /// A batch of only the labels and the weights, and the runs of rows that it has.
    fn truth(
        &self,
        columns: &[(String, Use, Strings)],
        rows: usize,
    ) -> Result<(Batch, Vec<Range<usize>>)> {
        let (mut batch, mut kept) =
            (BatchBuilder::new(Limits::of_client()), Vec::<Range<usize>>::new());
        for row in 0..rows {
            let lacks_label = |(_, used, cells): &(String, Use, Strings)| {
                *used != Use::Weight && self.numerals.is_missing(cells.get(row))
            };
            if self.skips_unlabelled && columns.iter().any(lacks_label) {
                continue;
            }
            for (name, used, cells) in columns {
                let set = match *used {
                    Use::Truth(task) => {
                        set_truth(&mut batch, task, name, cells.get(row), &self.numerals)
                    }
                    _ => set_weight(&mut batch, name, cells.get(row), &self.numerals),
                };
                set.map_err(|error| anyhow!("row {}, {error}", self.rows_read + row + 1))?;
            }
            batch.end_row()?;
            match kept.last_mut() {
                Some(run) if run.end == row => run.end += 1,
                _ => kept.push(row..row + 1),
            }
        }
        Ok((batch.finish().map_err(|error| error.after_rows(self.rows_kept))?, kept))
    }
}
