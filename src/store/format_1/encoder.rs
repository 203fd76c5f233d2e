//! Format 1's encoder. Its features keep their values and their order in a row, and so do the scores.

use serde::Deserialize;

use crate::data::{Kind, Role, plain};
use crate::features::blocks::{
    Block, Categories, Grid, IndexSet, Indices, Numbers, Running, Weighting, Welford, Words,
};
use crate::features::{
    self, Grain, NewColumns, Scaling, Spellings, Splitter, Tokenizer, Vocabulary,
};

#[derive(Deserialize)]
pub struct Encoder {
    dense: Vec<Placed<NumberColumn>>,
    sparse: Vec<Placed<SparseColumn>>,
    grids: Vec<Placed<Grid>>,
    growth: Growth,
}

#[derive(Deserialize)]
struct Placed<T> {
    column: T,
}

#[derive(Deserialize)]
struct NumberColumn {
    name: String,
    kind: Kind,
    scaling: Option<Scaling>,
}

#[derive(Deserialize)]
struct SparseColumn {
    name: String,
    terms: Terms,
}

#[derive(Deserialize)]
enum Terms {
    Categories {
        values: Vocabulary,
    },
    Words {
        splitter: Splitter,
        words: Vocabulary,
        #[serde(with = "plain", rename = "rarities")]
        idf: Vec<f32>,
    },
    Indices {
        indices: IndexSet,
        #[serde(with = "plain")]
        divisors: Vec<f32>,
    },
}

/// The features that joined while it learned.
#[derive(Deserialize)]
struct Growth {
    opening: Option<NewColumns>,
    columns: Vec<GrowingColumn>,
    /// Each feature's column, and its number within that.
    origins: Vec<(u32, u32)>,
}

#[derive(Deserialize)]
struct GrowingColumn {
    name: String,
    reading: Reading,
    is_scaled: bool,
    /// Terms, or indices in decimal.
    keys: Vocabulary,
    statistics: Vec<Welford>,
}

#[derive(Deserialize)]
enum Reading {
    Numbers(Kind),
    Indices,
    Category,
    Text(Splitter),
    Either,
}

impl Encoder {
    pub fn convert(self) -> Result<features::Encoder, &'static str> {
        let mut blocks = Vec::new();
        for Placed { column: NumberColumn { name, kind, scaling } } in self.dense {
            let allows_missing = scaling.is_some();
            blocks.push(Block::Numbers(Numbers {
                scaling,
                allows_missing,
                ..Numbers::raw(name, kind)
            }));
        }
        blocks.extend(self.sparse.into_iter().map(|placed| placed.column.convert()));
        blocks.extend(self.grids.into_iter().map(|placed| Block::Grid(placed.column)));

        let Growth { opening, columns, origins } = self.growth;
        let began_empty = opening.is_some();
        let mut block_numbers = Vec::new();
        for column in columns {
            block_numbers.push(blocks.len() as u32);
            blocks.extend(column.convert(began_empty)?);
        }
        let added: Option<Vec<_>> = origins
            .iter()
            .map(|&(column, _)| block_numbers.get(column as usize).copied())
            .collect();
        features::Encoder::assemble(blocks, &added.ok_or("a feature has no column")?, opening)
    }
}

impl SparseColumn {
    fn convert(self) -> Block {
        let column = self.name;
        match self.terms {
            Terms::Categories { values } => categories(column, values),
            Terms::Words { splitter, words, idf } => {
                let weighting =
                    if idf.is_empty() { Weighting::Counts } else { Weighting::tf_idf(idf) };
                Block::Words(Words { column, splitter, terms: words, weighting })
            }
            Terms::Indices { indices, divisors } => Block::Indices(Indices {
                column,
                indices,
                is_scaled: !divisors.is_empty(),
                divisors,
            }),
        }
    }
}

impl GrowingColumn {
    fn convert(self, began_empty: bool) -> Result<Vec<Block>, &'static str> {
        let Self { name: column, reading, is_scaled, keys, statistics } = self;
        if !began_empty && keys.len() == 0 {
            return Ok(Vec::new());
        }
        let mut indices = IndexSet::new(Vec::new());
        let splitter = match reading {
            Reading::Category => {
                return Ok(vec![categories(column, keys)]);
            }
            Reading::Numbers(kind) => {
                return Ok(vec![Block::Running(Running {
                    column,
                    kind,
                    is_scaled,
                    indices,
                    statistics,
                })]);
            }
            Reading::Indices => {
                for key in keys.terms() {
                    indices.add(key.parse().map_err(|_| "an index is not a number")?);
                }
                let for_later_indices = Indices::empty(column.clone(), is_scaled);
                let running =
                    Running { column, kind: Kind::Sparse, is_scaled, indices, statistics };
                let mut blocks = vec![Block::Running(running)];
                if began_empty {
                    blocks.push(Block::Indices(for_later_indices));
                }
                return Ok(blocks);
            }
            Reading::Text(splitter) => splitter,
            Reading::Either => {
                Splitter { tokenizer: Tokenizer::Unicode, grain: Grain::ValueAndPhrases }
            }
        };
        let length = if began_empty { 6.0 } else { 1.0 };
        let weighting = if is_scaled { Weighting::Frequency { length } } else { Weighting::Counts };
        Ok(vec![Block::Words(Words { column, splitter, terms: keys, weighting })])
    }
}

/// They go on matching values exactly, since a stored version never changes its answers.
fn categories(column: String, values: Vocabulary) -> Block {
    let categories = Categories::new(column, values, Role::Category);
    Block::Categories(Categories { spellings: Spellings::new(false), ..categories })
}
