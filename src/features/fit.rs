//! Fits an encoder in one pass over the samples, and one more for any grids.

use std::ops::Range;

use rayon::prelude::*;

use super::blocks::{
    Block, Categories, DateSurvey, Dates, Grid, IndexSurvey, Indices, Numbers, Words,
};
use super::scaling::Moments;
use super::term_counts::TermCounts;
use super::wild_values::{self, Extremes};
use super::{Encoder, FeatureSpec, Grain, Level, Splitter, variants};
use crate::data::{Kind, Role, SCAN_ROWS, Samples, Schema, Values, ranges};
use crate::error::Result;

/// The samples are surveyed in this many stripes, whatever the number of threads, so that sums are
/// always taken in one order.
const STRIPES: usize = 8;

/// How many weights the phrases may take, and how many the runs of characters. The rarest go.
const NGRAM_WEIGHTS: usize = 1 << 23;

/// How many distinct terms one stripe of the samples has shown so far.
pub struct TermsMet {
    pub in_stripe: usize,
    /// How many of those are new since it last told.
    pub new: usize,
}

/// An error stops the fitting.
pub type AdmitTerms<'a> = &'a (dyn Fn(TermsMet) -> Result<()> + Sync);

/// The more `planes` there are to be, the fewer n-grams are kept. Where the grids of an `earlier`
/// encoder still suit the samples they are kept, so that its curves carry over exactly.
pub fn fit_encoder(
    samples: &dyn Samples,
    schema: &Schema,
    spec: &FeatureSpec,
    planes: usize,
    earlier: Option<&Encoder>,
    admit: AdmitTerms,
) -> Result<Encoder> {
    let spec = &spec.with_roles(samples, schema)?;
    let texts = spec.roles.values().filter(|&&role| role == Role::Text).count();
    let most_ngrams = (NGRAM_WEIGHTS / planes.max(8) / texts.max(1)).max(1024);

    let stripe_rows = samples.rows().div_ceil(STRIPES).next_multiple_of(SCAN_ROWS);
    let stripes: Vec<_> = ranges(samples.rows(), stripe_rows)
        .into_par_iter()
        .map(|rows| survey_stripe(samples, rows, schema, spec, admit))
        .collect();
    let mut stripes = stripes.into_iter();
    let mut surveys = stripes.next().transpose()?.unwrap_or_default();
    for stripe in stripes {
        for (survey, more) in surveys.iter_mut().zip(stripe?) {
            survey.rows += more.rows;
            survey.gathered.merge(more.gathered);
        }
    }

    let (mut blocks, mut extremes) = (Vec::new(), Vec::new());
    for survey in surveys {
        extremes.push(if let Gathered::Moments(_, extremes) = &survey.gathered {
            extremes.clone()
        } else {
            None
        });
        blocks.push(survey.into_block(samples, spec, most_ngrams)?);
    }
    wild_values::exclude(samples, &spec.vector_lengths, &mut blocks, &mut extremes)?;

    let categories = blocks.iter().filter_map(|block| match block {
        Block::Categories(categories) => Some(categories),
        _ => None,
    });
    let earlier_grids: Vec<_> = earlier.iter().flat_map(|earlier| earlier.grids()).collect();
    for grid in Grid::fit_all(samples, schema, spec, &Vec::from_iter(categories))? {
        let kept = earlier_grids.iter().find(|(_, earlier)| earlier.is_like(&grid));
        blocks.push(Block::Grid(kept.map_or(grid, |&(_, earlier)| earlier.clone())));
    }
    Ok(Encoder::new(blocks))
}

fn survey_stripe<'a>(
    samples: &dyn Samples,
    rows: Range<usize>,
    schema: &'a Schema,
    spec: &FeatureSpec,
    admit: AdmitTerms,
) -> Result<Vec<Survey<'a>>> {
    let mut surveys = Vec::new();
    for (column, &kind) in schema {
        if !spec.ignored.contains(column) {
            let blocks = Gathered::for_column(column, kind, spec, samples.rows());
            surveys.extend(blocks.into_iter().map(|gathered| Survey {
                column,
                kind,
                rows: 0,
                gathered,
            }));
        }
    }
    if surveys.iter().all(|survey| matches!(survey.gathered, Gathered::Nothing)) {
        return Ok(surveys);
    }
    let mut in_stripe = 0;
    samples.scan(rows, &mut |batch| {
        for survey in &mut surveys {
            survey.rows += batch.rows() as u64;
            if let Some(values) = batch.column(survey.column) {
                survey.gathered.add(values, batch.rows());
            }
        }
        let before = in_stripe;
        in_stripe = surveys.iter().map(|survey| survey.gathered.terms()).sum();
        admit(TermsMet { in_stripe, new: in_stripe.saturating_sub(before) })
    })?;
    Ok(surveys)
}

