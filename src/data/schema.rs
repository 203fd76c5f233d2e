//! What a model's rows look like.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::{Limits, limits};
use crate::error::{Invalid, Result, refuse};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    Classification,
    Regression,
}

impl Task {
    pub fn with_classes(classes: &[String]) -> Self {
        if classes.is_empty() { Self::Regression } else { Self::Classification }
    }

    /// Checks that rows have what this task learns from.
    pub fn admit(self, sent: Self) -> Result<(), Invalid> {
        match (self, sent) {
            (Self::Classification, Self::Regression) => {
                Err(Invalid::field("target", "the model classifies; send labels, not targets"))
            }
            (Self::Regression, Self::Classification) => {
                Err(Invalid::field("label", "the model predicts numbers; send targets, not labels"))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Number,
    String,
    Vector(usize),
    Sparse,
}

impl Kind {
    /// How many dense numbers a row has in such a column.
    pub fn width(self) -> usize {
        match self {
            Self::Number => 1,
            Self::Vector(width) => width,
            Self::String | Self::Sparse => 0,
        }
    }

    /// How many values a row lacks when it leaves such a column out.
    pub fn values_per_row(self) -> usize {
        if self == Self::String { 1 } else { self.width() }
    }

    pub fn check(self, column: &str, limits: &Limits) -> Result<()> {
        if self == Self::Vector(0) {
            refuse!(Invalid::column(column, "a vector's width must be at least 1"));
        }
        limits.width.check(self.width())
    }

    /// Checks that what was sent fits a column of this kind.
    #[inline]
    pub fn admit(self, column: &str, sent: Self) -> Result<(), Invalid> {
        if self == sent {
            return Ok(());
        }
        Err(Invalid::column(column, format!("is {sent}; send {self}, as the column has elsewhere")))
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number => write!(f, "a number"),
            Self::String => write!(f, "a string"),
            Self::Vector(width) => write!(f, "a vector of width {width}"),
            Self::Sparse => write!(f, "a sparse vector"),
        }
    }
}

/// How a column of strings is read, or one of numbers that are no amounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Category,
    Text,
    /// A category whose every spelling is a value of its own.
    Exact,
    Date,
}

impl Role {
    pub fn suits(self, kind: Kind) -> bool {
        kind == Kind::String || kind == Kind::Number && self != Self::Text
    }
}

/// Each column's kind, by name.
pub type Schema = BTreeMap<String, Kind>;

/// The file that rows came from, so that a client can read the next one alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileLayout {
    pub columns: Vec<String>,
    pub label_column: String,
    #[serde(default)]
    pub ignored_columns: Vec<String>,
}

impl FileLayout {
    pub fn check(&self, limits: &Limits) -> Result<()> {
        limits
            .columns
            .check(self.columns.len().saturating_sub(1).max(self.ignored_columns.len()))?;
        let checked = self
            .columns
            .iter()
            .chain([&self.label_column])
            .chain(&self.ignored_columns)
            .try_for_each(|name| check_name(name));
        Ok(checked.map_err(|problem| Invalid::field("file_layout", format!("a name {problem}")))?)
    }
}

/// What is wrong with a column name or a label, if anything.
#[inline]
pub fn check_name(name: &str) -> Result<(), String> {
    match name.len() {
        0 => Err("is missing or empty; send one".into()),
        1..=limits::NAME_BYTES => Ok(()),
        bytes => Err(format!("is {bytes} bytes long; shorten it to {}", limits::NAME_BYTES)),
    }
}

/// Orders names as people do, with "x2" before "x10".
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn key(name: &str) -> (&str, usize, &str) {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        (stem, name.len(), name)
    }
    key(a).cmp(&key(b))
}
