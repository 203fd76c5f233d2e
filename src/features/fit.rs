//! Fits an encoder in one pass over the samples, and one more for any grids.

use std::ops::Range;

use rayon::prelude::*;

use super::blocks::{Block, Categories, Grid, IndexSurvey, Indices, Numbers, Words};
use super::scaling::Moments;
use super::term_counts::TermCounts;
use super::{Encoder, FeatureSpec, Grain, Level, Splitter};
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
            survey.gathered.merge(more.gathered);
        }
    }

    let level = spec.level.unwrap_or(Level::Standard);
    let mut blocks: Vec<_> =
        surveys.into_iter().map(|survey| survey.into_block(level, most_ngrams)).collect();
    let earlier_grids: Vec<_> = earlier.iter().flat_map(|earlier| earlier.grids()).collect();
    for grid in Grid::fit_all(samples, schema, spec)? {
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
            surveys.extend(blocks.into_iter().map(|gathered| Survey { column, kind, gathered }));
        }
    }
    if surveys.iter().all(|survey| matches!(survey.gathered, Gathered::Nothing)) {
        return Ok(surveys);
    }
    let mut in_stripe = 0;
    samples.scan(rows, &mut |batch| {
        for survey in &mut surveys {
            if let Some(values) = batch.column(survey.column) {
                survey.gathered.add(values);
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
    gathered: Gathered,
}

impl Survey<'_> {
    fn into_block(self, level: Level, most_ngrams: usize) -> Block {
        let column = self.column.to_owned();
        match self.gathered {
            Gathered::Nothing => Block::Numbers(Numbers::raw(column, self.kind)),
            Gathered::Moments(moments) => Block::Numbers(Numbers::fit(column, self.kind, &moments)),
            Gathered::Categories(counts) => Block::Categories(Categories::fit(column, &counts)),
            Gathered::Words(splitter, counts) => {
                Block::Words(Words::fit(column, splitter, &counts, level, most_ngrams))
            }
            Gathered::Indices(survey) => Block::Indices(Indices::fit(column, survey)),
        }
    }
}

enum Gathered {
    Nothing,
    Moments(Moments),
    Categories(TermCounts),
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
            (Kind::String, _) => vec![Self::Categories(TermCounts::default())],
            _ if level == Level::Raw => vec![Self::Nothing],
            _ => vec![Self::Moments(Moments::new(kind.width()))],
        }
    }

    fn add(&mut self, values: &Values) {
        match (self, values) {
            (
                Self::Moments(moments),
                Values::Numbers(numbers) | Values::Vectors { numbers, .. },
            ) => {
                moments.add_column(numbers);
            }
            (Self::Categories(counts), Values::Strings(values)) => {
                Categories::count(counts, values)
            }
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
            Self::Nothing | Self::Moments(_) => 0,
            Self::Categories(counts) | Self::Words(_, counts) => counts.len(),
            Self::Indices(indices) => indices.hashed(),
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
