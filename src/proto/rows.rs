//! Loose rows, from the wire to a batch.

use std::collections::BTreeSet;

use prost_types::value::Kind as Json;
use prost_types::{Struct, Value};

use crate::data::{BatchBuilder, Cell, Limits, SPARSE, TEXT, VALUES};
use crate::error::{Invalid, Result, refuse};
use crate::proto as pb;
use crate::service::Rows;

/// A message's rows, in whichever form they were sent.
pub enum Sent {
    Rows(Vec<pb::Row>),
    Columns(pb::Columns),
}

impl Sent {
    pub fn new(rows: Vec<pb::Row>, columns: Option<pb::Columns>) -> Result<Self> {
        match columns {
            None => Ok(Self::Rows(rows)),
            Some(columns) if rows.is_empty() => Ok(Self::Columns(columns)),
            Some(_) => {
                refuse!(Invalid::field("columns", "is set beside `rows`; send one in each message"))
            }
        }
    }

    /// For predicting, where labels, targets and weights are ignored.
    pub fn without_truth(self, limits: &Limits) -> Result<Rows> {
        self.decode(false, limits)
    }

    pub fn with_truth(self, limits: &Limits) -> Result<Rows> {
        self.decode(true, limits)
    }

    fn decode(self, with_truth: bool, limits: &Limits) -> Result<Rows> {
        let rows = match self {
            Self::Columns(columns) => {
                let batch = columns.into_batch(with_truth, limits)?;
                return Ok(Rows { is_table: batch.rows() > 0, batch, named: BTreeSet::new() });
            }
            Self::Rows(rows) => rows,
        };
        let mut builder = BatchBuilder::new(*limits);
        for row in &rows {
            add_features(&mut builder, row)?;
            if with_truth {
                row.label.iter().for_each(|label| builder.set_label(label));
                row.target.iter().for_each(|&target| builder.set_target(target));
                row.weight.iter().for_each(|&weight| builder.set_weight(weight));
            }
            builder.end_row()?;
        }
        let batch = builder.finish()?;
        let names = rows.iter().flat_map(|row| &row.fields).flat_map(|fields| &fields.fields);
        let named =
            names.filter(|(_, value)| is_blank(value)).map(|(name, _)| name.clone()).collect();
        Ok(Rows { batch, is_table: false, named })
    }
}

fn add_features(builder: &mut BatchBuilder, row: &pb::Row) -> Result<()> {
    if !row.values.is_empty() {
        builder.set(VALUES, Cell::Vector(&row.values))?;
    }
    if let Some(pb::SparseVector { indices, values }) = &row.sparse {
        builder.set(SPARSE, Cell::Sparse { indices, values })?;
    }
    if let Some(text) = &row.text {
        builder.set(TEXT, Cell::String(text))?;
    }
    row.fields
        .iter()
        .flat_map(|fields| &fields.fields)
        .try_for_each(|(name, value)| value.add_to(builder, name))
}

/// A `google.protobuf.Value` as a row's field.
pub(crate) trait Field {
    fn add_to(&self, builder: &mut BatchBuilder, name: &str) -> Result<()>;
}

impl Field for Value {
    fn add_to(&self, builder: &mut BatchBuilder, name: &str) -> Result<()> {
        let row = builder.rows();
        let invalid = |problem| Invalid::column(name, problem).at(row);
        match &self.kind {
            None | Some(Json::NullValue(_)) => Ok(()),
            _ if is_blank(self) => Ok(()),
            Some(Json::StringValue(string)) => builder.set(name, Cell::String(string)),
            Some(Json::NumberValue(number)) => builder.set(name, Cell::Number(*number)),
            Some(Json::BoolValue(flag)) => builder.set(name, Cell::Number(u8::from(*flag).into())),
            Some(Json::ListValue(_)) => {
                let numbers = list(self, number)
                    .ok_or_else(|| invalid("is a list; send only numbers in it"))?;
                builder.set(name, Cell::Vector(&numbers))
            }
            Some(Json::StructValue(object)) => {
                let problem = "is an object; send a sparse vector as {\"indices\": [whole numbers, as \
                               strings above 2^53], \"values\": [numbers]}, and flatten anything else";
                let (indices, values) = sparse(object).ok_or_else(|| invalid(problem))?;
                builder.set(name, Cell::Sparse { indices: &indices, values: &values })
            }
        }
    }
}

fn is_blank(value: &Value) -> bool {
    match &value.kind {
        None | Some(Json::NullValue(_)) => true,
        Some(Json::StringValue(string)) => string.is_empty(),
        Some(Json::ListValue(list)) => list.values.is_empty(),
        Some(_) => false,
    }
}

fn sparse(Struct { fields }: &Struct) -> Option<(Vec<u64>, Vec<f64>)> {
    let (indices, values) = (fields.get("indices")?, fields.get("values")?);
    if fields.len() > 2 {
        return None;
    }
    list(indices, index).zip(list(values, number))
}

fn list<T>(value: &Value, item: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    let Some(Json::ListValue(list)) = &value.kind else { return None };
    list.values.iter().map(item).collect()
}

fn number(value: &Value) -> Option<f64> {
    match value.kind {
        Some(Json::NumberValue(number)) => Some(number),
        None | Some(Json::NullValue(_)) => Some(f64::NAN),
        _ => None,
    }
}

fn index(value: &Value) -> Option<u64> {
    match &value.kind {
        Some(Json::StringValue(digits)) => digits.parse().ok(),
        // A larger one may have been rounded on its way here.
        Some(Json::NumberValue(number)) if (0.0..(1u64 << 53) as f64).contains(number) => {
            (number.fract() == 0.0).then_some(*number as u64)
        }
        _ => None,
    }
}
