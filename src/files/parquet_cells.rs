//! Decodes a run of one Parquet column's values, as numbers or as the text that a CSV would have.

use std::fmt::Display;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use crate::data::{Numbers, Strings};

pub enum Cells {
    Numbers(Numbers),
    Strings(Strings),
}

/// How one column is read.
pub struct Decoder {
    pub column: ColumnDescPtr,
    /// The zone whose clocks its timestamps are read on.
    pub zone: TimeZone,
}

/// What a column's whole numbers or bytes stand for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Itself,
    Unsigned,
    Decimal { scale: i32 },
    Date,
    Timestamp { nanoseconds_each: i128 },
    Time { nanoseconds_each: i128 },
    Uuid,
}

impl Meaning {
    fn of(column: &ColumnDescriptor) -> Self {
        let nanoseconds = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1000,
            TimeUnit::NANOS => 1,
        };
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(of)), _) => {
                Self::Timestamp { nanoseconds_each: nanoseconds(&of.unit) }
            }
            (Some(LogicalType::Time(of)), _) => {
                Self::Time { nanoseconds_each: nanoseconds(&of.unit) }
            }
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (_, ConvertedType::TIMESTAMP_MILLIS) => Self::Timestamp { nanoseconds_each: 1_000_000 },
            (_, ConvertedType::TIMESTAMP_MICROS) => Self::Timestamp { nanoseconds_each: 1000 },
            (_, ConvertedType::DATE) => Self::Date,
            (_, ConvertedType::DECIMAL) => Self::Decimal { scale: column.type_scale() },
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Self::Unsigned,
            _ => Self::Itself,
        }
    }

    fn text(self, whole: i128, zone: &TimeZone) -> Result<String> {
        // One beyond jiff's years, such as 9999-12-31, stands for none.
        let civil = |nanoseconds_each: i128, show: fn(DateTime) -> String| {
            let at = Timestamp::from_nanosecond(whole.saturating_mul(nanoseconds_each));
            at.map(|at| show(zone.to_datetime(at))).unwrap_or_default()
        };
        Ok(match self {
            Self::Itself | Self::Unsigned => whole.to_string(),
            Self::Decimal { scale } => {
                format!("{whole}e{}", -i64::from(scale)).parse::<f64>()?.to_string()
            }
            Self::Date => civil(86_400_000_000_000, |at| at.date().to_string()),
            Self::Timestamp { nanoseconds_each } => civil(nanoseconds_each, |at| at.to_string()),
            Self::Time { nanoseconds_each } => civil(nanoseconds_each, |at| at.time().to_string()),
            Self::Uuid => uuid::Uuid::from_u128(whole as u128).to_string(),
        })
    }
}

