//! The one form that rows take inside the server.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::numbers::gather;
use super::schema::check_name;
use super::{Kind, Limits, Numbers, SparseRows, Strings, Task, with_numbers};
use crate::error::{Invalid, Place, Result, refuse};

/// A column's value in every row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Values {
    Numbers(Numbers),
    /// An empty string is missing.
    Strings(Strings),
    Vectors {
        width: usize,
        numbers: Numbers,
    },
    Sparse(SparseRows),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub values: Values,
}

/// The right answer for every row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Truth {
    Labels(Strings),
    Targets(Numbers),
}

/// Valid rows, by column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    rows: usize,
    /// Sorted by name.
    columns: Vec<Column>,
    truth: Option<Truth>,
    weights: Option<Numbers>,
}

impl Batch {
    pub fn new(
        rows: usize,
        mut columns: Vec<Column>,
        truth: Option<Truth>,
        weights: Option<Numbers>,
        limits: &Limits,
    ) -> Result<Self> {
        limits.columns.check(columns.len())?;
        columns.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        if let Some(pair) = columns.windows(2).find(|pair| pair[0].name == pair[1].name) {
            refuse!(Invalid::column(&pair[0].name, "appears twice; give each column its own name"));
        }
        columns.iter().try_for_each(|column| column.check(rows, limits))?;
        truth.iter().try_for_each(|truth| truth.check(rows))?;
        if let Some(weights) = &weights {
            check_count(weights.len(), rows)
                .map_err(|problem| Invalid::field("weights", problem))?;
            let allowed = 0.0..=f32::MAX.into();
            if let Some(row) = weights.iter().position(|weight| !allowed.contains(&weight)) {
                let problem =
                    format!("is {:e}; send a finite weight of 0 or more", weights.get(row));
                refuse!(Invalid::field("weight", problem).at(row));
            }
        }
        Ok(Self { rows, columns, truth, weights })
    }

    /// Whether its truth and every other part have this many rows, which those from a file might
    /// not. It reads no values and applies no limits.
    pub fn is_sound(&self, rows: usize) -> bool {
        let fits = |column: &Column| match &column.values {
            Values::Numbers(numbers) => numbers.len() == rows,
            Values::Strings(strings) => strings.len() == rows,
            Values::Vectors { width, numbers } => {
                *width > 0 && width.checked_mul(rows) == Some(numbers.len())
            }
            Values::Sparse(sparse) => sparse.is_sound() && sparse.rows() == rows,
        };
        let truths = self.truth.as_ref().map(|truth| match truth {
            Truth::Labels(labels) => labels.len(),
            Truth::Targets(targets) => targets.len(),
        });
        (self.rows, truths) == (rows, Some(rows))
            && self.weights.iter().all(|weights| weights.len() == rows)
            && self.columns.is_sorted_by(|a, b| a.name < b.name)
            && self.columns.iter().all(fits)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn column(&self, name: &str) -> Option<&Values> {
        let at = self.columns.binary_search_by(|column| column.name.as_str().cmp(name)).ok()?;
        Some(&self.columns[at].values)
    }

    /// The same, but quicker if it is the `nth`.
    #[inline]
    pub fn column_near(&self, nth: usize, name: &str) -> Option<&Values> {
        let guess = self.columns.get(nth).filter(|column| column.name == name);
        guess.map(|column| &column.values).or_else(|| self.column(name))
    }

    pub fn truth(&self) -> Option<&Truth> {
        self.truth.as_ref()
    }

    /// The truth of rows that are to teach or to test.
    pub fn required_truth(&self) -> Result<&Truth, Invalid> {
        let problem = "is missing; give every row a label, or a target for regression";
        self.truth().ok_or_else(|| Invalid::field("label", problem).at(0))
    }

    pub fn weights(&self) -> Option<&Numbers> {
        self.weights.as_ref()
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights.get(row))
    }

    /// Points a fault that was found for the whole batch at the first row that shows it.
    pub fn locate(&self, fault: Invalid) -> Invalid {
        let row = match &fault.place {
            Place::Column(name) => self
                .column(name)
                .and_then(|values| (0..self.rows).find(|&row| values.is_present(row))),
            Place::Label(label) => match &self.truth {
                Some(Truth::Labels(labels)) => labels.iter().position(|found| found == label),
                _ => None,
            },
            Place::Field(_) => None,
        };
        let row = fault.row.or(row).unwrap_or(0);
        fault.at(row)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let truth = match &self.truth {
            Some(Truth::Labels(labels)) => labels.bytes(),
            Some(Truth::Targets(targets)) => targets.bytes().len(),
            None => 0,
        };
        truth + self.columns.iter().map(|column| column.values.bytes()).sum::<usize>()
    }

    /// `values` has as many rows as the column that it replaces.
    pub fn replace(&mut self, name: &str, values: Values) {
        if let Some(column) = self.columns.iter_mut().find(|column| column.name == name) {
            column.values = values;
        }
    }

    /// `truth` has as many rows, and no columns.
    pub fn with_truth_of(self, truth: Self) -> Self {
        Self { truth: truth.truth, weights: truth.weights, ..self }
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        self.take(&[rows])
    }

