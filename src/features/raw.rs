//! The encoder of weights that were set by hand, which takes every value as it was sent.

use std::collections::{BTreeMap, BTreeSet};

use super::blocks::{Block, Categories, IndexSet, Indices, Numbers, Weighting, Words};
use super::{Encoder, Feature, Grain, Part, Splitter, Tokenizer};
use crate::data::{Kind, Limits, Role, Schema, VALUES, check_name, natural_order};
use crate::error::{Invalid, Result, refuse};

/// What `count` unnamed weights multiply: a schema's numbers and vectors in order, or the vector
/// "values" if it has no columns.
pub fn implied_features(schema: &Schema, count: usize) -> Result<Vec<Feature>, Invalid> {
    let fallback = Schema::from([(VALUES.into(), Kind::Vector(count))]);
    let mut columns: Vec<_> = if schema.is_empty() { &fallback } else { schema }.iter().collect();
    columns.sort_by(|(a, _), (b, _)| natural_order(a, b));
    let mut features = Vec::new();
    for (column, &kind) in columns {
        for position in 0..kind.width() {
            features.push(Feature { column: column.clone(), part: Part::number(kind, position) });
        }
    }
    if features.len() != count {
        let problem = format!(
            "have {count} weights, but the model's columns hold {} numbers; send one for each, or \
             name the `features`",
            features.len()
        );
        return Err(Invalid::field("planes", problem));
    }
    Ok(features)
}

/// A vector is as wide as `schema` says, or else as its last position needs.
pub fn raw_encoder(
    features: &[Feature],
    schema: &Schema,
    tokenizer: Tokenizer,
    limits: &Limits,
) -> Result<Encoder> {
    let mut columns = BTreeMap::<&str, Vec<&Part>>::new();
    for feature in features {
        columns.entry(&feature.column).or_default().push(&feature.part);
    }
    limits.columns.check(columns.len())?;
    let mut blocks = Vec::new();
    for (column, parts) in columns {
        check_name(column)
            .map_err(|problem| Invalid::column(column, format!("its name {problem}")))?;
        let known_width = schema.get(column).map_or(0, |kind| kind.width());
        blocks.push(raw_block(column, &parts, known_width, tokenizer)?);
    }
    limits.width.check(blocks.iter().filter(|block| block.is_dense()).map(Block::len).sum())?;
    Ok(Encoder::new(blocks))
}

fn raw_block(
    column: &str,
    parts: &[&Part],
    known_width: usize,
    tokenizer: Tokenizer,
) -> Result<Block> {
    let mut strings = BTreeSet::new();
    let mut numbers = BTreeSet::new();
    for part in parts {
        let is_new = match part {
            Part::Whole => numbers.insert(0),
            Part::Position(position) => numbers.insert(*position as u64),
            Part::Index(index) => numbers.insert(*index),
            Part::Category(string) | Part::Word(string) => strings.insert(string),
            Part::Phrase(_)
            | Part::Characters(_)
            | Part::Cell(_)
            | Part::Calendar(_)
            | Part::Condition(_) => {
                refuse!(Invalid::column(column, "it has a feature that is not a raw one"))
            }
        };
        if !is_new || std::mem::discriminant(*part) != std::mem::discriminant(parts[0]) {
            refuse!(Invalid::column(column, "its features repeat or are of mixed kinds"));
        }
    }
    let column = column.to_owned();
    Ok(match parts[0] {
        Part::Position(_) => {
            let width = numbers.last().map_or(0, |&last| last as usize + 1).max(known_width);
            Block::Numbers(Numbers::raw(column, Kind::Vector(width)))
        }
        Part::Index(_) => {
            let indices = IndexSet::new(numbers.into_iter().collect());
            Block::Indices(Indices { column, indices, is_scaled: false, divisors: Vec::new() })
        }
        Part::Category(_) => Block::Categories(Categories::new(
            column,
            strings.into_iter().collect(),
            Role::Category,
        )),
        Part::Word(_) => Block::Words(Words {
            column,
            splitter: Splitter { tokenizer, grain: Grain::Words },
            terms: strings.into_iter().collect(),
            weighting: Weighting::Counts,
        }),
        _ => Block::Numbers(Numbers::raw(column, Kind::Number)),
    })
}
