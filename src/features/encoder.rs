//! The one path from a batch to rows of features, for training, validation, `Learn` and `Predict`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::blocks::{
    BLOCK_ROWS, Block, Categories, Conditions, Dates, Grid, Indices, Numbers, Rescaling, Routes,
    Scratch, Words,
};
use super::layout::{Layout, Location, PlacedBlock};
use super::{Affine, Feature, Grain, Level, Part, Splitter, Tokenizer, Vocabulary};
use crate::data::{Batch, Kind, Role, Schema, TEXT, Values, check_name, natural_order, plain};
use crate::error::Invalid;
use crate::kernel::{RowBuffer, Widths};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "StoredEncoder")]
pub struct Encoder {
    blocks: Vec<Block>,
    /// For an encoder that began empty, and so takes columns as they come.
    new_columns: Option<NewColumns>,
    layout: Layout,
    schema: Schema,
}

/// How to read the columns that join an encoder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewColumns {
    pub level: Level,
    pub roles: BTreeMap<String, Role>,
}

impl NewColumns {
    fn block(&self, name: &str, kind: Kind) -> Block {
        let column = name.to_owned();
        let is_scaled = self.level != Level::Raw;
        let grain = match (kind, self.roles.get(name)) {
            (_, Some(Role::Date)) => return Block::Dates(Dates::cyclic(column, kind)),
            (Kind::Number | Kind::Vector(_), _) => {
                return Block::Numbers(Numbers::empty(column, kind, is_scaled));
            }
            (Kind::Sparse, _) => return Block::Indices(Indices::empty(column, is_scaled)),
            (Kind::String, Some(&role @ (Role::Category | Role::Exact))) => {
                return Block::Categories(Categories::new(column, Vocabulary::default(), role));
            }
            (Kind::String, None) if name != TEXT => Grain::ValueAndPhrases,
            (Kind::String, _) if is_scaled => Grain::Phrases,
            (Kind::String, _) => Grain::Words,
        };
        let splitter = Splitter { tokenizer: Tokenizer::Unicode, grain };
        Block::Words(Words::empty(column, splitter, is_scaled))
    }
}

/// A batch, with its columns matched to an encoder's blocks and checked.
pub struct Binding<'a> {
    batch: &'a Batch,
    /// What each block reads.
    columns: Vec<[Option<&'a Values>; 2]>,
    sparse_blocks: Vec<usize>,
    /// The blocks whose scaling follows the rows.
    running_blocks: Vec<usize>,
    /// The batch's columns that are yet to join the encoder.
    new_columns: Vec<usize>,
    /// The blocks that met unknown terms in the last row that was encoded.
    lacking_blocks: Vec<usize>,
    scratch: Scratch,
    routes: Routes,
    /// For a caller that sums them by itself.
    pub skips_conditions: bool,
}

impl<'a> Binding<'a> {
    fn push(&mut self, block: &Block) {
        let number = self.columns.len();
        let column = self.batch.column(block.column());
        let second_column = block.second_column().and_then(|name| self.batch.column(name));
        self.columns.push([column, second_column]);
        if !block.is_dense() {
            self.sparse_blocks.push(number);
        }
        if block.follows_rows() {
            self.running_blocks.push(number);
        }
    }

    /// Whether [`Encoder::observe`] could do anything with the last row that was encoded.
    pub fn has_news(&self) -> bool {
        !self.lacking_blocks.is_empty()
            || !self.running_blocks.is_empty()
            || !self.new_columns.is_empty()
    }
}

/// What a row did to an encoder.
#[derive(Default)]
pub struct Observed {
    /// Whether the row now has other features.
    pub is_changed: bool,
    pub rescalings: Vec<Rescaling>,
}

impl Encoder {
    /// The blocks of whole columns go in the order of their names, and grids after them.
    pub fn new(mut blocks: Vec<Block>) -> Self {
        blocks.sort_by(|a, b| match (a, b) {
            (Block::Grid(_), _) | (_, Block::Grid(_)) => {
                matches!(a, Block::Grid(_)).cmp(&matches!(b, Block::Grid(_)))
            }
            _ => natural_order(a.column(), b.column()),
        });
        let mut encoder = Self::without_blocks(None);
        for block in blocks {
            encoder.push(block);
        }
        encoder
    }

    /// For one that a job has fitted. The conditions' features come after all the others.
    pub fn with_conditions(&self, conditions: Conditions) -> Self {
        let mut encoder = self.clone();
        encoder.push(Block::Conditions(Arc::new(conditions)));
        encoder
    }

