//! One feature for each word or n-gram of a text column.

use serde::{Deserialize, Serialize};

use crate::data::{Strings, plain};
use crate::features::ngrams::WHOLE_VALUE;
use crate::features::term_counts::TermCounts;
use crate::features::{Grain, Level, Part, Splitter, Vocabulary};
use crate::kernel::Entry;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Words {
    pub column: String,
    pub splitter: Splitter,
    pub terms: Vocabulary,
    pub weighting: Weighting,
}

/// What a term's feature is, given how often a text has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Weighting {
    Counts,
    /// (1 + ln count) × IDF, scaled so that a text's features have length 1.
    TfIdf {
        #[serde(with = "plain")]
        idf: Vec<f32>,
        /// That of the rarest fitted term, which any that is added later gets too.
        highest_idf: f32,
    },
    /// For a vocabulary that began empty, and so has no document frequencies: the root of the term's
    /// share of the text, times `length`. A lone term is 1, as a category is.
    Frequency {
        length: f32,
    },
}

impl Weighting {
    pub fn tf_idf(idf: Vec<f32>) -> Self {
        Self::TfIdf { highest_idf: idf.iter().copied().fold(1.0, f32::max), idf }
    }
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
            splitter.split(text, &mut scratch, |term| counts.see(term));
        }
    }

    pub fn fit(
        column: String,
        splitter: Splitter,
        counts: &TermCounts,
        level: Level,
        most_ngrams: usize,
    ) -> Self {
        let most_terms = if splitter.grain == Grain::Words { usize::MAX } else { most_ngrams };
        let kept = counts.commonest(most_terms);
        let idf = |rows: u64| 1.0 + libm::log((1 + counts.rows) as f64 / (1 + rows) as f64) as f32;
        let weighting = match level {
            Level::Raw => Weighting::Counts,
            Level::Standard | Level::Auto => {
                Weighting::tf_idf(kept.iter().map(|&(_, rows)| idf(rows)).collect())
            }
        };
        Self {
            column,
            splitter,
            terms: kept.into_iter().map(|(term, _)| term).collect(),
            weighting,
        }
    }

    /// For a column that joins a model while it learns.
    pub fn empty(column: String, splitter: Splitter, is_scaled: bool) -> Self {
        // This length makes each term about as large as a standardised number, so one rate suits both.
        let weighting =
            if is_scaled { Weighting::Frequency { length: 6.0 } } else { Weighting::Counts };
        Self { column, splitter, terms: Vocabulary::default(), weighting }
    }

    pub fn is_scaled(&self) -> bool {
        !matches!(self.weighting, Weighting::Counts)
    }

    pub fn is_sound(&self) -> bool {
        let is_usual = |value: &f32| (1.0..=100.0).contains(value);
        match &self.weighting {
            Weighting::Counts => true,
            Weighting::TfIdf { idf, highest_idf } => {
                idf.len() == self.terms.len() && idf.iter().all(is_usual) && is_usual(highest_idf)
            }
            Weighting::Frequency { length } => is_usual(length),
        }
    }

    /// Says whether the text has a term that could be added.
    pub fn encode(&self, text: &str, scratch: &mut Scratch, entries: &mut Vec<Entry>) -> bool {
        let ids = &mut scratch.ids;
        let mut total = 0;
        ids.clear();
        self.splitter.split(text, &mut scratch.text, |term| {
            total += 1;
            ids.extend(self.terms.id(term));
        });
        ids.sort_unstable();
        let start = entries.len();
        let repeats = ids.chunk_by(|a, b| a == b);
        entries.extend(repeats.map(|same| Entry { index: same[0], value: same.len() as f32 }));
        self.weigh(&mut entries[start..], total);
        // New runs of characters are not worth their number.
        ids.len() < total && self.splitter.grain != Grain::Characters
    }

    /// Turns counts into features. The text has `total` terms, known or not.
    fn weigh(&self, counts: &mut [Entry], total: usize) {
        match &self.weighting {
            Weighting::TfIdf { idf, .. } => {
                let mut squares = 0.0;
                for entry in counts.iter_mut() {
                    let tf = if entry.value > 1.0 { 1.0 + libm::logf(entry.value) } else { 1.0 };
                    entry.value = idf[entry.index as usize] * tf;
                    squares += entry.value * entry.value;
                }
                let length = f32::sqrt(squares);
                for entry in counts {
                    entry.value /= length;
                }
            }
            Weighting::Frequency { length } if total > 1 => {
                for entry in counts {
                    entry.value = length * (entry.value / total as f32).sqrt();
                }
            }
            Weighting::Frequency { .. } | Weighting::Counts => {}
        }
    }

    pub fn observe(&mut self, text: &str, scratch: &mut Scratch, is_taken: impl Fn(&Part) -> bool) {
        let Self { splitter, terms, weighting, .. } = self;
        splitter.split(text, &mut scratch.text, |term| {
            if terms.id(term).is_none() && !is_taken(&part_of(term, splitter.grain)) {
                terms.intern(term);
            }
        });
        if let Weighting::TfIdf { idf, highest_idf } = weighting {
            idf.resize(terms.len(), *highest_idf);
        }
    }

    pub fn part(&self, id: usize) -> Part {
        part_of(self.terms.term(id), self.splitter.grain)
    }

    pub fn id(&self, part: &Part) -> Option<usize> {
        let id = match (part, self.splitter.grain) {
            (Part::Characters(term), Grain::Characters) => self.terms.id(term),
            (_, Grain::Characters) => None,
            (Part::Word(term) | Part::Phrase(term), _) => self.terms.id(term),
            (Part::Category(value), Grain::ValueAndPhrases) => {
                self.terms.id(&format!("{WHOLE_VALUE}{value}"))
            }
            _ => None,
        };
        id.map(|id| id as usize)
    }
}

fn part_of(term: &str, grain: Grain) -> Part {
    match grain {
        Grain::Characters => Part::Characters(term.into()),
        Grain::ValueAndPhrases if let Some(value) = term.strip_prefix(WHOLE_VALUE) => {
            Part::Category(value.into())
        }
        Grain::Phrases | Grain::ValueAndPhrases if term.contains(' ') => Part::Phrase(term.into()),
        _ => Part::Word(term.into()),
    }
}