    /// A copy of some runs of rows.
    pub fn take(&self, runs: &[Range<usize>]) -> Self {
        let numbers = |numbers: &Numbers, width: usize| {
            let stretches = runs.iter().map(|run| run.start * width..run.end * width);
            with_numbers!(numbers, values => Numbers::from(gather(values, stretches)))
        };
        let strings = |strings: &Strings| {
            runs.iter().cloned().flatten().map(|row| strings.get(row)).collect()
        };
        let column = |Column { name, values }: &Column| Column {
            name: name.clone(),
            values: match values {
                Values::Numbers(all) => Values::Numbers(numbers(all, 1)),
                Values::Strings(all) => Values::Strings(strings(all)),
                Values::Vectors { width, numbers: all } => {
                    Values::Vectors { width: *width, numbers: numbers(all, *width) }
                }
                Values::Sparse(all) => Values::Sparse(all.take(runs)),
            },
        };
        Self {
            rows: runs.iter().map(Range::len).sum(),
            columns: self.columns.iter().map(column).collect(),
            truth: self.truth.as_ref().map(|truth| match truth {
                Truth::Labels(labels) => Truth::Labels(strings(labels)),
                Truth::Targets(targets) => Truth::Targets(numbers(targets, 1)),
            }),
            weights: self.weights.as_ref().map(|weights| numbers(weights, 1)),
        }
    }
}

impl Values {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Numbers(_) => Kind::Number,
            Self::Strings(_) => Kind::String,
            Self::Vectors { width, .. } => Kind::Vector(*width),
            Self::Sparse(_) => Kind::Sparse,
        }
    }

    /// A number or vector column's numbers, row after row.
    pub fn dense(&self) -> Option<&Numbers> {
        match self {
            Self::Numbers(numbers) | Self::Vectors { numbers, .. } => Some(numbers),
            Self::Strings(_) | Self::Sparse(_) => None,
        }
    }

    pub fn strings(&self) -> Option<&Strings> {
        if let Self::Strings(strings) = self { Some(strings) } else { None }
    }

    pub fn sparse(&self) -> Option<&SparseRows> {
        if let Self::Sparse(sparse) = self { Some(sparse) } else { None }
    }

    pub fn count_missing(&self) -> usize {
        match self {
            Self::Numbers(numbers) | Self::Vectors { numbers, .. } => numbers.count_missing(),
            Self::Strings(strings) => strings.iter().filter(|string| string.is_empty()).count(),
            Self::Sparse(_) => 0,
        }
    }

    pub fn is_present(&self, row: usize) -> bool {
        match self {
            Self::Numbers(numbers) | Self::Vectors { numbers, .. } => {
                let width = self.kind().width();
                (row * width..(row + 1) * width).any(|at| !numbers.get(at).is_nan())
            }
            Self::Strings(strings) => !strings.get(row).is_empty(),
            Self::Sparse(sparse) => !sparse.span(row).is_empty(),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Numbers(numbers) | Self::Vectors { numbers, .. } => numbers.bytes().len(),
            Self::Strings(strings) => strings.bytes(),
            Self::Sparse(sparse) => sparse.bytes(),
        }
    }
}

impl Column {
    fn check(&self, rows: usize, limits: &Limits) -> Result<()> {
        let invalid = |problem| Invalid::column(&self.name, problem);
        check_name(&self.name).map_err(|problem| invalid(format!("its name {problem}")))?;
        let kind = self.values.kind();
        kind.check(&self.name, limits)?;
        match &self.values {
            Values::Numbers(numbers) | Values::Vectors { numbers, .. } => {
                check_count(numbers.len(), rows * kind.width()).map_err(invalid)?;
                if let Some(at) = numbers.first_too_large() {
                    refuse!(invalid(out_of_range(numbers.get(at))).at(at / kind.width()));
                }
            }
            Values::Strings(strings) => {
                check_count(strings.len(), rows).map_err(invalid)?;
                if strings.bytes() > limits.text.most() {
                    strings.iter().try_for_each(|string| limits.text.check(string.len()))?;
                }
            }
            Values::Sparse(sparse) => {
                check_count(sparse.offsets().len(), rows + 1)
                    .map_err(|problem| invalid(format!("offsets {problem}")))?;
                let values = sparse.values();
                if let Some(at) =
                    values.first_too_large().or_else(|| values.first_missing(0..values.len()))
                {
                    refuse!(invalid(out_of_range(values.get(at))).at(sparse.row_of(at)));
                }
            }
        }
        Ok(())
    }
}

impl Truth {
    pub fn task(&self) -> Task {
        match self {
            Self::Labels(_) => Task::Classification,
            Self::Targets(_) => Task::Regression,
        }
    }

    fn check(&self, rows: usize) -> Result<(), Invalid> {
        match self {
            Self::Labels(labels) => {
                check_count(labels.len(), rows)
                    .map_err(|problem| Invalid::field("labels", problem))?;
                for (row, label) in labels.iter().enumerate() {
                    check_name(label)
                        .map_err(|problem| Invalid::field("label", problem).at(row))?;
                }
            }
            Self::Targets(targets) => {
                check_count(targets.len(), rows)
                    .map_err(|problem| Invalid::field("targets", problem))?;
                if let Some(row) =
                    targets.first_too_large().or_else(|| targets.first_missing(0..rows))
                {
                    return Err(Invalid::field("target", out_of_range(targets.get(row))).at(row));
                }
            }
        }
        Ok(())
    }
}

fn check_count(found: usize, expected: usize) -> Result<(), String> {
    if found == expected {
        return Ok(());
    }
    Err(format!("has {found} values where row_count calls for {expected}"))
}

fn out_of_range(value: f64) -> String {
    if value.is_nan() {
        return "is missing; send a number".into();
    }
    format!("holds {value:e}; send a finite number within ±3.4e38")
}
