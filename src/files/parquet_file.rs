//! Parquet, a run of rows at a time. Its columns are read as a table's with the same values would be.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use parquet::basic::LogicalType;
use parquet::column::reader::ColumnReader;
use parquet::file::metadata::FileMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescPtr;

use super::cells::read_number;
use super::columns::{Columns, Use};
use super::format::{Format, Source, Table};
use super::header::Top;
use super::numerals::Numerals;
use super::parquet_cells::{self, Cells};
use super::truth::{set_truth, set_weight};
use super::unlabelled::note_skipped;
use super::{Expected, FileOptions};
use crate::data::{Batch, BatchBuilder, Column, Limits, Numbers, SCAN_ROWS, Strings, Values};
use crate::error::{Error, list_quoted, quote};
use crate::terminal::console::note;

const SAMPLE_ROWS: usize = 2000;
const CHUNK_BYTES: usize = 4 << 20;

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
    let mut groups = RowGroups::open(path)?;
    let (numerals, top) = (Numerals::plain(options), groups.sample()?);
    let columns = Columns::of(&top, &numerals, options, expected)?;
    for (column, &used) in groups.columns.iter().zip(&columns.uses) {
        let name = quote(&column.path().parts()[0]);
        ensure!(
            column.max_rep_level() == 0 || used == Use::Skip,
            "its column {name} holds lists; give each value a column, or --ignore it"
        );
    }
    if !expected.is_quiet {
        note_reading(&groups, &columns, expected);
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

fn pandas_index(metadata: &FileMetaData) -> Vec<serde_json::Value> {
    let mut entries = metadata.key_value_metadata().into_iter().flatten();
    let text = entries.find(|entry| entry.key == "pandas").and_then(|entry| entry.value.as_deref());
    let pandas: serde_json::Value =
        serde_json::from_str(text.unwrap_or_default()).unwrap_or_default();
    pandas["index_columns"].as_array().cloned().unwrap_or_default()
}

fn note_reading(groups: &RowGroups, columns: &Columns, expected: &Expected) {
    note(format_args!("read as: Parquet{}", columns.describe_truth()));
    columns.note_uses(expected);
    let has_zone = |column: &&ColumnDescPtr| matches!(column.logical_type_ref(), Some(LogicalType::Timestamp(of)) if of.is_adjusted_to_u_t_c);
    let zoned = list_quoted(groups.columns.iter().filter(has_zone).map(|column| column.name()));
    if !zoned.is_empty() {
        note(format_args!(
            "read in UTC: {zoned}; the model's other files must have their times in UTC too"
        ));
    }
}

struct RowGroups {
    file: SerializedFileReader<File>,
    columns: Vec<ColumnDescPtr>,
    /// Where each of them is in the file.
    positions: Vec<usize>,
    next_group: usize,
    readers: Vec<ColumnReader>,
    rows_left: usize,
    rows_in_a_run: usize,
}

impl RowGroups {
    fn open(path: &Path) -> Result<Self> {
        let file = SerializedFileReader::new(File::open(path)?)?;
        let metadata = file.metadata().file_metadata();
        let mut numbered: Vec<_> =
            metadata.schema_descr().columns().iter().cloned().enumerate().collect();
        // pandas writes its index last, where a label is looked for. In a CSV file it comes first.
        let index = pandas_index(metadata);
        numbered.sort_by_key(|(_, column)| !index.contains(&column.name().into()));
        let (positions, columns) = numbered.into_iter().unzip();
        Ok(Self {
            file,
            columns,
            positions,
            next_group: 0,
            readers: Vec::new(),
            rows_left: 0,
            rows_in_a_run: 0,
        })
    }

    /// How many rows each reader is to read next. 0 at the end.
    fn next_run(&mut self) -> Result<usize> {
        while self.rows_left == 0 && self.next_group < self.file.num_row_groups() {
            let group = self.file.get_row_group(self.next_group)?;
            self.readers = self
                .positions
                .iter()
                .map(|&at| group.get_column_reader(at))
                .collect::<Result<_, _>>()?;
            self.rows_left = usize::try_from(group.metadata().num_rows())?;
            let stored_row_bytes =
                group.metadata().total_byte_size().max(0) as usize / self.rows_left.max(1);
            let row_bytes = stored_row_bytes.max(8 * self.columns.len()).max(1);
            self.rows_in_a_run = (CHUNK_BYTES / row_bytes).clamp(1, SCAN_ROWS);
            self.next_group += 1;
        }
        let rows = self.rows_left.min(self.rows_in_a_run);
        self.rows_left -= rows;
        Ok(rows)
    }

    fn read(&mut self, at: usize, rows: usize, as_numbers: bool) -> Result<Cells> {
        let column = &self.columns[at];
        parquet_cells::read(&mut self.readers[at], column, rows, as_numbers)
            .with_context(|| format!("column {}", quote(&column.path().string())))
    }

    /// A column that cannot be read seems empty, and is refused later if it is wanted.
    fn sample(&mut self) -> Result<Top> {
        let name = |column: &ColumnDescPtr| match column.path().parts() {
            [list, ..] if column.max_rep_level() > 0 => list.clone(),
            parts => parts.join("."),
        };
        let (header, width) = (Vec::from_iter(self.columns.iter().map(name)), self.columns.len());
        let mut sample = Vec::new();
        while sample.len() < SAMPLE_ROWS
            && let rows @ 1.. = self.next_run()?.min(SAMPLE_ROWS - sample.len())
        {
            let first = sample.len();
            sample.resize(first + rows, vec![String::new(); width]);
            for at in 0..width {
                if let Ok(Cells::Strings(cells)) = self.read(at, rows, false) {
                    sample[first..]
                        .iter_mut()
                        .zip(cells.iter())
                        .for_each(|(row, cell)| row[at] = cell.into());
                }
            }
        }
        Ok(Top { titles: 0, header: Some(header), width, rows: sample })
    }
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
        for at in 0..self.columns.uses.len() {
            let (name, used) = (self.columns.names[at].clone(), self.columns.uses[at]);
            if used == Use::Skip {
                continue;
            }
            let cells =
                self.groups.read(at, rows, matches!(used, Use::Number | Use::VectorPart))?;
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
