//! One feature for each word or n-gram of a text column: its count, or its TF-IDF.

use serde::{Deserialize, Serialize};

use super::Level;
use super::ngrams::{Grain, Splitter};
use super::term_counts::TermCounts;
use super::vocabulary::Vocabulary;
use crate::data::{Strings, plain};
use crate::kernel::Entry;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Words {
    pub splitter: Splitter,
    pub words: Vocabulary,
    /// Each word's inverse document frequency; empty for plain counts.
    #[serde(with = "plain")]
    pub rarities: Vec<f32>,
}

/// Buffers that encoding reuses from row to row.
#[derive(Default)]
pub struct Scratch {
    text: [String; 2],
    ids: Vec<u32>,
}

impl Words {
    pub fn count(splitter: Splitter, counts: &mut TermCounts, texts: &Strings) {
        let mut scratch = Default::default();
        for text in texts.iter().filter(|text| !text.is_empty()) {
            counts.begin_row();
            splitter.split(text, &mut scratch, |word| counts.see(word));
        }
    }

    pub fn fit(splitter: Splitter, counts: &TermCounts, level: Level, most_ngrams: usize) -> Self {
        let sorted =
            counts.commonest(if splitter.grain == Grain::Words { usize::MAX } else { most_ngrams });
        let rarity =
            |rows: u64| 1.0 + libm::log((1 + counts.rows) as f64 / (1 + rows) as f64) as f32;
        let rarities = match level {
            Level::Raw => Vec::new(),
            Level::Standard | Level::Auto => sorted.iter().map(|&(_, rows)| rarity(rows)).collect(),
        };
        Self { splitter, words: sorted.into_iter().map(|(word, _)| word).collect(), rarities }
    }

    /// TF-IDF is (1 + ln count) × rarity, scaled so that the text's features have length 1.
    pub fn encode(&self, text: &str, first: u32, scratch: &mut Scratch, entries: &mut Vec<Entry>) {
        let ids = &mut scratch.ids;
        ids.clear();
        self.splitter.split(text, &mut scratch.text, |word| ids.extend(self.words.id(word)));
        ids.sort_unstable();
        let start = entries.len();
        entries.extend(ids.chunk_by(|a, b| a == b).map(|run| {
            let value = match (self.rarities.get(run[0] as usize), run.len()) {
                (None, count) => count as f32,
                (Some(&rarity), 1) => rarity,
                (Some(&rarity), count) => rarity * (1.0 + libm::logf(count as f32)),
            };
            Entry { index: first + run[0], value }
        }));
        if !self.rarities.is_empty() {
            let added = &mut entries[start..];
            let length = added.iter().map(|entry| entry.value * entry.value).sum::<f32>().sqrt();
            added.iter_mut().for_each(|entry| entry.value /= length);
        }
    }
}
