//! Tells categories from text.

use std::collections::BTreeMap;

use hashbrown::HashSet;

use super::Tokenizer;
use crate::data::{Role, SCAN_ROWS, Samples, Strings, TEXT, Values, ranges};
use crate::error::Result;

/// How many of a column's first values decide its role.
const SAMPLE: usize = 2048;

pub fn infer(samples: &dyn Samples, columns: &[&str]) -> Result<BTreeMap<String, Role>> {
    let values = first_values(samples, columns)?;
    Ok(columns
        .iter()
        .zip(&values)
        .map(|(&name, values)| (name.into(), role(name, values)))
        .collect())
}

/// Of each string column, leaving out those that are missing.
pub fn first_values(samples: &dyn Samples, columns: &[&str]) -> Result<Vec<Strings>> {
    let mut values = vec![Strings::default(); columns.len()];
    for rows in ranges(samples.rows(), SCAN_ROWS) {
        if values.iter().all(|values| values.len() == SAMPLE) {
            break;
        }
        samples.scan(rows, &mut |batch| {
            for (name, values) in columns.iter().zip(&mut values) {
                let strings = batch.column(name).and_then(Values::strings);
                let present = strings.iter().flat_map(|all| all.iter()).filter(|s| !s.is_empty());
                present.take(SAMPLE - values.len()).for_each(|value| values.push(value));
            }
            Ok(())
        })?;
    }
    Ok(values)
}

/// Text has several words a value, and either seldom repeats or is too long to be a name.
fn role(column: &str, values: &Strings) -> Role {
    let distinct: HashSet<&str> = values.iter().collect();
    let (mut words, mut scratch) = (0, String::new());
    for value in &distinct {
        Tokenizer::Unicode.split(value, &mut scratch, |_| words += 1);
    }
    let has_phrases = 2 * words > 3 * distinct.len();
    let seldom_repeats = 3 * distinct.len() > values.len();
    let has_many_sentences = words >= 5 * distinct.len() && distinct.len() > 50;
    if column == TEXT || has_phrases && seldom_repeats || has_many_sentences {
        Role::Text
    } else {
        Role::Category
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_names_are_categories_and_varied_phrases_are_text() {
        let cities: Strings =
            ["New York", "San Francisco", "東京都"].repeat(10).into_iter().collect();
        let notes: Strings = (0..30).map(|n| format!("parcel {n} is late")).collect();
        let codes: Strings = (0..30).map(|n| format!("user{n}")).collect();

        assert_eq!(role("city", &cities), Role::Category);
        assert_eq!(role("note", &notes), Role::Text);
        assert_eq!(role("code", &codes), Role::Category);
        assert_eq!(role("text", &cities), Role::Text);
    }
}
