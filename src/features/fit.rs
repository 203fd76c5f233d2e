//! Fits an encoder in one pass over the samples.

use rayon::prelude::*;

use super::categories::Categories;
use super::encoder::{SparseColumn, Terms};
use super::grid::Grid;
use super::index_survey::IndexSurvey;
use super::indices::SparseIndices;
use super::ngrams::{Grain, Splitter};
use super::numbers::{Moments, NumberColumn};
use super::term_counts::TermCounts;
use super::words::Words;
use super::{Encoder, FeatureSpec, Level};
use crate::data::{BLOCK_ROWS, Kind, Role, Samples, Schema, Values, limits, ranges};
use crate::error::Result;

/// The samples are surveyed in this many stripes, whatever the number of threads, so that sums are
/// always taken in one order.
const STRIPES: usize = 8;

/// How many weights the phrases may take, and how many the runs of characters. The rarest go.
const NGRAM_WEIGHTS: usize = 1 << 23;

/// What is being gathered about one column.
enum Survey {
    Nothing,
    Moments(Moments),
    Categories(TermCounts),
    Words(Vec<(Splitter, TermCounts)>),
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
            (Self::Words(grains), Values::Strings(texts)) => {
                grains
                    .iter_mut()
                    .for_each(|(splitter, counts)| Words::count(*splitter, counts, texts));
            }
            (Self::Indices(indices), Values::Sparse(sparse)) => indices.see(sparse),
            _ => {}
        }
    }

    /// At least how many distinct terms it has met.
    fn terms(&self) -> usize {
        match self {
            Self::Nothing | Self::Moments(_) => 0,
            Self::Categories(counts) => counts.len(),
            Self::Words(grains) => grains.iter().map(|(_, counts)| counts.len()).sum(),
            Self::Indices(indices) => indices.hashed(),
        }
    }

    fn merge(&mut self, other: Self) {
        match (self, other) {
            (Self::Moments(ours), Self::Moments(theirs)) => ours.merge(theirs),
            (Self::Categories(ours), Self::Categories(theirs)) => ours.merge(theirs),
            (Self::Words(ours), Self::Words(theirs)) => {
                ours.iter_mut().zip(theirs).for_each(|((_, ours), (_, theirs))| ours.merge(theirs));
            }
            (Self::Indices(ours), Self::Indices(theirs)) => ours.merge(theirs),
            _ => {}
        }
    }
}

impl Encoder {
    /// The more `planes` there are to be, the fewer n-grams are kept.
    pub fn fit(
        samples: &dyn Samples,
        schema: &Schema,
        spec: &FeatureSpec,
        planes: usize,
    ) -> Result<Self> {
        let spec = &spec.with_roles(samples, schema)?;
        let level = spec.level.unwrap_or(Level::Standard);
        let columns: Vec<_> =
            schema.iter().filter(|(name, _)| !spec.ignored.contains(*name)).collect();
        let grains: &[_] = if spec.ngrams == Some(true) {
            &[Grain::Phrases, Grain::Characters]
        } else {
            &[Grain::Words]
        };
        let texts = spec.roles.values().filter(|&&role| role == Role::Text).count();
        let most_ngrams = (NGRAM_WEIGHTS / planes.max(8) / texts.max(1)).max(1024);

        let begin = |&(name, &kind): &(&String, &Kind)| match (kind, spec.roles.get(name)) {
            (Kind::Sparse, _) => Survey::Indices(IndexSurvey::new(samples.rows(), level)),
            (Kind::String, Some(Role::Text)) => {
                let begin = |&grain| {
                    (
                        Splitter { tokenizer: spec.tokenizer.unwrap_or_default(), grain },
                        TermCounts::default(),
                    )
                };
                Survey::Words(grains.iter().map(begin).collect())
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
                    limits::FEATURES.check(surveys.iter().map(Survey::terms).sum())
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
                Survey::Words(grains) => {
                    let fit = |(splitter, counts)| {
                        Terms::Words(Words::fit(splitter, &counts, level, most_ngrams))
                    };
                    grains.into_iter().map(fit).for_each(add_sparse);
                }
                Survey::Indices(indices) => {
                    add_sparse(Terms::Indices(SparseIndices::fit(indices)));
                }
            }
        }
        Ok(Self::new(dense, sparse, Grid::fit_all(samples, schema, spec)?))
    }
}
