//! Features by name, and the raw encoder that a list of them describes.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::categories::Categories;
use super::encoder::{SparseColumn, Terms};
use super::indices::{IndexSet, SparseIndices};
use super::ngrams::{Grain, Splitter};
use super::numbers::NumberColumn;
use super::words::Words;
use super::{Encoder, Tokenizer};
use crate::data::{Kind, Schema, TEXT, VALUES, check_name, limits, natural_order};
use crate::error::{Invalid, Result, refuse};

/// What one weight multiplies.
#[derive(Clone, Debug, PartialEq)]
pub struct Feature {
    pub column: String,
    pub part: Part,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// A number column itself.
    Whole,
    Position(usize),
    Index(u64),
    Category(String),
    Word(String),
    /// A bin, a pair or a run of characters, by its whole name.
    Derived(String),
}

impl Part {
    /// What a text column's term is.
    pub(super) fn of_term(column: &str, term: &str, grain: Grain) -> Self {
        let place = if column == TEXT { String::new() } else { format!(" in {column}") };
        match grain {
            Grain::Characters => Self::Derived(format!("characters{place}: {term:?}")),
            Grain::Phrases if term.contains(' ') => Self::Derived(format!("words{place}: {term}")),
            Grain::Phrases | Grain::Words => Self::Word(term.into()),
        }
    }
}

impl Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = &self.column;
        match &self.part {
            Part::Whole => write!(f, "{column}"),
            Part::Position(position) => write!(f, "{column}[{position}]"),
            Part::Index(index) => write!(f, "{column}[{index}]"),
            Part::Category(value) => write!(f, "{column} = {value}"),
            Part::Derived(name) => write!(f, "{name}"),
            Part::Word(word) if column == TEXT => write!(f, "word: {word}"),
            Part::Word(word) => write!(f, "word in {column}: {word}"),
        }
    }
}

impl Feature {
    /// What `count` unnamed weights multiply: a schema's numbers and vectors in order, or the
    /// vector "values" if it has no columns.
    pub fn implied(schema: &Schema, count: usize) -> Result<Vec<Self>, Invalid> {
        let fallback = Schema::from([(VALUES.into(), Kind::Vector(count))]);
        let mut columns: Vec<_> =
            if schema.is_empty() { &fallback } else { schema }.iter().collect();
        columns.sort_by(|a, b| natural_order(a.0, b.0));
        let mut features = Vec::new();
        for (column, &kind) in columns {
            let part = |at| if kind == Kind::Number { Part::Whole } else { Part::Position(at) };
            features.extend(
                (0..kind.width()).map(|at| Self { column: column.clone(), part: part(at) }),
            );
        }
        if features.len() != count {
            let problem = format!(
                "have {count} weights, but the model's columns hold {} numbers; send one for \
                 each, or name the `features`",
                features.len()
            );
            return Err(Invalid::field("planes", problem));
        }
        Ok(features)
    }
}

impl Encoder {
    /// The raw encoder that has these features. A vector is as wide as `schema` says, or else as
    /// its last position needs.
    pub fn raw(features: &[Feature], schema: &Schema, tokenizer: Tokenizer) -> Result<Self> {
        let mut columns = BTreeMap::<&str, Vec<&Part>>::new();
        for feature in features {
            columns.entry(&feature.column).or_default().push(&feature.part);
        }
        limits::COLUMNS.check(columns.len())?;
        let (mut dense, mut sparse) = (Vec::new(), Vec::new());
        for (name, mut parts) in columns {
            check_name(name)
                .map_err(|problem| Invalid::column(name, format!("its name {problem}")))?;
            parts.sort();
            let is_alike =
                |a: &Part, b: &Part| std::mem::discriminant(a) == std::mem::discriminant(b);
            if parts.windows(2).any(|pair| pair[0] == pair[1] || !is_alike(pair[0], pair[1])) {
                refuse!(Invalid::column(name, "its features repeat or are of mixed kinds"));
            }
            let strings = parts.iter().filter_map(|part| match part {
                Part::Category(string) | Part::Word(string) => Some(string),
                _ => None,
            });
            let indices = parts.iter().filter_map(|part| match part {
                Part::Index(index) => Some(*index),
                _ => None,
            });
            let mut add_dense =
                |kind| dense.push(NumberColumn { name: name.into(), kind, scaling: None });
            let mut add_sparse = |terms| sparse.push(SparseColumn { name: name.into(), terms });
            match parts[parts.len() - 1] {
                Part::Whole => add_dense(Kind::Number),
                Part::Position(last) => {
                    let known = schema.get(name).map_or(0, |kind| kind.width());
                    add_dense(Kind::Vector(known.max(last + 1)));
                }
                Part::Index(_) => {
                    let indices = IndexSet::new(indices.collect());
                    add_sparse(Terms::Indices(SparseIndices { indices, divisors: Vec::new() }));
                }
                Part::Category(_) => {
                    add_sparse(Terms::Categories(Categories { values: strings.collect() }));
                }
                Part::Word(_) => {
                    let words = strings.collect();
                    let splitter = Splitter { tokenizer, grain: Grain::Words };
                    add_sparse(Terms::Words(Words { splitter, words, rarities: Vec::new() }));
                }
                Part::Derived(_) => {
                    refuse!(Invalid::column(name, "bins, pairs and n-grams cannot be set by hand"))
                }
            }
        }
        let encoder = Self::new(dense, sparse, Vec::new());
        limits::WIDTH.check(encoder.widths().0)?;
        Ok(encoder)
    }
}