/// Numbers stay numbers only if `as_numbers`.
pub fn read(
    reader: &mut ColumnReader,
    Decoder { column, zone }: &Decoder,
    rows: usize,
    as_numbers: bool,
) -> Result<Cells> {
    let (meaning, present) = (Meaning::of(column), column.max_def_level());
    let is_plain = as_numbers && meaning == Meaning::Itself;
    let is_unsigned = meaning == Meaning::Unsigned;
    let shown = |value: &dyn Display| Ok(value.to_string());
    match reader {
        ColumnReader::FloatColumnReader(reader) => {
            let run = Run::read(reader, rows, present)?;
            if as_numbers {
                Ok(run.numbers(f32::NAN, |number| number))
            } else {
                run.strings(|number| shown(number))
            }
        }
        ColumnReader::DoubleColumnReader(reader) => {
            let run = Run::read(reader, rows, present)?;
            if as_numbers {
                Ok(run.numbers(f64::NAN, |number| number))
            } else {
                run.strings(|number| shown(number))
            }
        }
        ColumnReader::Int32ColumnReader(reader) if is_plain => {
            Ok(Run::read(reader, rows, present)?.numbers(f64::NAN, f64::from))
        }
        ColumnReader::Int64ColumnReader(reader) if is_plain => {
            Ok(Run::read(reader, rows, present)?.numbers(f64::NAN, |whole| whole as f64))
        }
        ColumnReader::Int32ColumnReader(reader) => {
            Run::read(reader, rows, present)?.strings(|&whole| {
                meaning.text(if is_unsigned { (whole as u32).into() } else { whole.into() }, zone)
            })
        }
        ColumnReader::Int64ColumnReader(reader) => {
            Run::read(reader, rows, present)?.strings(|&whole| {
                meaning.text(if is_unsigned { (whole as u64).into() } else { whole.into() }, zone)
            })
        }
        ColumnReader::Int96ColumnReader(reader) => {
            Run::read(reader, rows, present)?.strings(|time| {
                Meaning::Timestamp { nanoseconds_each: 1000 }.text(time.to_micros().into(), zone)
            })
        }
        ColumnReader::BoolColumnReader(reader) => {
            Run::read(reader, rows, present)?.strings(|flag| shown(flag))
        }
        ColumnReader::ByteArrayColumnReader(reader) => {
            Run::read(reader, rows, present)?.strings(|bytes| text_of_bytes(bytes.data(), meaning))
        }
        ColumnReader::FixedLenByteArrayColumnReader(_) if meaning == Meaning::Itself => {
            bail!(
                "it holds half floats, intervals or bytes; save it as numbers or strings, or --ignore it"
            )
        }
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            Run::read(reader, rows, present)?.strings(|bytes| text_of_bytes(bytes.data(), meaning))
        }
    }
}

fn text_of_bytes(bytes: &[u8], meaning: Meaning) -> Result<String> {
    if meaning == Meaning::Itself {
        return Ok(str::from_utf8(bytes)
            .ok()
            .context("it holds bytes that are not text; --ignore it")?
            .into());
    }
    if bytes.len() > size_of::<i128>() {
        bail!("it holds decimals of over 38 digits; save it as doubles");
    }
    // Big-endian, in two's complement.
    let sign = -i128::from(bytes.first().is_some_and(|&first| first >= 128));
    meaning
        .text(bytes.iter().fold(sign, |whole, &byte| whole << 8 | i128::from(byte)), &TimeZone::UTC)
}

/// Some rows of a column: the values that are present, and each row's definition level.
struct Run<T> {
    values: Vec<T>,
    levels: Vec<i16>,
    rows: usize,
    present: i16,
}

impl<T> Run<T> {
    fn read<Type: DataType<T = T>>(
        reader: &mut ColumnReaderImpl<Type>,
        rows: usize,
        present: i16,
    ) -> Result<Self> {
        let (mut values, mut levels) = (Vec::with_capacity(rows), Vec::new());
        let (read, ..) = reader.read_records(rows, Some(&mut levels), None, &mut values)?;
        if read != rows {
            bail!("it has fewer values than the file has rows");
        }
        Ok(Self { values, levels, rows, present })
    }

    fn each_row(self) -> impl Iterator<Item = Option<T>> {
        let Self { values, levels, rows, present } = self;
        let mut values = values.into_iter();
        (0..rows).map(move |row| {
            if levels.get(row).is_none_or(|&level| level == present) { values.next() } else { None }
        })
    }

    fn numbers<Number: Copy>(self, missing: Number, convert: impl Fn(T) -> Number) -> Cells
    where
        Numbers: From<Vec<Number>>,
    {
        let numbers: Vec<_> = if self.values.len() == self.rows {
            self.values.into_iter().map(convert).collect()
        } else {
            self.each_row().map(|value| value.map_or(missing, &convert)).collect()
        };
        Cells::Numbers(numbers.into())
    }

    fn strings(self, text: impl Fn(&T) -> Result<String>) -> Result<Cells> {
        let mut strings = Strings::default();
        for value in self.each_row() {
            strings.push(value.as_ref().map(&text).transpose()?.unwrap_or_default().trim());
        }
        Ok(Cells::Strings(strings))
    }
}
