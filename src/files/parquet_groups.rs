//! Goes through a Parquet file's row groups, and decodes the columns of each run of rows in parallel.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use arrow_schema::{DataType, Schema};
use bytes::Bytes;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::column::reader::ColumnReader;
use parquet::file::metadata::FileMetaData;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use rayon::prelude::*;

use super::columns::Use;
use super::header::Top;
use super::parquet_cells::{self, Cells, Decoder};
use super::parquet_lists;
use crate::data::{SCAN_ROWS, Values};
use crate::error::quote;

const SAMPLE_ROWS: usize = 2000;
const CHUNK_BYTES: usize = 4 << 20;

pub enum Decoded {
    Nothing,
    Cells(Cells),
    Vectors(Values),
}

pub struct RowGroups {
    file: SerializedFileReader<Reopened>,
    decoders: Vec<Decoder>,
    /// Where each of their columns is in the file.
    positions: Vec<usize>,
    next_group: usize,
    readers: Vec<ColumnReader>,
    rows_left: usize,
    rows_in_a_run: usize,
}

impl RowGroups {
    pub fn open(path: &Path) -> Result<Self> {
        let file = SerializedFileReader::new(Reopened {
            path: path.into(),
            bytes: path.metadata()?.len(),
        })?;
        let metadata = file.metadata().file_metadata();
        // Parquet keeps instants. Arrow's writers add the zone, in a schema of their own.
        let schema =
            parquet_to_arrow_schema(metadata.schema_descr(), metadata.key_value_metadata())
                .unwrap_or_else(|_| Schema::empty());
        let mut numbered = Vec::new();
        for (position, column) in metadata.schema_descr().columns().iter().enumerate() {
            let zone = zone(&schema, &column.path().string())?;
            numbered.push((position, Decoder { column: column.clone(), zone }));
        }
        // pandas writes its index last, where a label is looked for. In a CSV file it comes first.
        let index = pandas_index(metadata);
        numbered.sort_by_key(|(_, decoder)| !index.contains(&decoder.column.name().into()));
        let (positions, decoders) = numbered.into_iter().unzip();
        Ok(Self {
            file,
            decoders,
            positions,
            next_group: 0,
            readers: Vec::new(),
            rows_left: 0,
            rows_in_a_run: 0,
        })
    }

    /// How many rows each reader is to read next. 0 at the end.
    pub fn next_run(&mut self) -> Result<usize> {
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
            let row_bytes = stored_row_bytes.max(8 * self.decoders.len()).max(1);
            self.rows_in_a_run = (CHUNK_BYTES / row_bytes).clamp(1, SCAN_ROWS);
            self.next_group += 1;
        }
        let rows = self.rows_left.min(self.rows_in_a_run);
        self.rows_left -= rows;
        Ok(rows)
    }

    /// The next `rows` of each column.
    pub fn decode(&mut self, uses: &[Use], rows: usize) -> Vec<Result<Decoded>> {
        let decode = |(reader, decoder, used): (&mut ColumnReader, &Decoder, &Use)| {
            let column = &decoder.column;
            let as_numbers = matches!(used, Use::Number | Use::VectorPart);
            let decoded = match used {
                Use::Skip => Ok(Decoded::Nothing),
                Use::List => parquet_lists::read(reader, column, rows)
                    .map(|vectors| vectors.map_or(Decoded::Nothing, Decoded::Vectors)),
                _ => parquet_cells::read(reader, decoder, rows, as_numbers).map(Decoded::Cells),
            };
            decoded.with_context(|| format!("column {}", quote(&name(decoder))))
        };
        (&mut self.readers, &self.decoders, uses).into_par_iter().map(decode).collect()
    }

    /// A column that cannot be read seems empty, and is refused later if it is wanted.
    pub fn sample(&mut self) -> Result<Top> {
        let (header, width) = (Vec::from_iter(self.decoders.iter().map(name)), self.decoders.len());
        let is_list = |at: &usize| self.decoders[*at].column.max_rep_level() > 0;
        let lists: Vec<_> = (0..width).filter(is_list).collect();
        let uses: Vec<_> =
            (0..width).map(|at| if is_list(&at) { Use::Skip } else { Use::String }).collect();
        let mut sample = Vec::new();
        while sample.len() < SAMPLE_ROWS
            && let rows @ 1.. = self.next_run()?.min(SAMPLE_ROWS - sample.len())
        {
            let first = sample.len();
            sample.resize(first + rows, vec![String::new(); width]);
            for (at, decoded) in self.decode(&uses, rows).into_iter().enumerate() {
                if let Ok(Decoded::Cells(Cells::Strings(cells))) = decoded {
                    for (row, cell) in sample[first..].iter_mut().zip(cells.iter()) {
                        row[at] = cell.into();
                    }
                }
            }
        }
        Ok(Top { titles: 0, header: Some(header), width, rows: sample, lists })
    }
}

/// The library's own readers of a file share its position, and so cannot run in parallel.
struct Reopened {
    path: PathBuf,
    bytes: u64,
}

impl Length for Reopened {
    fn len(&self) -> u64 {
        self.bytes
    }
}

impl ChunkReader for Reopened {
    type T = <File as ChunkReader>::T;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        File::open(&self.path)?.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        File::open(&self.path)?.get_bytes(start, length)
    }
}

fn name(Decoder { column, .. }: &Decoder) -> String {
    match column.path().parts() {
        [list, ..] if column.max_rep_level() > 0 => list.clone(),
        parts => parts.join("."),
    }
}

fn zone(schema: &Schema, column: &str) -> Result<TimeZone> {
    let Ok(DataType::Timestamp(_, Some(zone))) =
        schema.field_with_name(column).map(|field| field.data_type())
    else {
        return Ok(TimeZone::UTC);
    };
    DateTimeParser::new()
        .parse_time_zone(&**zone)
        .with_context(|| format!("column {}", quote(column)))
}

fn pandas_index(metadata: &FileMetaData) -> Vec<serde_json::Value> {
    let mut entries = metadata.key_value_metadata().into_iter().flatten();
    let text = entries.find(|entry| entry.key == "pandas").and_then(|entry| entry.value.as_deref());
    let pandas: serde_json::Value =
        serde_json::from_str(text.unwrap_or_default()).unwrap_or_default();
    pandas["index_columns"].as_array().cloned().unwrap_or_default()
}