/// A block in the making.
struct Survey<'a> {
    column: &'a str,
    kind: Kind,
    /// With a value or without.
    rows: u64,
    gathered: Gathered,
}

impl Survey<'_> {
    fn into_block(
        self,
        samples: &dyn Samples,
        spec: &FeatureSpec,
        most_ngrams: usize,
    ) -> Result<Block> {
        let (column, kind) = (self.column.to_owned(), self.kind);
        Ok(match self.gathered {
            Gathered::Nothing => Block::Numbers(Numbers::raw(column, kind)),
            Gathered::Moments(moments, extremes) => {
                let bounds = extremes.as_ref().map(|extremes| Box::new(extremes.bounds()));
                let scaling = moments.scaling_to(spec.vector_lengths.get(&column).copied());
                Block::Numbers(Numbers { bounds, ..Numbers::scaled(column, kind, scaling) })
            }
            Gathered::Categories(role, mut counts) => {
                if role != Role::Exact && kind == Kind::String {
                    counts = variants::merge(samples, &column, counts)?;
                }
                let mut categories = Categories::fit(column, kind, role, &counts);
                if spec.is_robust() {
                    categories.fit_average(&counts, self.rows);
                }
                Block::Categories(categories)
            }
            Gathered::Words(splitter, counts) => {
                let level = spec.level.unwrap_or(Level::Standard);
                Block::Words(Words::fit(column, splitter, &counts, level, most_ngrams))
            }
            Gathered::Indices(survey) => Block::Indices(Indices::fit(column, survey)),
            Gathered::Dates(survey) => Block::Dates(Dates::fit(column, kind, &survey)),
        })
    }
}

enum Gathered {
    Nothing,
    Moments(Moments, Option<Extremes>),
    Categories(Role, TermCounts),
    Dates(Box<DateSurvey>),
    Words(Splitter, TermCounts),
    Indices(IndexSurvey),
}

impl Gathered {
    /// One for each block that the column is to have.
    fn for_column(column: &str, kind: Kind, spec: &FeatureSpec, rows: usize) -> Vec<Self> {
        let level = spec.level.unwrap_or(Level::Standard);
        let words = |grain| {
            let splitter = Splitter { tokenizer: spec.tokenizer.unwrap_or_default(), grain };
            Self::Words(splitter, TermCounts::default())
        };
        match (kind, spec.roles.get(column)) {
            (Kind::Sparse, _) => vec![Self::Indices(IndexSurvey::new(rows, level))],
            (Kind::String, Some(Role::Text)) if spec.ngrams == Some(true) => {
                vec![words(Grain::Phrases), words(Grain::Characters)]
            }
            (Kind::String, Some(Role::Text)) => vec![words(Grain::Words)],
            (_, Some(Role::Date)) => vec![Self::Dates(Box::new(DateSurvey::new(spec.day_first)))],
            (_, Some(&role)) => vec![Self::Categories(role, TermCounts::default())],
            _ if level == Level::Raw => vec![Self::Nothing],
            _ => {
                let extremes = spec.is_robust().then(|| Extremes::new(kind.width()));
                vec![Self::Moments(Moments::new(kind.width()), extremes)]
            }
        }
    }

    fn add(&mut self, values: &Values, rows: usize) {
        match (self, values) {
            (Self::Moments(moments, extremes), _) if let Some(numbers) = values.dense() => {
                moments.add_column(numbers);
                extremes.iter_mut().for_each(|extremes| extremes.add_column(numbers));
            }
            (Self::Categories(_, counts), _) => Categories::count(counts, values, rows),
            (Self::Dates(survey), _) => survey.add(values, rows),
            (Self::Words(splitter, counts), Values::Strings(texts)) => {
                Words::count(*splitter, counts, texts);
            }
            (Self::Indices(indices), Values::Sparse(sparse)) => indices.see(sparse),
            _ => {}
        }
    }

    /// At least how many distinct terms it has met.
    fn terms(&self) -> usize {
        match self {
            Self::Nothing | Self::Moments(..) | Self::Dates(_) => 0,
            Self::Categories(_, counts) | Self::Words(_, counts) => counts.len(),
            Self::Indices(indices) => indices.hashed(),
        }
    }

    fn merge(&mut self, other: Self) {
        match (self, other) {
            (Self::Moments(ours, our_extremes), Self::Moments(theirs, their_extremes)) => {
                ours.merge(theirs);
                if let (Some(ours), Some(theirs)) = (our_extremes, their_extremes) {
                    ours.merge(&theirs);
                }
            }
            (Self::Dates(ours), Self::Dates(theirs)) => ours.merge(*theirs),
            (Self::Categories(_, ours), Self::Categories(_, theirs))
            | (Self::Words(_, ours), Self::Words(_, theirs)) => ours.merge(theirs),
            (Self::Indices(ours), Self::Indices(theirs)) => ours.merge(theirs),
            _ => {}
        }
    }
}
