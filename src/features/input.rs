//! What can be binned or paired: a number column, one position of a vector, or a category column.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::data::{Batch, Kind, Schema, Values};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Input {
    pub column: String,
    pub kind: Kind,
    pub position: usize,
}

/// What an input has in one row.
#[derive(Clone, Copy)]
pub enum InputValue<'a> {
    Number(f64),
    Category(&'a str),
    Missing,
}

impl Input {
    pub fn fits(&self, schema: &Schema) -> bool {
        schema.get(&self.column) == Some(&self.kind) && self.position < self.kind.values_per_row()
    }

    pub fn is_number(&self) -> bool {
        self.kind != Kind::String
    }

    /// Its column, unless the batch has one of another kind, which encoding refuses.
    pub fn values<'a>(&self, batch: &'a Batch) -> Option<&'a Values> {
        batch.column(&self.column).filter(|values| values.kind() == self.kind)
    }

    #[inline(always)]
    pub fn value<'a>(&self, values: Option<&'a Values>, row: usize) -> InputValue<'a> {
        match values {
            Some(Values::Strings(strings)) => match strings.get(row) {
                "" => InputValue::Missing,
                category => InputValue::Category(category),
            },
            Some(Values::Numbers(numbers) | Values::Vectors { numbers, .. }) => {
                let number = numbers.get(row * self.kind.width() + self.position);
                if number.is_nan() { InputValue::Missing } else { InputValue::Number(number) }
            }
            Some(Values::Sparse(_)) | None => InputValue::Missing,
        }
    }
}

/// "age", or "values[3]", as a spec names it.
impl Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Vector(_) => write!(f, "{}[{}]", self.column, self.position),
            _ => write!(f, "{}", self.column),
        }
    }
}
