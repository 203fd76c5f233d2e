//! Splits text into words.

use serde::{Deserialize, Serialize};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

/// Versions store their tokenizer, so a change to how one splits must become a new variant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Tokenizer {
    /// Words and symbols after NFKC and lower-casing. Scripts that are written without spaces give
    /// each character and each neighbouring pair, which needs no dictionary.
    #[default]
    Unicode,
    /// Lower-cased runs of two or more letters, digits or underscores.
    CountVectorizer,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Separator,
    Letter,
    Unspaced,
    Symbol,
}

impl Tokenizer {
    /// Passes each word in order. `scratch` only saves an allocation.
    #[inline]
    pub fn split(self, text: &str, scratch: &mut String, mut emit: impl FnMut(&str)) {
        self.fold(text, scratch);
        let text = scratch.as_str();
        // Where the current word, or the previous unspaced character, began.
        let mut start = 0;
        let mut previous = Class::Separator;
        for (at, character) in text.char_indices().chain([(text.len(), ' ')]) {
            let class = self.classify(character);
            if previous == Class::Letter {
                if class == Class::Letter {
                    continue;
                }
                let word = &text[start..at];
                if self == Self::Unicode || word.chars().nth(1).is_some() {
                    emit(word);
                }
            }
            if matches!(class, Class::Unspaced | Class::Symbol) {
                let end = at + character.len_utf8();
                if (previous, class) == (Class::Unspaced, Class::Unspaced) {
                    emit(&text[start..end]);
                }
                emit(&text[at..end]);
            }
            (start, previous) = (at, class);
        }
    }

    pub(super) fn fold(self, text: &str, folded: &mut String) {
        if text.is_ascii() {
            text.clone_into(folded);
            folded.make_ascii_lowercase();
        } else if self == Self::Unicode && is_nfkc_quick(text.chars()) != IsNormalized::Yes {
            *folded = text.nfkc().collect::<String>().to_lowercase();
        } else {
            *folded = text.to_lowercase();
        }
    }

    #[inline]
    fn classify(self, character: char) -> Class {
        match character {
            'a'..='z' | '0'..='9' | '_' => Class::Letter,
            '$' if self == Self::Unicode => Class::Symbol,
            '\0'..='\x7f' => Class::Separator,
            _ => self.classify_beyond_ascii(character),
        }
    }

    fn classify_beyond_ascii(self, character: char) -> Class {
        use GeneralCategory::{CurrencySymbol, OtherSymbol};
        use GeneralCategoryGroup::{Letter, Mark, Number};
        match (self, character.general_category_group()) {
            (Self::CountVectorizer, Letter | Number) => Class::Letter,
            (Self::CountVectorizer, _) => Class::Separator,
            (_, Letter | Number | Mark) if is_unspaced(character) => Class::Unspaced,
            // Variation selectors only choose how the character before them is drawn.
            _ if ('\u{fe00}'..='\u{fe0f}').contains(&character) => Class::Separator,
            (_, Letter | Number | Mark) => Class::Letter,
            _ if matches!(character.general_category(), CurrencySymbol | OtherSymbol) => {
                Class::Symbol
            }
            _ => Class::Separator,
        }
    }
}

pub fn is_unspaced(character: char) -> bool {
    matches!(character,
        '\u{0e00}'..='\u{0eff}' // Thai and Lao
        | '\u{1000}'..='\u{109f}' // Myanmar
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{3005}'..='\u{30ff}' // repetition marks and kana
        | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}' // Han
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(tokenizer: Tokenizer, text: &str) -> String {
        let mut words = Vec::new();
        tokenizer.split(text, &mut String::new(), |word| words.push(word.to_owned()));
        words.join("|")
    }

    #[test]
    fn unicode_keeps_short_words_symbols_and_accents() {
        assert_eq!(words(Tokenizer::Unicode, "I won £5, Cafe\u{301}!"), "i|won|£|5|café");
        assert_eq!(words(Tokenizer::Unicode, "नमस्ते दुनिया"), "नमस्ते|दुनिया");
        assert_eq!(words(Tokenizer::Unicode, "?!"), "");
    }

    #[test]
    fn unicode_splits_japanese_into_characters_and_pairs() {
        assert_eq!(words(Tokenizer::Unicode, "ＡＩで増益。ﾃｽ"), "ai|で|で増|増|増益|益|テ|テス|ス");
    }

    #[test]
    fn count_vectorizer_wants_two_characters() {
        assert_eq!(words(Tokenizer::CountVectorizer, "I've a é B_2, £50 増益"), "ve|b_2|50|増益");
    }
}
