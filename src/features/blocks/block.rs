//! What every kind of block can do.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Axis, Categories, Conditions, Dates, Grid, Indices, Numbers, Running, Scratch, Words};
use crate::data::{Kind, Values};
use crate::features::{Affine, Feature, Part};
use crate::kernel::Entry;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Block {
    Numbers(Numbers),
    Categories(Categories),
    Words(Words),
    Indices(Indices),
    Grid(Grid),
    Running(Running),
    Dates(Dates),
    Conditions(Arc<Conditions>),
}

impl Block {
    /// The column that it reads, or the first of several.
    pub fn column(&self) -> &str {
        match self {
            Self::Numbers(numbers) => &numbers.column,
            Self::Categories(categories) => &categories.column,
            Self::Words(words) => &words.column,
            Self::Indices(indices) => &indices.column,
            Self::Grid(grid) => &grid.first.input.column,
            Self::Running(running) => &running.column,
            Self::Dates(dates) => &dates.column,
            Self::Conditions(conditions) => &conditions.attributes[0].column,
        }
    }

    pub fn second_column(&self) -> Option<&str> {
        match self {
            Self::Grid(Grid { second: Some(axis), .. }) => Some(&axis.input.column),
            _ => None,
        }
    }

    /// The kind of its [`column`](Self::column).
    pub fn kind(&self) -> Kind {
        match self {
            Self::Numbers(numbers) => numbers.kind,
            Self::Categories(categories) => categories.kind,
            Self::Dates(dates) => dates.kind,
            Self::Conditions(conditions) => conditions.attributes[0].kind,
            Self::Words(_) => Kind::String,
            Self::Indices(_) => Kind::Sparse,
            Self::Grid(grid) => grid.first.input.kind,
            Self::Running(running) => running.kind,
        }
    }

    pub fn is_dense(&self) -> bool {
        matches!(self, Self::Numbers(_))
    }

    /// Whether a value can be unseen or out of range for it.
    pub fn can_be_surprised(&self) -> bool {
        matches!(
            self,
            Self::Categories(_) | Self::Dates(_) | Self::Numbers(Numbers { bounds: Some(_), .. })
        )
    }

    /// Whether it changes with the rows that are learned, even if they have no new terms.
    pub fn follows_rows(&self) -> bool {
        match self {
            Self::Numbers(numbers) => numbers.running.is_some() || numbers.bounds.is_some(),
            other => matches!(other, Self::Running(_)),
        }
    }

    /// How many features it has.
    pub fn len(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.kind.width(),
            Self::Categories(categories) => categories.values.len(),
            Self::Words(words) => words.terms.len(),
            Self::Indices(indices) => indices.indices.len(),
            Self::Grid(grid) => grid.len(),
            Self::Dates(dates) => dates.len(),
            Self::Conditions(conditions) => conditions.len(),
            Self::Running(running) => running.statistics.len(),
        }
    }

    /// Whether its features are of about size 1, whatever the units of its column.
    pub fn is_scaled(&self) -> bool {
        match self {
            Self::Numbers(numbers) => numbers.scaling.is_some(),
            Self::Categories(_) | Self::Grid(_) | Self::Dates(_) | Self::Conditions(_) => true,
            Self::Words(words) => words.is_scaled(),
            Self::Indices(indices) => indices.is_scaled,
            Self::Running(running) => running.is_scaled,
        }
    }

    /// Whether its parts fit together, which those from a file might not.
    pub fn is_sound(&self) -> bool {
        match self {
            Self::Numbers(numbers) => numbers.is_sound(),
            Self::Categories(categories) => categories.is_sound(),
            Self::Dates(dates) => dates.is_sound(),
            Self::Conditions(conditions) => conditions.is_sound(),
            Self::Grid(grid) => grid.axes().all(Axis::is_sound),
            Self::Words(words) => words.is_sound(),
            Self::Indices(indices) => indices.is_sound(),
            Self::Running(running) => running.is_sound(),
        }
    }

    /// Appends a row's sparse features. Says whether the row has a term that could be added.
    #[inline(always)]
    pub fn encode_sparse(
        &self,
        [column, second_column]: [Option<&Values>; 2],
        row: usize,
        scratch: &mut Scratch,
        entries: &mut Vec<Entry>,
    ) -> bool {
        match (self, column) {
            (Self::Categories(categories), _) => {
                Categories::with_value(column, row, |value| categories.encode(value, entries))
            }
            (Self::Dates(dates), _) => {
                dates.encode(column, row, entries);
                false
            }
            (Self::Words(words), Some(Values::Strings(texts))) => {
                words.encode(texts.get(row), scratch, entries)
            }
            (Self::Indices(indices), Some(Values::Sparse(sparse))) => {
                indices.encode(sparse, row, entries)
            }
            (Self::Grid(grid), _) => {
                grid.encode([column, second_column], row, entries);
                false
            }
            (Self::Running(running), Some(values)) => {
                running.encode(values, row, entries);
                false
            }
            _ => false,
        }
    }

    /// Gives features to a row's new terms, unless `is_taken` says that another block has them.
    pub fn observe_terms(
        &mut self,
        values: &Values,
        row: usize,
        scratch: &mut Scratch,
        is_taken: impl Fn(&Part) -> bool,
    ) {
        match (self, values) {
            (Self::Categories(categories), _) => {
                Categories::with_value(Some(values), row, |value| {
                    categories.observe(value, is_taken)
                });
            }
            (Self::Words(words), Values::Strings(texts)) => {
                words.observe(texts.get(row), scratch, is_taken);
            }
            (Self::Indices(indices), Values::Sparse(sparse)) => {
                indices.observe(sparse, row, is_taken);
            }
            _ => {}
        }
    }

    pub fn feature(&self, id: usize) -> Feature {
        let part = match self {
            Self::Numbers(numbers) => Part::number(numbers.kind, id),
            Self::Categories(categories) => Part::Category(categories.values.term(id).into()),
            Self::Words(words) => words.part(id),
            Self::Indices(indices) => Part::Index(indices.indices.index(id)),
            Self::Grid(grid) => Part::Cell(grid.bins(id)),
            Self::Running(running) => running.part(id),
            Self::Dates(dates) => dates.part(id),
            Self::Conditions(conditions) => {
                let (column, tests) = conditions.tests(id);
                return Feature { column: column.into(), part: Part::Condition(tests) };
            }
        };
        Feature { column: self.column().into(), part }
    }

    /// The inverse of [`feature`](Self::feature). Cells and conditions have none, as several can be alike.
    pub fn id(&self, part: &Part) -> Option<usize> {
        match (self, part) {
            (Self::Numbers(numbers), _) => part.position(numbers.kind),
            (Self::Categories(categories), Part::Category(value)) => {
                categories.id(value).map(|id| id as usize)
            }
            (Self::Words(words), _) => words.id(part),
            (Self::Indices(indices), &Part::Index(index)) => indices.indices.id(index),
            (Self::Running(running), _) => running.id(part),
            (Self::Dates(dates), &Part::Calendar(calendar)) => dates.id(calendar),
            _ => None,
        }
    }

    /// How a feature comes from the number that was sent.
    pub fn scaling(&self, id: usize) -> Affine {
        match self {
            Self::Numbers(Numbers { scaling: Some(scaling), .. }) => scaling.at(id),
            Self::Indices(indices) => indices.scaling(id),
            Self::Running(running) => running.scaling(id),
            Self::Conditions(conditions) => {
                Affine { offset: 0.0, factor: conditions.value().into() }
            }
            _ => Affine::IDENTITY,
        }
    }
}
