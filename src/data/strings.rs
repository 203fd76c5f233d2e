//! A list of strings in one allocation.

use serde::{Deserialize, Serialize};

use super::plain;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Strings {
    text: String,
    #[serde(with = "plain")]
    ends: Vec<u64>,
}

impl Strings {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.ends[..])
    }

    pub fn push(&mut self, string: &str) {
        self.text.push_str(string);
        self.ends.push(self.text.len() as u64);
    }

    /// Appends the strings that lie end to end in `text`, given where each ends.
    pub fn push_joined(&mut self, text: &str, ends: impl Iterator<Item = usize>) {
        let (start, mut length) = (self.text.len(), 0);
        self.ends.extend(ends.inspect(|&end| length = end).map(|end| (start + end) as u64));
        self.text.push_str(&text[..length]);
    }

    /// Appends empty strings until there are `length`.
    pub fn pad(&mut self, length: usize) {
        self.ends.resize(length, self.text.len() as u64);
    }

    #[inline]
    pub fn get(&self, at: usize) -> &str {
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..self.ends[at] as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.len()).map(|at| self.get(at))
    }
}

impl<T: AsRef<str>> FromIterator<T> for Strings {
    fn from_iter<I: IntoIterator<Item = T>>(strings: I) -> Self {
        let mut all = Self::default();
        strings.into_iter().for_each(|string| all.push(string.as_ref()));
        all
    }
}

#[derive(Deserialize)]
struct Unchecked {
    text: String,
    #[serde(with = "plain")]
    ends: Vec<u64>,
}

impl TryFrom<Unchecked> for Strings {
    type Error = &'static str;

    fn try_from(Unchecked { text, ends }: Unchecked) -> Result<Self, Self::Error> {
        let fits = ends.is_sorted() && ends.iter().all(|&end| text.is_char_boundary(end as usize));
        fits.then_some(Self { text, ends }).ok_or("strings end in the wrong places")
    }
}
