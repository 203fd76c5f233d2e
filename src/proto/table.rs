//! Bulk columns, between the wire and a batch.

use bytemuck::Pod;
use bytes::Bytes;
use hashbrown::HashMap;

use crate::data::{
    Batch, Column, Indices, Limits, Numbers, SparseRows, Strings, Truth, Values, limits, plain,
};
use crate::error::{Error, Invalid, Result, refuse};
use crate::proto as pb;
use crate::proto::column::Values as SentValues;
use crate::proto::numbers::Encoding;
use crate::proto::sparse_vectors::Indices as SentIndices;

impl pb::Columns {
    pub(super) fn into_batch(self, with_truth: bool, limits: &Limits) -> Result<Batch> {
        let Self { row_count, columns, labels, targets, weights } = self;
        if columns.is_empty() && row_count > 0 {
            refuse!(Invalid::field("columns", "has rows but no columns; send at least one"));
        }
        limits.columns.check(columns.len())?;
        let mut expanded_bytes = 0;
        let columns = columns.into_iter().map(|column| column.decode(&mut expanded_bytes, limits));
        let columns = columns.collect::<Result<_>>()?;
        if !with_truth {
            return Batch::new(row_count as usize, columns, None, None, limits);
        }
        let in_field = |name| move |problem| Error::from(Invalid::field(name, problem));
        let truth = match (labels, targets) {
            (None, None) => None,
            (Some(labels), None) => Some(Truth::Labels(labels.decode(
                &mut expanded_bytes,
                limits,
                in_field("labels"),
            )?)),
            (None, Some(targets)) => {
                Some(Truth::Targets(targets.decode().map_err(in_field("targets"))?))
            }
            (Some(_), Some(_)) => {
                refuse!(Invalid::field("targets", "is set beside labels; send one"))
            }
        };
        let weights = weights.map(pb::Numbers::decode).transpose().map_err(in_field("weights"))?;
        Batch::new(row_count as usize, columns, truth, weights, limits)
    }
}

impl pb::Column {
    fn decode(self, expanded_bytes: &mut usize, limits: &Limits) -> Result<Column> {
        let Self { name, values } = self;
        let invalid = |problem: String| Error::from(Invalid::column(&name, problem));
        let numbers =
            |numbers: Option<pb::Numbers>| numbers.unwrap_or_default().decode().map_err(invalid);
        let values = match values {
            None => {
                refuse!(invalid("has no values; set numbers, strings, vectors or sparse".into()))
            }
            Some(SentValues::Numbers(sent)) => Values::Numbers(numbers(Some(sent))?),
            Some(SentValues::Strings(sent)) => {
                Values::Strings(sent.decode(expanded_bytes, limits, invalid)?)
            }
            Some(SentValues::Vectors(sent)) => {
                Values::Vectors { width: sent.width as usize, numbers: numbers(sent.numbers)? }
            }
            Some(SentValues::Sparse(sent)) => {
                let indices = match sent.indices.unwrap_or(SentIndices::IndicesU32(Bytes::new())) {
                    SentIndices::IndicesU32(bytes) => unpack::<u32>(&bytes).map(Indices::from),
                    SentIndices::IndicesU64(bytes) => unpack::<u64>(&bytes).map(Indices::from),
                };
                let offsets = unpack(&sent.offsets).map_err(invalid)?;
                Values::Sparse(SparseRows::new(
                    &name,
                    offsets,
                    indices.map_err(invalid)?,
                    numbers(sent.values)?,
                )?)
            }
        };
        Ok(Column { name, values })
    }
}

impl pb::Numbers {
    fn decode(self) -> Result<Numbers, String> {
        match self.encoding.unwrap_or(Encoding::F32(Bytes::new())) {
            Encoding::F32(bytes) => unpack(&bytes).map(Numbers::F32),
            Encoding::F64(bytes) => unpack(&bytes).map(Numbers::F64),
        }
    }
}

impl pb::Strings {
    fn decode(
        self,
        expanded_bytes: &mut usize,
        limits: &Limits,
        invalid: impl Fn(String) -> Error,
    ) -> Result<Strings> {
        if self.codes.is_empty() {
            return Ok(self.values.iter().collect());
        }
        let codes = unpack::<u32>(&self.codes).map_err(&invalid)?;
        for &code in &codes {
            let beyond =
                || invalid(format!("has the code {code}, but only {} values", self.values.len()));
            *expanded_bytes += self.values.get(code as usize).ok_or_else(beyond)?.len();
        }
        *expanded_bytes = expanded_bytes.saturating_sub(limits::USUAL_GROWTH * self.codes.len());
        limits.expansion.check(*expanded_bytes)?;
        Ok(codes.iter().map(|&code| &self.values[code as usize]).collect())
    }
}

fn unpack<T: Pod>(bytes: &[u8]) -> Result<Vec<T>, String> {
    let (length, size) = (bytes.len(), size_of::<T>());
    plain::from_bytes(bytes)
        .ok_or_else(|| format!("{length} bytes are no whole count of {size}-byte numbers"))
}

fn pack<T: Pod>(numbers: &[T]) -> Bytes {
    Bytes::copy_from_slice(bytemuck::cast_slice(numbers))
}

impl From<&Batch> for pb::Columns {
    fn from(batch: &Batch) -> Self {
        let column = |Column { name, values }: &Column| pb::Column {
            name: name.clone(),
            values: Some(values.into()),
        };
        let (labels, targets) = match batch.truth() {
            Some(Truth::Labels(labels)) => (Some(labels.into()), None),
            Some(Truth::Targets(targets)) => (None, Some(targets.into())),
            None => (None, None),
        };
        Self {
            row_count: batch.rows() as u32,
            columns: batch.columns().iter().map(column).collect(),
            labels,
            targets,
            weights: batch.weights().map(Into::into),
        }
    }
}

impl From<&Values> for SentValues {
    fn from(values: &Values) -> Self {
        match values {
            Values::Numbers(numbers) => Self::Numbers(numbers.into()),
            Values::Strings(strings) => Self::Strings(strings.into()),
            Values::Vectors { width, numbers } => {
                Self::Vectors(pb::Vectors { width: *width as u32, numbers: Some(numbers.into()) })
            }
            Values::Sparse(sparse) => Self::Sparse(pb::SparseVectors {
                offsets: pack(sparse.offsets()),
                indices: Some(match sparse.indices() {
                    Indices::U32(indices) => SentIndices::IndicesU32(pack(indices)),
                    Indices::U64(indices) => SentIndices::IndicesU64(pack(indices)),
                }),
                values: Some(sparse.values().into()),
            }),
        }
    }
}

impl From<&Numbers> for pb::Numbers {
    fn from(numbers: &Numbers) -> Self {
        let encoding = match numbers {
            Numbers::F32(values) => Encoding::F32(pack(values)),
            Numbers::F64(values) => Encoding::F64(pack(values)),
        };
        Self { encoding: Some(encoding) }
    }
}

impl From<&Strings> for pb::Strings {
    fn from(strings: &Strings) -> Self {
        let (mut values, mut positions) = (Vec::new(), HashMap::new());
        let code = |string| {
            *positions.entry(string).or_insert_with(|| {
                values.push(String::from(string));
                values.len() as u32 - 1
            })
        };
        let codes: Vec<u32> = strings.iter().map(code).collect();
        Self { values, codes: pack(&codes) }
    }
}