    /// One that takes columns as they come.
    pub fn empty(new_columns: NewColumns) -> Self {
        Self::without_blocks(Some(new_columns))
    }

    fn without_blocks(new_columns: Option<NewColumns>) -> Self {
        Self { blocks: Vec::new(), new_columns, layout: Layout::default(), schema: Schema::new() }
    }

    /// From parts that were stored. `added` is the block of each sparse feature that was not fitted.
    pub fn assemble(
        blocks: Vec<Block>,
        added: &[u32],
        new_columns: Option<NewColumns>,
    ) -> Result<Self, &'static str> {
        const UNSOUND: &str = "the encoder's parts do not fit together";
        let mut schema = Schema::new();
        for block in blocks.iter().filter(|block| !matches!(block, Block::Grid(_))) {
            if !block.is_sound() || check_name(block.column()).is_err() {
                return Err(UNSOUND);
            }
            if *schema.entry(block.column().into()).or_insert(block.kind()) != block.kind() {
                return Err(UNSOUND);
            }
        }
        let layout = Layout::with_added(&blocks, added).ok_or(UNSOUND)?;
        let encoder = Self { blocks, new_columns, layout, schema };
        let fits = |grid: &Grid| {
            grid.axes().all(|axis| axis.is_sound() && axis.input.fits(&encoder.schema))
        };
        if !encoder.grids().all(|(_, grid)| fits(grid)) {
            return Err(UNSOUND);
        }
        Ok(encoder)
    }

    fn push(&mut self, block: Block) {
        self.schema.insert(block.column().into(), block.kind());
        self.layout.push(&block, block.len());
        self.blocks.push(block);
    }

    /// The columns that it reads.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn widths(&self) -> Widths {
        self.layout.widths
    }

    pub fn feature_count(&self) -> usize {
        self.widths().total()
    }

    pub fn blocks(&self) -> impl Iterator<Item = PlacedBlock<'_>> {
        let placements = &self.layout.placements;
        self.blocks
            .iter()
            .zip(placements)
            .map(|(block, placement)| PlacedBlock { block, placement })
    }

    /// Each grid, after the number of its first feature.
    pub fn grids(&self) -> impl Iterator<Item = (usize, &Grid)> {
        self.blocks().filter_map(|PlacedBlock { block, placement }| match block {
            Block::Grid(grid) => Some((self.widths().dense + placement.first, grid)),
            _ => None,
        })
    }

    /// Its conditions, after the number of their first feature.
    pub fn conditions(&self) -> Option<(usize, &Conditions)> {
        let Block::Conditions(conditions) = self.blocks.last()? else { return None };
        Some((self.widths().dense + self.layout.placements.last()?.first, conditions))
    }

    pub fn began_empty(&self) -> bool {
        self.new_columns.is_some()
    }

    /// Whether its features are of about size 1.
    pub fn is_scaled(&self) -> bool {
        self.new_columns.as_ref().is_none_or(|new_columns| new_columns.level != Level::Raw)
            && self.blocks.iter().all(Block::is_scaled)
    }

    /// Whether both give every row the same features.
    pub fn is_same(&self, other: &Self) -> bool {
        let stored = |encoder| rmp_serde::to_vec(encoder).ok();
        std::ptr::eq(self, other) || stored(self).is_some_and(|ours| Some(ours) == stored(other))
    }

    /// How it reads each column of strings or codes, where that is settled.
    pub fn roles(&self) -> BTreeMap<String, Role> {
        let mut roles = BTreeMap::new();
        for block in &self.blocks {
            let role = match block {
                Block::Categories(categories) => categories.role,
                Block::Dates(_) => Role::Date,
                Block::Words(words) if words.splitter.grain != Grain::ValueAndPhrases => Role::Text,
                _ => continue,
            };
            roles.insert(block.column().into(), role);
        }
        roles
    }

    /// How much more work than a copy encoding is, for each four bytes of a batch.
    pub fn effort(&self) -> usize {
        let has_characters = self.blocks.iter().any(
            |block| matches!(block, Block::Words(words) if words.splitter.grain == Grain::Characters),
        );
        let has_grown = !self.layout.added.is_empty();
        64 * usize::from(has_characters)
            + 8 * (usize::from(has_grown) + self.grids().take(2).count())
    }

    /// Finds any fault that encoding some rows could meet. A column that the batch lacks is missing.
    pub fn bind<'a>(&self, batch: &'a Batch, rows: Range<usize>) -> Result<Binding<'a>, Invalid> {
        let mut binding = Binding {
            batch,
            columns: Vec::with_capacity(self.blocks.len()),
            sparse_blocks: Vec::new(),
            running_blocks: Vec::new(),
            new_columns: Vec::new(),
            lacking_blocks: Vec::new(),
            scratch: Scratch::default(),
            routes: Routes::default(),
            skips_conditions: false,
        };
        for (number, block) in self.blocks.iter().enumerate() {
            binding.push(block);
            let [values, _] = binding.columns[number];
            if let Some(values) = values {
                let admitted = block.kind().admit(block.column(), values.kind());
                admitted.map_err(|fault| batch.locate(fault))?;
            }
            if let Block::Numbers(numbers) = block {
                numbers.check(values.and_then(Values::dense), rows.clone())?;
            }
        }
        if self.began_empty() {
            let is_new = |&at: &usize| !self.schema.contains_key(&batch.columns()[at].name);
            binding.new_columns = (0..batch.columns().len()).filter(is_new).collect();
        }
        Ok(binding)
    }

    /// Appends all of a batch's rows to a buffer of its dense width.
    pub fn encode(&self, batch: &Batch, out: &mut RowBuffer) -> Result<(), Invalid> {
        let rows = 0..batch.rows();
        if !rows.is_empty() {
            self.encode_rows(&mut self.bind(batch, rows.clone())?, rows, out);
        }
        Ok(())
    }

    pub fn encode_rows(&self, binding: &mut Binding, rows: Range<usize>, out: &mut RowBuffer) {
        let Binding { batch, columns, sparse_blocks, lacking_blocks, scratch, routes, .. } =
            binding;
        let dense = out.grow(rows.len());
        for (PlacedBlock { block, placement }, [values, _]) in self.blocks().zip(&*columns) {
            if let Block::Numbers(numbers) = block
                && let Some(values) = values.and_then(Values::dense)
            {
                let out = &mut dense[placement.first..];
                numbers.encode(values, rows.clone(), out, self.widths().dense);
            }
        }
        if sparse_blocks.is_empty() {
            return;
        }
        let conditions = self.conditions().filter(|_| !binding.skips_conditions);
        for (nth, row) in rows.clone().enumerate() {
            lacking_blocks.clear();
            out.push_sparse(|entries| {
                for &number in &*sparse_blocks {
                    let start = entries.len();
                    if self.blocks[number].encode_sparse(columns[number], row, scratch, entries) {
                        lacking_blocks.push(number);
                    }
                    self.layout.placements[number].place(&mut entries[start..]);
                }
                if let Some((first, conditions)) = conditions {
                    if nth % BLOCK_ROWS == 0 {
                        routes.bin(conditions, batch, row..rows.end.min(row + BLOCK_ROWS));
                    }
                    routes.encode(
                        conditions,
                        nth % BLOCK_ROWS,
                        (first - self.widths().dense) as u32,
                        entries,
                    );
                }
            });
        }
    }

    /// Takes in what is new in the row that was last encoded: columns, terms and the size of numbers.
    pub fn observe(&mut self, binding: &mut Binding, row: usize) -> Observed {
        let widths = self.widths();
        let mut observed = Observed::default();
        self.add_columns(binding, row);
        for &number in &binding.lacking_blocks {
            if let [Some(values), _] = binding.columns[number] {
                self.add_terms(number, values, row, &mut binding.scratch);
            }
        }
        for &number in &binding.running_blocks {
            let [Some(values), _] = binding.columns[number] else { continue };
            // A column that is missing from a row must count as one that the batch lacks.
            if !values.is_present(row) {
                continue;
            }
            let first = self.layout.placements[number].first;
            match (&mut self.blocks[number], values.dense()) {
                (Block::Numbers(numbers), Some(values)) => {
                    observed.is_changed |= numbers.observe(values, row, |rescaling| {
                        let feature = first + rescaling.feature;
                        observed.rescalings.push(Rescaling { feature, ..rescaling });
                    });
                }
                (Block::Running(running), _) => running.observe(values, row),
                _ => {}
            }
        }
        observed.is_changed |= self.widths() != widths;
        observed
    }

    fn add_columns(&mut self, binding: &mut Binding, row: usize) {
        let columns = binding.batch.columns();
        let present = binding.new_columns.extract_if(.., |at| columns[*at].values.is_present(row));
        for at in present.collect::<Vec<_>>() {
            let Some(new_columns) = &self.new_columns else { return };
            let block = new_columns.block(&columns[at].name, columns[at].values.kind());
            if !block.is_dense() {
                binding.lacking_blocks.push(self.blocks.len());
            }
            binding.push(&block);
            self.push(block);
        }
    }

    fn add_terms(&mut self, number: usize, values: &Values, row: usize, scratch: &mut Scratch) {
        let (earlier, rest) = self.blocks.split_at_mut(number);
        let Some((block, later)) = rest.split_first_mut() else { return };
        let siblings = self.layout.blocks_of(block.column());
        let is_taken = |part: &Part| {
            siblings.iter().any(|&sibling| match sibling.checked_sub(number) {
                None => earlier[sibling].id(part).is_some(),
                Some(0) => false,
                Some(ahead) => later[ahead - 1].id(part).is_some(),
            })
        };
        block.observe_terms(values, row, scratch, is_taken);
        for _ in self.layout.placements[number].len()..block.len() {
            self.layout.add_feature(number);
        }
    }

    /// No fewer than the features that a batch could add.
    pub fn most_new_features(&self, batch: &Batch) -> usize {
        let mut most = 0;
        for column in batch.columns() {
            let is_new = !self.schema.contains_key(&column.name);
            let new_dates = if is_new { Dates::MOST_FEATURES } else { 0 };
            most += match &column.values {
                // Each byte may begin a word and a pair.
                Values::Strings(strings) => 2 * strings.bytes() + new_dates,
                Values::Sparse(sparse) => sparse.values().len(),
                Values::Numbers(numbers) if self.has_codes(&column.name) => numbers.len(),
                _ if !is_new => 0,
                dense => dense.kind().width(),
            };
        }
        most
    }

    fn has_codes(&self, column: &str) -> bool {
        self.layout
            .blocks_of(column)
            .iter()
            .any(|&number| matches!(self.blocks[number], Block::Categories(_)))
    }

    /// The value of a number's own feature.
    pub fn encode_number(&self, feature: usize, sent: f64) -> f64 {
        let Location { block, id } = self.layout.locate(feature);
        let held = match &self.blocks[block] {
            Block::Numbers(Numbers { bounds: Some(bounds), .. }) => bounds.hold(id, sent),
            _ => sent,
        };
        self.blocks[block].scaling(id).apply(held)
    }

    pub fn feature(&self, number: usize) -> Feature {
        let Location { block, id } = self.layout.locate(number);
        self.blocks[block].feature(id)
    }

    pub fn scaling(&self, number: usize) -> Affine {
        let Location { block, id } = self.layout.locate(number);
        self.blocks[block].scaling(id)
    }

    /// The value of a feature that users know as 1. A condition's is less, for the sake of training.
    pub fn unit(&self, number: usize) -> f64 {
        match self.conditions() {
            Some((first, all)) if (first..first + all.len()).contains(&number) => {
                all.value().into()
            }
            _ => 1.0,
        }
    }

    /// The block that a feature belongs to.
    pub fn block_of(&self, number: usize) -> &Block {
        &self.blocks[self.layout.locate(number).block]
    }

    /// The number of a feature, if the encoder has it.
    pub fn number(&self, feature: &Feature) -> Option<usize> {
        self.layout.blocks_of(&feature.column).iter().find_map(|&number| {
            let block = &self.blocks[number];
            let index = self.layout.placements[number].index(block.id(&feature.part)?);
            Some(if block.is_dense() { index } else { self.widths().dense + index })
        })
    }

    /// The numbers of the features that may have an offset.
    pub fn centred_features(&self) -> Vec<usize> {
        let dense = self.widths().dense;
        let mut numbers: Vec<_> = (0..dense).collect();
        for PlacedBlock { block, placement } in self.blocks() {
            if matches!(block, Block::Running(_)) && block.kind() != Kind::Sparse {
                numbers.extend((0..placement.len()).map(|id| dense + placement.index(id)));
            }
        }
        numbers
    }
}

/// The layout and the schema follow from these.
#[derive(Serialize, Deserialize)]
struct StoredEncoder<'a> {
    blocks: Cow<'a, [Block]>,
    #[serde(with = "plain")]
    added: Cow<'a, [u32]>,
    new_columns: Option<NewColumns>,
}

impl Serialize for Encoder {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = StoredEncoder {
            blocks: Cow::Borrowed(&self.blocks),
            added: Cow::Borrowed(&self.layout.added),
            new_columns: self.new_columns.clone(),
        };
        stored.serialize(serializer)
    }
}

impl TryFrom<StoredEncoder<'_>> for Encoder {
    type Error = &'static str;

    fn try_from(stored: StoredEncoder) -> Result<Self, Self::Error> {
        Self::assemble(stored.blocks.into_owned(), &stored.added, stored.new_columns)
    }
}
