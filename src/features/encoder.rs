//! The one path from a batch to rows of features, for training, evaluation and prediction alike.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::categories::Categories;
use super::grid::Grid;
use super::growth::Growth;
use super::indices::SparseIndices;
use super::ngrams::Grain;
use super::numbers::NumberColumn;
use super::words::{Scratch, Words};
use super::{Feature, Part};
use crate::data::{Batch, Kind, Role, Schema, Values, natural_order};
use crate::error::Invalid;
use crate::kernel::Block;

/// Features are numbered from 0: the dense ones and then the sparse ones, each column by column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Encoder {
    /// The columns that it reads.
    pub(super) schema: Schema,
    pub(super) dense: Vec<Placed<NumberColumn>>,
    pub(super) sparse: Vec<Placed<SparseColumn>>,
    /// Their features are sparse too, and come last.
    pub(super) grids: Vec<Placed<Grid>>,
    /// Unless some have joined since it was fitted.
    pub(super) growth: Growth,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Placed<T> {
    /// Where its features begin, among the dense or among the sparse ones.
    pub first: usize,
    pub column: T,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SparseColumn {
    pub name: String,
    pub terms: Terms,
}

/// What a column's sparse features stand for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Terms {
    Categories(Categories),
    Words(Words),
    Indices(SparseIndices),
}

impl Terms {
    pub fn len(&self) -> usize {
        match self {
            Self::Categories(categories) => categories.values.len(),
            Self::Words(words) => words.words.len(),
            Self::Indices(sparse) => sparse.indices.len(),
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Indices(_) => Kind::Sparse,
            Self::Categories(_) | Self::Words(_) => Kind::String,
        }
    }

    fn part(&self, column: &str, id: usize) -> Part {
        match self {
            Self::Categories(categories) => Part::Category(categories.values.term(id).into()),
            Self::Words(words) => Part::of_term(column, words.words.term(id), words.splitter.grain),
            Self::Indices(sparse) => Part::Index(sparse.indices.index(id)),
        }
    }

    fn id(&self, part: &Part) -> Option<u32> {
        match (self, part) {
            (Self::Categories(categories), Part::Category(value)) => categories.values.id(value),
            (Self::Words(words), Part::Word(word)) => words.words.id(word),
            (Self::Indices(sparse), &Part::Index(index)) => sparse.indices.id(index),
            _ => None,
        }
    }
}

