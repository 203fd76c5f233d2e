//! Features that join an encoder while it learns. They are sparse, and numbered in the order that
//! they were met, after all the others.
//!
//! A feature's value never depends on which others have joined, so joining changes no score.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ngrams::{Grain, Splitter};
use super::running::Running;
use super::vocabulary::Vocabulary;
use super::{Feature, Level, Part, Tokenizer};
use crate::data::{
    Batch, Float, Kind, Numbers, Role, Strings, TEXT, Values, widen, with_numbers, with_sparse,
};
use crate::kernel::{Entry, vectorised};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Growth {
    /// For an encoder that began empty, how the columns that join it are read.
    pub opening: Option<Opening>,
    pub columns: Vec<GrowingColumn>,
    /// Each feature's column, and its number within that.
    origins: Vec<(u32, u32)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opening {
    pub level: Level,
    pub roles: BTreeMap<String, Role>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GrowingColumn {
    pub name: String,
    reading: Reading,
    is_scaled: bool,
    /// Words and values, or positions and indices in decimal.
    keys: Vocabulary,
    ids: Vec<u32>,
    /// For each key of a column of numbers.
    statistics: Vec<Running>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Reading {
    Numbers(Kind),
    Indices,
    Category,
    Text(Splitter),
    /// One value cannot tell a category from a text, so a short one counts as both.
    Either,
}

impl GrowingColumn {
    pub fn new(name: &str, reading: Reading, is_scaled: bool) -> Self {
        let (keys, ids, statistics) = Default::default();
        Self { name: name.into(), reading, is_scaled, keys, ids, statistics }
    }

    pub fn kind(&self) -> Kind {
        match self.reading {
            Reading::Numbers(kind) => kind,
            Reading::Indices => Kind::Sparse,
            Reading::Category | Reading::Text(_) | Reading::Either => Kind::String,
        }
    }

    /// Passes each word, value or index that a row has, and its value. Returns how many there were.
    fn read(
        &self,
        values: &Values,
        row: usize,
        scratch: &mut [String; 2],
        mut emit: impl FnMut(&str, f64),
    ) -> usize {
        const PHRASES: Splitter = Splitter { tokenizer: Tokenizer::Unicode, grain: Grain::Phrases };
        let mut count = 0;
        let mut emit = |key: &str, value| {
            count += 1;
            emit(key, value);
        };
        match (self.reading, values) {
            (Reading::Indices, Values::Sparse(sparse)) => {
                with_sparse!(sparse, indices, numbers => {
                    // Looking up digits that have only just been written would stall on each.
                    let present = sparse.span(row).filter(|&at| numbers[at].narrow() != 0.0);
                    let mut keys = Strings::default();
                    present.clone().for_each(|at| keys.push(itoa::Buffer::new().format(widen(indices[at]))));
                    keys.iter().zip(present).for_each(|(key, at)| emit(key, numbers[at].wide()));
                })
            }
            (_, Values::Strings(strings)) if strings.get(row).is_empty() => {}
            (Reading::Category, Values::Strings(strings)) => emit(strings.get(row), 1.0),
            (Reading::Text(splitter), Values::Strings(strings)) => {
                splitter.split(strings.get(row), scratch, |term| emit(term, 1.0))
            }
            (Reading::Either, Values::Strings(strings)) => {
                let value = strings.get(row);
                if value.len() <= 32 {
                    emit(&format!("={value}"), 1.0);
                }
                if value.len() > 32 || value.contains(|c: char| c == ' ' || !c.is_ascii()) {
                    PHRASES.split(value, scratch, |term| emit(term, 1.0));
                }
            }
            _ => {}
        }
        count
    }

    fn find(&self, key: &str) -> Option<usize> {
        self.keys.id(key).map(|id| id as usize)
    }

    /// Appends a row's numbers, with 0 for a missing one. Their features are neighbours.
    #[inline(always)]
    fn encode_numbers(&self, numbers: &Numbers, row: usize, first: u32, entries: &mut Vec<Entry>) {
        let (start, width, first) = (entries.len(), self.statistics.len(), first + self.ids[0]);
        entries.resize(start + width, Entry { index: 0, value: 0.0 });
        let (entries, statistics) = (&mut entries[start..][..width], &self.statistics[..width]);
        with_numbers!(numbers, all => {
            let values = &all[row * width..][..width];
            for at in 0..width {
                let (sent, standard) = (values[at].wide(), statistics[at].standardise(values[at].wide()));
                let value = if self.is_scaled { standard } else { sent } as f32;
                let value = if value.is_nan() { 0.0 } else { value.clamp(f32::MIN, f32::MAX) };
                entries[at] = Entry { index: first + at as u32, value };
            }
        });
    }
}

impl Growth {
    pub fn len(&self) -> usize {
        self.origins.len()
    }

    pub fn is_sound(&self) -> bool {
        let fits = |column: &GrowingColumn| {
            let keys = if let Reading::Numbers(kind) = column.reading {
                kind.width()
            } else {
                column.keys.len()
            };
            let has_statistics = matches!(column.reading, Reading::Numbers(_) | Reading::Indices);
            let are_neighbours = column.ids.is_sorted_by(|a, b| a.checked_add(1) == Some(*b));
            (are_neighbours || !matches!(column.reading, Reading::Numbers(_)))
                && column.ids.len() == keys
                && column.statistics.len() == if has_statistics { keys } else { 0 }
                && column.ids.iter().all(|&id| (id as usize) < self.len())
        };
        let exists = |&(column, key): &(u32, u32)| {
            self.columns
                .get(column as usize)
                .is_some_and(|column| (key as usize) < column.ids.len())
        };
        self.columns.iter().all(fits) && self.origins.iter().all(exists)
    }

    /// Adds a column to an encoder that began empty.
    pub fn open(&mut self, name: &str, kind: Kind) {
        let Some(Opening { level, roles }) = &self.opening else { return };
        let grain = if *level == Level::Raw { Grain::Words } else { Grain::Phrases };
        let reading = match (kind, roles.get(name)) {
            (Kind::Number | Kind::Vector(_), _) => Reading::Numbers(kind),
            (Kind::Sparse, _) => Reading::Indices,
            (_, Some(Role::Category)) => Reading::Category,
            (_, None) if name != TEXT => Reading::Either,
            _ => Reading::Text(Splitter { tokenizer: Tokenizer::Unicode, grain }),
        };
        let mut column = GrowingColumn::new(name, reading, *level != Level::Raw);
        column.ids.extend(self.len() as u32..(self.len() + kind.width()) as u32);
        column.statistics.resize(kind.width(), Running::default());
        self.origins.extend((0..kind.width() as u32).map(|at| (self.columns.len() as u32, at)));
        self.columns.push(column);
    }

    /// Gives features to a row's new keys. `is_fixed` says whether the rest of the encoder has a
    /// column's key already.
    pub fn extend(&mut self, batch: &Batch, row: usize, is_fixed: impl Fn(&str, &str) -> bool) {
        let (mut scratch, mut new) = Default::default();
        for (number, column) in self.columns.iter_mut().enumerate() {
            let Some(values) =
                batch.column_near(number, &column.name).filter(|values| values.dense().is_none())
            else {
                continue;
            };
            let new: &mut Vec<String> = &mut new;
            column.read(values, row, &mut scratch, |key, _| {
                if column.find(key).is_none() && !is_fixed(&column.name, key) {
                    new.push(key.into());
                }
            });
            for term in new.drain(..) {
                if column.keys.intern(&term) as usize == column.ids.len() {
                    self.origins.push((number as u32, column.ids.len() as u32));
                    column.ids.push(self.origins.len() as u32 - 1);
                    column.statistics.extend(values.sparse().map(|_| Running::default()));
                }
            }
        }
    }

    /// Counts a row's numbers into their statistics, once it has been learned.
    pub fn observe(&mut self, batch: &Batch, row: usize) {
        for (nth, column) in
            self.columns.iter_mut().enumerate().filter(|(_, column)| column.is_scaled)
        {
            let Some(values) = batch.column_near(nth, &column.name) else { continue };
            let mut statistics = std::mem::take(&mut column.statistics);
            match values.dense() {
                Some(numbers) => vectorised!(_simd => with_numbers!(numbers, all => {
                    let values = &all[row * statistics.len()..];
                    for (running, value) in statistics.iter_mut().zip(values) {
                        running.see(value.wide());
                    }
                })),
                None if statistics.is_empty() => {}
                None => {
                    _ = column.read(values, row, &mut Default::default(), |key, value| {
                        column.find(key).into_iter().for_each(|at| statistics[at].see(value))
                    })
                }
            }
            column.statistics = statistics;
        }
    }

    /// Beside fitted TF-IDF, a text's terms share a length of 1. In a model that began empty they
    /// share 6, which makes each about as large as a standardised number, so one rate suits both.
    pub fn encode(&self, batch: &Batch, row: usize, first: u32, entries: &mut Vec<Entry>) {
        let mut scratch = Default::default();
        let length = if self.opening.is_some() { 6.0 } else { 1.0 };
        for (nth, column) in
            self.columns.iter().enumerate().filter(|(_, column)| !column.ids.is_empty())
        {
            let Some(values) = batch.column_near(nth, &column.name) else { continue };
            if let (Reading::Numbers(_), Some(numbers)) = (column.reading, values.dense()) {
                vectorised!(_simd => column.encode_numbers(numbers, row, first, entries));
                continue;
            }
            let start = entries.len();
            let count = column.read(values, row, &mut scratch, |key, value| {
                let Some(at) = column.find(key) else { return };
                let running = column.statistics.get(at).filter(|_| column.is_scaled);
                let value = running.map_or(value, |running| running.shrink(value));
                entries.push(Entry {
                    index: first + column.ids[at],
                    value: (value as f32).clamp(f32::MIN, f32::MAX),
                });
            });
            if values.strings().is_some() && count > 1 {
                let mut terms = entries.split_off(start);
                terms.sort_unstable_by_key(|entry| entry.index);
                entries.extend(terms.chunk_by(|a, b| a.index == b.index).map(|run| {
                    let repeats = run.len() as f32;
                    Entry {
                        value: if column.is_scaled {
                            length * (repeats / count as f32).sqrt()
                        } else {
                            repeats
                        },
                        ..run[0]
                    }
                }));
            }
        }
    }

    fn locate(&self, id: usize) -> (&GrowingColumn, usize) {
        let (column, key) = self.origins[id];
        (&self.columns[column as usize], key as usize)
    }

    pub fn feature(&self, id: usize) -> Feature {
        let (column, at) = self.locate(id);
        let part = match column.reading {
            Reading::Numbers(Kind::Number) => Part::Whole,
            Reading::Numbers(_) => Part::Position(at),
            Reading::Indices => Part::Index(column.keys.term(at).parse().unwrap_or_default()),
            Reading::Category => Part::Category(column.keys.term(at).into()),
            Reading::Either if let Some(value) = column.keys.term(at).strip_prefix('=') => {
                Part::Category(value.into())
            }
            Reading::Either | Reading::Text(_) => {
                Part::of_term(&column.name, column.keys.term(at), Grain::Phrases)
            }
        };
        Feature { column: column.name.clone(), part }
    }

    /// About the offset and factor that a number is scaled by.
    pub fn scaling(&self, id: usize) -> Option<(f64, f64)> {
        let (column, at) = self.locate(id);
        let running = column.statistics.get(at).filter(|_| column.is_scaled)?;
        let (offset, size) = match column.reading {
            Reading::Numbers(_) => (running.mean(), running.deviation()),
            _ => (0.0, running.size()),
        };
        (size > 0.0).then(|| (offset, size.recip()))
    }
}
