//! Builds a batch from rows that arrive one at a time, each with whichever columns it likes.

use hashbrown::HashMap;

use super::{Batch, Column, Kind, Limits, SparseRows, Strings, Truth, Values};
use crate::error::{Invalid, Result, refuse};

/// One row's value in one column.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Number(f64),
    String(&'a str),
    Vector(&'a [f64]),
    Sparse { indices: &'a [u64], values: &'a [f64] },
}

impl Cell<'_> {
    fn kind(self) -> Kind {
        match self {
            Self::Number(_) => Kind::Number,
            Self::String(_) => Kind::String,
            Self::Vector(numbers) => Kind::Vector(numbers.len()),
            Self::Sparse { .. } => Kind::Sparse,
        }
    }
}

pub struct BatchBuilder {
    limits: Limits,
    rows: usize,
    columns: Vec<GrowingColumn>,
    positions: HashMap<String, usize>,
    /// Rows mostly name their columns in one order, so this guess saves a look-up.
    next_position: usize,
    /// The size of a row once its missing values are filled in.
    row_bytes: usize,
    /// How much of all the rows' size is of values that were set.
    given_bytes: usize,
    labels: Strings,
    targets: Vec<f64>,
    weights: Vec<f64>,
}

impl BatchBuilder {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            rows: 0,
            columns: Vec::new(),
            positions: HashMap::new(),
            next_position: 0,
            row_bytes: 0,
            given_bytes: 0,
            labels: Strings::default(),
            targets: Vec::new(),
            weights: Vec::new(),
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Sets a column of the current row.
    pub fn set(&mut self, name: &str, cell: Cell) -> Result<()> {
        let position = self.position(name, cell.kind())?;
        self.next_position = position + 1;
        self.given_bytes += filled_bytes(cell.kind());
        let (row, column) = (self.rows, &mut self.columns[position]);
        let invalid = |problem: String| Invalid::column(name, problem).at(row);
        column.kind.admit(name, cell.kind()).map_err(|invalid| invalid.at(row))?;
        if column.rows > row {
            refuse!(invalid("is given twice; send it once".into()));
        }
        column.pad(row);
        column.rows += 1;
        match cell {
            Cell::Number(number) => column.numbers.push(number),
            Cell::String(string) => column.strings.push(string),
            Cell::Vector(numbers) => column.numbers.extend_from_slice(numbers),
            Cell::Sparse { indices, values } => {
                if indices.len() != values.len() {
                    let (indices, values) = (indices.len(), values.len());
                    refuse!(invalid(format!(
                        "has {indices} indices but {values} values; send one for each"
                    )));
                }
                column.indices.extend_from_slice(indices);
                column.numbers.extend_from_slice(values);
                column.offsets.push(column.indices.len() as u32);
            }
        }
        Ok(())
    }

    /// Gives the batch a column even if no row sets it.
    pub fn declare(&mut self, name: &str, kind: Kind) -> Result<()> {
        self.position(name, kind).map(drop)
    }

    fn position(&mut self, name: &str, kind: Kind) -> Result<usize> {
        if self.columns.get(self.next_position).is_some_and(|column| column.name == name) {
            return Ok(self.next_position);
        }
        if let Some(&position) = self.positions.get(name) {
            return Ok(position);
        }
        self.limits.columns.check(self.columns.len() + 1)?;
        self.row_bytes += filled_bytes(kind);
        self.check_gaps()?;
        self.positions.insert(name.into(), self.columns.len());
        self.columns.push(GrowingColumn::new(name, kind));
        Ok(self.columns.len() - 1)
    }

    pub fn set_label(&mut self, label: &str) {
        self.labels.pad(self.rows);
        self.labels.push(label);
    }

    pub fn set_target(&mut self, target: f64) {
        self.targets.resize(self.rows, f64::NAN);
        self.targets.push(target);
    }

    pub fn set_weight(&mut self, weight: f64) {
        self.weights.resize(self.rows, 1.0);
        self.weights.push(weight);
    }

    pub fn end_row(&mut self) -> Result<()> {
        if self.labels.len() > 0 && !self.targets.is_empty() {
            let problem = "labels and targets are mixed; send labels to classify, or else targets";
            refuse!(Invalid::field("target", problem).at(self.rows));
        }
        self.rows += 1;
        self.next_position = 0;
        self.check_gaps()
    }

    /// The size of the rows so far, but for their strings and sparse values.
    pub fn filled_bytes(&self) -> usize {
        self.row_bytes * self.rows
    }

    /// Gaps take no room on the wire, but do in memory.
    fn check_gaps(&self) -> Result<()> {
        self.limits.expansion.check(self.filled_bytes().saturating_sub(4 * self.given_bytes))
    }

    pub fn finish(self) -> Result<Batch> {
        let Self { limits, rows, columns, mut labels, mut targets, mut weights, .. } = self;
        let truth = if labels.len() > 0 {
            labels.pad(rows);
            Some(Truth::Labels(labels))
        } else if !targets.is_empty() {
            targets.resize(rows, f64::NAN);
            Some(Truth::Targets(targets.into()))
        } else {
            None
        };
        let weights = (!weights.is_empty()).then(|| {
            weights.resize(rows, 1.0);
            weights.into()
        });
        let columns = columns.into_iter().map(|column| column.finish(rows));
        Batch::new(rows, columns.collect::<Result<_>>()?, truth, weights, &limits)
    }
}

fn filled_bytes(kind: Kind) -> usize {
    size_of::<f64>() * kind.width().max(1)
}

/// Its kind says which of the lists are in use.
struct GrowingColumn {
    name: String,
    kind: Kind,
    rows: usize,
    numbers: Vec<f64>,
    strings: Strings,
    indices: Vec<u64>,
    offsets: Vec<u32>,
}

impl GrowingColumn {
    fn new(name: &str, kind: Kind) -> Self {
        let (numbers, strings, indices) = Default::default();
        Self { name: name.into(), kind, rows: 0, numbers, strings, indices, offsets: vec![0] }
    }

    /// Makes the column missing in the rows that left it out.
    #[inline]
    fn pad(&mut self, rows: usize) {
        if self.rows == rows {
            return;
        }
        self.rows = rows;
        match self.kind {
            Kind::Number | Kind::Vector(_) => {
                self.numbers.resize(rows * self.kind.width(), f64::NAN)
            }
            Kind::String => self.strings.pad(rows),
            Kind::Sparse => self.offsets.resize(rows + 1, self.indices.len() as u32),
        }
    }

    fn finish(mut self, rows: usize) -> Result<Column> {
        self.pad(rows);
        let Self { name, kind, numbers, strings, indices, offsets, .. } = self;
        let values = match kind {
            Kind::Number => Values::Numbers(numbers.into()),
            Kind::String => Values::Strings(strings),
            Kind::Vector(width) => Values::Vectors { width, numbers: numbers.into() },
            Kind::Sparse => {
                Values::Sparse(SparseRows::new(&name, offsets, indices.into(), numbers.into())?)
            }
        };
        Ok(Column { name, values })
    }
}