impl Encoder {
    pub(super) fn new(
        mut dense: Vec<NumberColumn>,
        mut sparse: Vec<SparseColumn>,
        grids: Vec<Grid>,
    ) -> Self {
        fn place<T>(
            columns: Vec<T>,
            mut next: usize,
            width: impl Fn(&T) -> usize,
        ) -> Vec<Placed<T>> {
            let place = |column| {
                let first = next;
                next += width(&column);
                Placed { first, column }
            };
            columns.into_iter().map(place).collect()
        }
        dense.sort_by(|a, b| natural_order(&a.name, &b.name));
        sparse.sort_by(|a, b| natural_order(&a.name, &b.name));
        let mut schema: Schema =
            dense.iter().map(|column| (column.name.clone(), column.kind)).collect();
        schema.extend(sparse.iter().map(|column| (column.name.clone(), column.terms.kind())));
        let grids = place(grids, sparse.iter().map(|column| column.terms.len()).sum(), Grid::len);
        let dense = place(dense, 0, |column| column.kind.width());
        Self {
            schema,
            dense,
            sparse: place(sparse, 0, |column| column.terms.len()),
            grids,
            growth: Growth::default(),
        }
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Whether both give every row the same features.
    pub fn is_same(&self, other: &Self) -> bool {
        let stored = |encoder| rmp_serde::to_vec(encoder).ok();
        std::ptr::eq(self, other) || stored(self).is_some_and(|ours| Some(ours) == stored(other))
    }

    /// How it reads each string column.
    pub fn roles(&self) -> impl Iterator<Item = (String, Role)> {
        self.sparse.iter().filter_map(|Placed { column, .. }| match column.terms {
            Terms::Categories(_) => Some((column.name.clone(), Role::Category)),
            Terms::Words(_) => Some((column.name.clone(), Role::Text)),
            Terms::Indices(_) => None,
        })
    }

    /// How many dense and how many sparse features there are.
    pub fn widths(&self) -> (usize, usize) {
        let dense = self.dense.last().map_or(0, |last| last.first + last.column.kind.width());
        (dense, self.fitted_sparse() + self.growth.len())
    }

    pub(super) fn fitted_sparse(&self) -> usize {
        let columns = self.sparse.last().map_or(0, |last| last.first + last.column.terms.len());
        self.grids.last().map_or(columns, |last| last.first + last.column.len())
    }

    /// The features that may have an offset.
    pub fn centred(&self) -> impl Iterator<Item = usize> {
        (0..self.widths().0).chain(self.widths().0 + self.fitted_sparse()..self.feature_count())
    }

    /// How much more work than a copy encoding is, for each four bytes of a batch.
    pub fn effort(&self) -> usize {
        let has_ngrams = self.sparse.iter().any(|placed| matches!(&placed.column.terms, Terms::Words(words) if words.splitter.grain == Grain::Characters));
        64 * usize::from(has_ngrams) + 8 * self.growth.len().min(1) + 8 * self.grids.len().min(2)
    }

    pub fn feature_count(&self) -> usize {
        let (dense, sparse) = self.widths();
        dense + sparse
    }

    /// An empty block with room for `capacity` rows.
    pub fn block(&self, capacity: usize) -> Block {
        Block::new(self.widths().0, capacity)
    }

    /// Appends a batch's rows to a block. A column that the batch lacks is missing.
    pub fn encode(&self, batch: &Batch, block: &mut Block) -> Result<(), Invalid> {
        if batch.rows() == 0 { Ok(()) } else { self.encode_rows(batch, 0..batch.rows(), block) }
    }

    pub fn encode_row(&self, batch: &Batch, row: usize, block: &mut Block) -> Result<(), Invalid> {
        self.encode_rows(batch, row..row + 1, block)
    }

    fn encode_rows(
        &self,
        batch: &Batch,
        rows: Range<usize>,
        block: &mut Block,
    ) -> Result<(), Invalid> {
        let (stride, sparse) = self.widths();
        let out = block.grow(rows.len());
        for Placed { first, column } in &self.dense {
            let values = batch.column(&column.name);
            values
                .iter()
                .try_for_each(|values| column.kind.admit(&column.name, values.kind()))
                .map_err(|fault| batch.locate(fault))?;
            column.encode(
                values.and_then(Values::dense),
                rows.clone(),
                &mut out[*first..],
                stride,
            )?;
        }
        // Learn has checked the kinds of a whole batch before it encodes the rows one at a time.
        if rows.start == 0 {
            self.growth
                .columns
                .iter()
                .try_for_each(|column| self.values(batch, &column.name).map(drop))?;
        }

        let mut present = Vec::new();
        for Placed { first, column } in &self.sparse {
            let values = self.values(batch, &column.name)?;
            present.extend(values.map(|values| (*first as u32, &column.terms, values)));
        }
        let mut scratch = Scratch::default();
        let grids: Vec<_> =
            self.grids.iter().map(|grid| (grid, grid.column.columns(batch))).collect();
        for row in rows.take_while(|_| sparse > 0) {
            block.push_sparse(|entries| {
                for &(first, terms, values) in &present {
                    match (terms, values) {
                        (Terms::Categories(categories), Values::Strings(values)) => {
                            categories.encode(values.get(row), first, entries);
                        }
                        (Terms::Words(words), Values::Strings(texts)) => {
                            words.encode(texts.get(row), first, &mut scratch, entries);
                        }
                        (Terms::Indices(indices), Values::Sparse(sparse)) => {
                            indices.encode(sparse, row, first, entries);
                        }
                        _ => {}
                    }
                }
                for (Placed { first, column: grid }, columns) in &grids {
                    grid.encode(columns, row, *first as u32, entries);
                }
                if self.growth.len() > 0 {
                    self.growth.encode(batch, row, self.fitted_sparse() as u32, entries);
                }
            });
        }
        Ok(())
    }

    fn values<'a>(&self, batch: &'a Batch, name: &str) -> Result<Option<&'a Values>, Invalid> {
        let (Some(values), Some(kind)) = (batch.column(name), self.schema.get(name)) else {
            return Ok(None);
        };
        kind.admit(name, values.kind()).map_err(|fault| batch.locate(fault))?;
        Ok(Some(values))
    }

    pub fn feature(&self, number: usize) -> Feature {
        if let Some(number) = number.checked_sub(self.widths().0) {
            if let Some(id) = number.checked_sub(self.fitted_sparse()) {
                return self.growth.feature(id);
            }
            if self.grids.first().is_some_and(|grid| grid.first <= number) {
                let (grid, id) = holding(&self.grids, number);
                return Feature {
                    column: grid.column().into(),
                    part: Part::Derived(grid.describe(id)),
                };
            }
            let (SparseColumn { name, terms }, id) = holding(&self.sparse, number);
            return Feature { column: name.clone(), part: terms.part(name, id) };
        }
        let (NumberColumn { name, kind, .. }, at) = holding(&self.dense, number);
        let part = if *kind == Kind::Number { Part::Whole } else { Part::Position(at) };
        Feature { column: name.clone(), part }
    }

    /// The offset and factor by which a feature is (what was sent − offset) × factor.
    pub fn scaling(&self, number: usize) -> (f64, f64) {
        let scaling = match number.checked_sub(self.widths().0) {
            None => {
                let (column, at) = holding(&self.dense, number);
                column.scaling.as_ref().map(|scaling| (scaling.means[at], scaling.factors[at]))
            }
            Some(number) if number >= self.fitted_sparse() => {
                self.growth.scaling(number - self.fitted_sparse())
            }
            Some(number) if self.grids.first().is_some_and(|grid| grid.first <= number) => None,
            Some(number) => match holding(&self.sparse, number) {
                (SparseColumn { terms: Terms::Indices(sparse), .. }, id) => {
                    sparse.divisors.get(id).map(|&divisor| (0.0, f64::from(divisor).recip()))
                }
                _ => None,
            },
        };
        scaling.unwrap_or((0.0, 1.0))
    }

    /// The number of a feature, if the encoder has it.
    pub fn number(&self, Feature { column, part }: &Feature) -> Option<usize> {
        if let Ok(at) = self.dense.binary_search_by(|c| natural_order(&c.column.name, column)) {
            let Placed { first, column } = &self.dense[at];
            return match (part, column.kind) {
                (Part::Whole, Kind::Number) => Some(*first),
                (&Part::Position(at), Kind::Vector(width)) if at < width => Some(first + at),
                _ => None,
            };
        }
        let at = self.sparse.binary_search_by(|c| natural_order(&c.column.name, column)).ok()?;
        let Placed { first, column } = &self.sparse[at];
        Some(self.widths().0 + first + column.terms.id(part)? as usize)
    }
}

/// The column that a feature belongs to, and its position there.
fn holding<T>(columns: &[Placed<T>], number: usize) -> (&T, usize) {
    let placed = &columns[columns.partition_point(|placed| placed.first <= number) - 1];
    (&placed.column, number - placed.first)
}
