//! Decodes a Parquet column of lists of numbers, such as embeddings, as vectors.

use anyhow::{Result, bail, ensure};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::schema::types::ColumnDescriptor;

use crate::data::{Numbers, Values};

/// `None` if no row has a list with anything in it.
pub fn read(
    reader: &mut ColumnReader,
    column: &ColumnDescriptor,
    rows: usize,
) -> Result<Option<Values>> {
    match reader {
        _ if column.max_rep_level() > 1 || column.type_scale() > 0 => {}
        ColumnReader::FloatColumnReader(reader) => {
            return vectors(reader, column, rows, f32::NAN, |number| number);
        }
        ColumnReader::DoubleColumnReader(reader) => {
            return vectors(reader, column, rows, f64::NAN, |number| number);
        }
        ColumnReader::Int32ColumnReader(reader) => {
            return vectors(reader, column, rows, f64::NAN, f64::from);
        }
        ColumnReader::Int64ColumnReader(reader) => {
            return vectors(reader, column, rows, f64::NAN, |whole| whole as f64);
        }
        _ => {}
    }
    bail!("it holds lists that are not of numbers; give each value a column, or --ignore it")
}

fn vectors<Type: DataType, Number: Copy>(
    reader: &mut ColumnReaderImpl<Type>,
    column: &ColumnDescriptor,
    rows: usize,
    missing: Number,
    convert: impl Fn(Type::T) -> Number,
) -> Result<Option<Values>>
where
    Numbers: From<Vec<Number>>,
{
    let (mut values, mut definitions, mut repetitions) = (Vec::new(), Vec::new(), Vec::new());
    let (read, ..) =
        reader.read_records(rows, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
    ensure!(read == rows, "it has fewer values than the file has rows");
    if values.is_empty() {
        return Ok(None);
    }
    let lengths = || repetitions.chunk_by(|_, &next| next > 0).map(<[i16]>::len);
    let width = lengths().max().unwrap_or(1);
    let (mut values, mut definitions) = (values.into_iter(), definitions.into_iter());
    let mut numbers = Vec::new();
    for length in lengths() {
        let (start, values_before) = (numbers.len(), values.len());
        for level in definitions.by_ref().take(length) {
            let value = if level == column.max_def_level() { values.next() } else { None };
            numbers.push(value.map_or(missing, &convert));
        }
        let is_missing = values.len() == values_before;
        ensure!(length == width || is_missing, "it has lists of {length} and of {width} numbers");
        numbers.resize(start + width, missing);
    }
    Ok(Some(Values::Vectors { width, numbers: numbers.into() }))
}
