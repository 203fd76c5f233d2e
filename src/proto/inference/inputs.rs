//! From tensors to a model's columns.

use std::ops::Range;

use super::ModelInferRequest;
use super::model_metadata_response::TensorMetadata;
use super::tensor::{Elements, Tensor};
use crate::data::{Batch, Column, Kind, Limits, Numbers, SparseRows, Values, with_numbers};
use crate::error::{Invalid, Result, list_quoted, refuse};
use crate::service::{Rows, Signature};

impl Signature {
    pub(crate) fn inputs(&self) -> Vec<TensorMetadata> {
        let describe = |(name, kind): (&String, Kind)| {
            let (datatype, shape) = match kind {
                Kind::Number => ("FP64", vec![-1]),
                Kind::String => ("BYTES", vec![-1]),
                Kind::Vector(width) => ("FP64", vec![-1, width as i64]),
                Kind::Sparse => ("FP64", vec![-1, -1]),
            };
            TensorMetadata { name: name.clone(), datatype: datatype.into(), shape }
        };
        self.columns().into_iter().map(describe).collect()
    }
}

impl ModelInferRequest {
    pub(crate) fn take_rows(&mut self, signature: &Signature, limits: &Limits) -> Result<Rows> {
        let (inputs, raw) =
            (std::mem::take(&mut self.inputs), std::mem::take(&mut self.raw_input_contents));
        limits.columns.check(inputs.len())?;
        if inputs.is_empty() || ![0, inputs.len()].contains(&raw.len()) {
            refuse!(Invalid::field(
                "inputs",
                "send at least one, and raw contents for all or for none"
            ));
        }
        let (mut raw, is_alone) = (raw.into_iter(), inputs.len() == 1);
        let (mut columns, mut row_count) = (Vec::new(), None);
        for input in inputs {
            let mut tensor = Tensor::decode(input, raw.next())?;
            let named = signature.schema().get(&tensor.name).copied();
            let rows = match (is_alone && !signature.has_had(&tensor.name))
                .then(|| signature.columns())
                .as_deref()
            {
                Some(&[(name, kind)]) => {
                    tensor.name.clone_from(name);
                    whole(tensor, Some(kind), &mut columns)?
                }
                Some(wanted) => side_by_side(&tensor, wanted, &mut columns)?,
                None => whole(tensor, named, &mut columns)?,
            };
            if *row_count.get_or_insert(rows) != rows {
                refuse!(Invalid::field(
                    "inputs",
                    "differ in their first dimension; give each the same rows"
                ));
            }
        }
        let batch = Batch::new(row_count.unwrap_or(0), columns, None, None, limits)?;
        Ok(Rows { is_table: batch.rows() > 0, batch, named: Default::default() })
    }
}

/// Adds a tensor as one column, and returns how many rows it has.
fn whole(tensor: Tensor, kind: Option<Kind>, columns: &mut Vec<Column>) -> Result<usize> {
    let (rows, width) = match (kind, &tensor.shape[..]) {
        (Some(Kind::Vector(2..) | Kind::Sparse), &[width @ (1..)]) => (1, width),
        _ => tensor.rows_and_width(),
    };
    let values = match (tensor.elements, kind) {
        (Elements::Strings(strings), _) if width == 1 => Values::Strings(strings),
        (Elements::Strings(_), _) => {
            refuse!(Invalid::column(&tensor.name, format!("has {width} strings a row; send one")))
        }
        (Elements::Numbers(numbers), Some(Kind::Sparse)) => {
            Values::Sparse(without_zeros(&tensor.name, &numbers, width)?)
        }
        (Elements::Numbers(numbers), None | Some(Kind::Number)) if width == 1 => {
            Values::Numbers(numbers)
        }
        (Elements::Numbers(numbers), _) => Values::Vectors { width, numbers },
    };
    columns.push(Column { name: tensor.name, values });
    Ok(rows)
}

/// Cuts a tensor into all the model's columns, and returns how many rows it has.
fn side_by_side(
    tensor: &Tensor,
    wanted: &[(&String, Kind)],
    columns: &mut Vec<Column>,
) -> Result<usize> {
    let total: usize = wanted.iter().map(|(_, kind)| kind.values_per_row()).sum();
    let (rows, width) = tensor.rows_and_width();
    let suits = |(_, kind): &(&String, Kind)| match tensor.elements {
        Elements::Numbers(_) => kind.width() > 0,
        Elements::Strings(_) => *kind == Kind::String,
    };
    if width != total || !wanted.iter().all(suits) {
        let names = list_quoted(wanted.iter().map(|(name, _)| name));
        let remedy = if wanted.iter().all(suits) {
            format!("has {width} values a row; send {total}, or")
        } else {
            "cannot hold the model's kinds of column; send".into()
        };
        refuse!(Invalid::column(
            &tensor.name,
            format!("{remedy} a tensor named for each of {names}")
        ));
    }
    let mut start = 0;
    for &(name, kind) in wanted {
        let cells = |row: usize| -> Range<usize> {
            row * width + start..row * width + start + kind.values_per_row()
        };
        let cells = (0..rows).flat_map(cells);
        let values = match &tensor.elements {
            Elements::Strings(strings) => {
                Values::Strings(cells.map(|at| strings.get(at)).collect())
            }
            Elements::Numbers(all) => {
                let numbers =
                    with_numbers!(all, all => Vec::from_iter(cells.map(|at| all[at])).into());
                if let Kind::Vector(width) = kind {
                    Values::Vectors { width, numbers }
                } else {
                    Values::Numbers(numbers)
                }
            }
        };
        columns.push(Column { name: name.clone(), values });
        start += kind.values_per_row();
    }
    Ok(rows)
}

/// A number's position in its row is its index.
fn without_zeros(name: &str, numbers: &Numbers, width: usize) -> Result<SparseRows, Invalid> {
    let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for start in (0..numbers.len()).step_by(width) {
        for (index, value) in
            (0..width).map(|at| (at, numbers.get(start + at))).filter(|(_, value)| *value != 0.0)
        {
            indices.push(index as u32);
            values.push(value);
        }
        offsets.push(values.len() as u32);
    }
    SparseRows::new(name, offsets, indices.into(), values.into())
}
