//! Fits an encoder in one pass over the samples.

use rayon::prelude::*;

use super::categories::Categories;
use super::encoder::{SparseColumn, Terms};
use super::indices::{IndexSurvey, SparseIndices};
use super::numbers::{Moments, NumberColumn};
use super::vocabulary::TermCounts;
use super::words::Words;
use super::{Encoder, FeatureSpec, Level, Tokenizer, roles};
use crate::data::{BLOCK_ROWS, Kind, Role, Samples, Schema, Values, ranges};
use crate::error::Result;

/// The samples are surveyed in this many stripes, whatever the number of threads, so that sums are
/// always taken in one order.
const STRIPES: usize = 8;

/// What is being gathered about one column.
enum Survey {
    Nothing,
    Moments(Moments),
    Categories(TermCounts),
    Words(Tokenizer, TermCounts),
    Indices(IndexSurvey),
}

impl Survey {
    fn see(&mut self, values: &Values) {
        match (self, values) {
            (
                Self::Moments(moments),
                Values::Numbers(numbers) | Values::Vectors { numbers, .. },
            ) => {
                moments.see(numbers);
            }
            (Self::Categories(counts), Values::Strings(values)) => {
                Categories::count(counts, values)
            }
            (Self::Words(tokenizer, counts), Values::Strings(texts)) => {
                Words::count(*tokenizer, counts, texts);
            }
            (Self::Indices(indices), Values::Sparse(sparse)) => indices.see(sparse),
            _ => {}
        }
    }

    fn merge(&mut self, other: Self) {
        match (self, other) {
            (Self::Moments(ours), Self::Moments(theirs)) => ours.merge(theirs),
            (Self::Categories(ours), Self::Categories(theirs))
            | (Self::Words(_, ours), Self::Words(_, theirs)) => ours.merge(theirs),
            (Self::Indices(ours), Self::Indices(theirs)) => ours.merge(theirs),
            _ => {}
        }
    }
}

impl Encoder {
    pub fn fit(samples: &dyn Samples, schema: &Schema, spec: &FeatureSpec) -> Result<Self> {
        let level = spec.level.unwrap_or(Level::Standard);
        let columns: Vec<_> =
            schema.iter().filter(|(name, _)| !spec.ignored.contains(*name)).collect();
        let undecided: Vec<_> = columns
            .iter()
            .filter(|&&(name, &kind)| kind == Kind::String && !spec.roles.contains_key(name))
            .map(|(name, _)| name.as_str())
            .collect();
        let mut roles = roles::infer(samples, &undecided)?;
        roles.extend(spec.roles.clone());

        let begin = |&(name, &kind): &(&String, &Kind)| match (kind, roles.get(name)) {
            (Kind::Sparse, _) => Survey::Indices(IndexSurvey::new(samples.rows(), level)),
            (Kind::String, Some(Role::Text)) => {
                Survey::Words(spec.tokenizer.unwrap_or_default(), TermCounts::default())
            }
            (Kind::String, _) => Survey::Categories(TermCounts::default()),
            _ if level == Level::Raw => Survey::Nothing,
            _ => Survey::Moments(Moments::new(kind.width())),
        };
        let survey = |stripe| {
            let mut surveys: Vec<_> = columns.iter().map(begin).collect();
            if surveys.iter().any(|survey| !matches!(survey, Survey::Nothing)) {
                samples.scan(stripe, &mut |batch| {
                    for ((name, _), survey) in columns.iter().zip(&mut surveys) {
                        batch.column(name).into_iter().for_each(|values| survey.see(values));
                    }
                    Ok(())
                })?;
            }
            Ok(surveys)
        };
        let stripe_rows = samples.rows().div_ceil(STRIPES).next_multiple_of(BLOCK_ROWS);
        let stripes: Vec<_> =
            ranges(samples.rows(), stripe_rows).into_par_iter().map(survey).collect();
        let merged =
            stripes.into_iter().collect::<Result<Vec<_>>>()?.into_iter().reduce(|mut all, more| {
                all.iter_mut().zip(more).for_each(|(all, more)| all.merge(more));
                all
            });

        let (mut dense, mut sparse) = (Vec::new(), Vec::new());
        for ((name, &kind), survey) in columns.into_iter().zip(merged.unwrap_or_default()) {
            let mut add_dense =
                |scaling| dense.push(NumberColumn { name: name.clone(), kind, scaling });
            let mut add_sparse = |terms| sparse.push(SparseColumn { name: name.clone(), terms });
            match survey {
                Survey::Nothing => add_dense(None),
                Survey::Moments(moments) => add_dense(Some(moments.scaling())),
                Survey::Categories(counts) => {
                    add_sparse(Terms::Categories(Categories::fit(&counts)))
                }
                Survey::Words(tokenizer, counts) => {
                    add_sparse(Terms::Words(Words::fit(tokenizer, &counts, level)));
                }
                Survey::Indices(indices) => {
                    add_sparse(Terms::Indices(SparseIndices::fit(indices)));
                }
            }
        }
        Ok(Self::new(dense, sparse))
    }
}
