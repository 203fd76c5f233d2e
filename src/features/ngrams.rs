//! Splits text into words, word pairs or short runs of characters.

use serde::{Deserialize, Serialize};

use super::Tokenizer;
use super::tokenizer::is_unspaced;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Splitter {
    pub tokenizer: Tokenizer,
    pub grain: Grain,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Grain {
    Words,
    /// Words, and each two in a row.
    Phrases,
    /// Runs of 2 to 5 characters within a word and the spaces around it; 1 to 3 in scripts without
    /// spaces, whose characters say more.
    Characters,
    /// For a column that may hold categories or text, which one value cannot tell: a short value
    /// whole, and the phrases of any that is not a single plain word.
    ValueAndPhrases,
}

/// Begins a term that is a whole value. No word can begin with it.
pub const WHOLE_VALUE: &str = "=";
const LONGEST_WHOLE_VALUE: usize = 32;

impl Splitter {
    /// `scratch` only saves allocations.
    #[inline]
    pub fn split(self, text: &str, [folded, term]: &mut [String; 2], mut emit: impl FnMut(&str)) {
        term.clear();
        match self.grain {
            Grain::Words => self.tokenizer.split(text, folded, emit),
            Grain::Phrases => self.phrases(text, folded, term, emit),
            Grain::ValueAndPhrases => {
                let is_short = text.len() <= LONGEST_WHOLE_VALUE;
                if is_short && !text.is_empty() {
                    term.extend([WHOLE_VALUE, text]);
                    emit(term);
                }
                if !is_short || text.contains(|c: char| c == ' ' || !c.is_ascii()) {
                    self.phrases(text, folded, term, emit);
                }
            }
            Grain::Characters => {
                self.tokenizer.fold(text, folded);
                for word in folded.split_whitespace() {
                    term.clear();
                    term.extend([" ", word, " "]);
                    term.char_indices().for_each(|(start, _)| runs(&term[start..], &mut emit));
                }
            }
        }
    }

    #[inline]
    fn phrases(
        self,
        text: &str,
        folded: &mut String,
        pair: &mut String,
        mut emit: impl FnMut(&str),
    ) {
        pair.clear();
        self.tokenizer.split(text, folded, |word| {
            emit(word);
            // The tokenizer has paired unspaced characters already.
            let is_spaced = !word.starts_with(is_unspaced);
            if is_spaced && !pair.is_empty() {
                pair.extend([" ", word]);
                emit(pair);
            }
            pair.clear();
            if is_spaced {
                pair.push_str(word);
            }
        });
    }
}

/// The runs that begin a text. Counting a character as 3, or as 5 if it is unspaced, they are those
/// of 5 to 15.
#[inline]
fn runs(text: &str, emit: &mut impl FnMut(&str)) {
    let mut size = 0;
    for (at, character) in text.char_indices() {
        size += if is_unspaced(character) { 5 } else { 3 };
        match size {
            ..5 => {}
            5..=15 => emit(&text[..at + character.len_utf8()]),
            _ => return,
        }
    }
}

#[test]
fn phrases_and_runs_of_characters_are_found() {
    let terms = |grain, text| {
        let (splitter, mut terms) = (Splitter { tokenizer: Tokenizer::Unicode, grain }, Vec::new());
        splitter.split(text, &mut Default::default(), |term| terms.push(term.to_owned()));
        terms.join("|")
    };

    assert_eq!(terms(Grain::Phrases, "Not so good"), "not|so|not so|good|so good");
    assert_eq!(terms(Grain::Characters, "Hi!"), " h| hi| hi!| hi! |hi|hi!|hi! |i!|i! |! ");
    assert_eq!(terms(Grain::Characters, "増益"), " 増| 増益|増|増益|増益 |益|益 ");
}
