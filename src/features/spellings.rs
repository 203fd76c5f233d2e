//! Finds a category however it is spelt.

use std::sync::OnceLock;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::Vocabulary;

const TRUE: [&str; 5] = ["true", "t", "yes", "y", "1"];
const FALSE: [&str; 5] = ["false", "f", "no", "n", "0"];

/// What is left of a value without its case, spacing and Unicode form, and of a whole number without
/// its leading zeros or a fraction of zeros.
fn folded(value: &str) -> String {
    let lowered = if value.is_ascii() {
        value.to_ascii_lowercase()
    } else {
        // Going through upper case also makes "ß" and "ss" alike.
        value.nfkc().collect::<String>().to_uppercase().to_lowercase()
    };
    let key: String = lowered.split_whitespace().collect();
    let whole = key.strip_suffix(".0").unwrap_or(&key);
    if whole.is_empty() || !whole.bytes().all(|byte| byte.is_ascii_digit()) {
        return key;
    }
    match whole.trim_start_matches('0') {
        "" => "0".into(),
        digits => digits.into(),
    }
}

fn truth_value(key: &str) -> Option<&'static str> {
    [TRUE, FALSE].into_iter().find(|spellings| spellings.contains(&key)).map(|found| found[0])
}

/// Makes the keys by which one column's values are the same.
#[derive(Clone, Copy, Debug)]
pub struct Keys {
    /// Only then is "f" false, and not female.
    are_truth_values: bool,
}

impl Keys {
    pub fn for_values<'a>(mut values: impl Iterator<Item = &'a str>) -> Self {
        Self { are_truth_values: values.all(|value| truth_value(&folded(value)).is_some()) }
    }

    pub fn of(self, value: &str) -> String {
        let key = folded(value);
        match truth_value(&key) {
            Some(truth) if self.are_truth_values => truth.into(),
            _ => key,
        }
    }
}

/// How values are matched to a vocabulary. By default, only exactly.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spellings {
    is_lenient: bool,
    /// Made when a value first fails to match exactly.
    #[serde(skip)]
    index: OnceLock<Box<Index>>,
}

#[derive(Clone, Debug)]
struct Index {
    keys: Keys,
    /// `None` where several values share a key.
    ids: HashMap<String, Option<u32>>,
}

impl Index {
    fn of(values: &Vocabulary) -> Self {
        let mut index = Self { keys: Keys::for_values(values.terms()), ids: HashMap::new() };
        values.terms().zip(0..).for_each(|(value, id)| index.add(value, id));
        index
    }

    fn add(&mut self, value: &str, id: u32) {
        self.ids.entry(self.keys.of(value)).and_modify(|known| *known = None).or_insert(Some(id));
    }
}

impl Spellings {
    pub fn new(is_lenient: bool) -> Self {
        Self { is_lenient, index: OnceLock::new() }
    }

    pub fn is_lenient(&self) -> bool {
        self.is_lenient
    }

    #[inline]
    pub fn find(&self, values: &Vocabulary, value: &str) -> Option<u32> {
        values.id(value).or_else(|| self.find_respelt(values, value))
    }

    #[cold]
    fn find_respelt(&self, values: &Vocabulary, value: &str) -> Option<u32> {
        if !self.is_lenient || value.is_empty() {
            return None;
        }
        let index = self.index.get_or_init(|| Box::new(Index::of(values)));
        *index.ids.get(&index.keys.of(value))?
    }

    /// Call it when the vocabulary has gained a value.
    pub fn add(&mut self, value: &str, id: u32) {
        match self.index.get_mut() {
            Some(index) if !index.keys.are_truth_values => index.add(value, id),
            _ => self.index = OnceLock::new(),
        }
    }
}

impl PartialEq for Spellings {
    fn eq(&self, other: &Self) -> bool {
        self.is_lenient == other.is_lenient
    }
}

#[test]
fn a_value_is_found_by_any_spelling_that_could_be_no_other() {
    let find = |values: &[&str], value| Spellings::new(true).find(&values.iter().collect(), value);

    for spelling in ["new york", " NEW  YORK", "NewYork", "Ｎｅｗ\u{a0}Ｙｏｒｋ"] {
        assert_eq!(find(&["Bath", "New York"], spelling), Some(1), "{spelling}");
    }
    assert_eq!(find(&["Zürich"], "ZU\u{308}RICH"), Some(0));
    assert_eq!(find(&["01234", "12340"], "1234.0"), Some(0));
    assert_eq!(find(&["False", "True"], "Y"), Some(1));
    assert_eq!(find(&["f", "m"], "no"), None);
    assert_eq!(find(&["mW", "MW"], "mw"), None);
}
