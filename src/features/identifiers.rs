//! Finds columns that only name their rows, and so could only be memorised.

use hashbrown::HashSet;

use super::tokenizer::is_unspaced;
use crate::data::{Kind, Samples, Schema, Strings, TEXT, Task, Values};
use crate::error::Result;

/// How many rows are looked at, and how many it takes to tell.
const SAMPLE: usize = 2048;
const LEAST_ROWS: usize = 20;

pub fn find(samples: &dyn Samples, schema: &Schema, task: Task) -> Result<Vec<String>> {
    let columns: Vec<_> =
        schema.iter().filter(|(_, kind)| matches!(kind, Kind::Number | Kind::String)).collect();
    let mut heads = vec![(Vec::new(), Strings::default()); columns.len()];
    samples.scan(0..samples.rows().min(SAMPLE), &mut |batch| {
        for ((name, _), (numbers, strings)) in columns.iter().zip(&mut heads) {
            match batch.column(name) {
                Some(Values::Numbers(more)) => numbers.extend(more.iter().filter(|x| !x.is_nan())),
                Some(Values::Strings(more)) => {
                    more.iter().filter(|s| !s.is_empty()).for_each(|s| strings.push(s))
                }
                _ => {}
            }
        }
        Ok(())
    })?;
    let found = columns.into_iter().zip(heads).filter(|((name, _), (numbers, strings))| {
        is_serial_number(name, numbers, task) || *name != TEXT && are_codes(strings)
    });
    // A name that comes round again later in the file, as in a panel, is a category after all.
    let mut found: Vec<_> = found.map(|((name, _), _)| (name.clone(), Vec::new())).collect();
    if found.is_empty() {
        return Ok(Vec::new());
    }
    samples.scan(0..samples.rows().min(1 << 22), &mut |batch| {
        for (column, hashes) in &mut found {
            let (more, _) = batch.row_hashes(|name| name == column);
            hashes.extend(more.into_iter().filter(|&hash| hash != 0));
        }
        Ok(())
    })?;
    Ok(found
        .into_iter()
        .filter(|(_, hashes)| seldom_repeat(hashes.iter()))
        .map(|(name, _)| name)
        .collect())
}

/// Distinct whole numbers that are named as an id or, in a file of classes, count its rows. For
/// regression such a count may well be the time.
fn is_serial_number(name: &str, numbers: &[f64], task: Task) -> bool {
    let last_word = name
        .trim_end_matches('.')
        .rsplit([' ', '_', '-', '.'])
        .next()
        .unwrap_or(name)
        .to_lowercase();
    let is_named = ["id", "no", "nr", "#"].contains(&&*last_word)
        || name.ends_with("Id")
        || name.ends_with("ID") && name.contains(char::is_lowercase)
        || name == "Unnamed: 0";
    let counts_rows =
        task == Task::Classification && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1.0);
    numbers.iter().all(|number| number.fract() == 0.0)
        && seldom_repeat(numbers.iter().map(|number| number.to_bits()))
        && (is_named || counts_rows)
}

/// Single words with digits in them, such as order numbers and hashes, that hardly ever repeat.
fn are_codes(strings: &Strings) -> bool {
    let is_code = |value: &&str| {
        value.contains(|c: char| c.is_ascii_digit())
            && !value.contains(|c: char| c.is_whitespace() || is_unspaced(c))
    };
    10 * strings.iter().filter(is_code).count() >= 9 * strings.len()
        && seldom_repeat(strings.iter())
}

fn seldom_repeat<T: std::hash::Hash + Eq>(values: impl Iterator<Item = T>) -> bool {
    let mut count = 0;
    let distinct: HashSet<_> = values.inspect(|_| count += 1).collect();
    count >= LEAST_ROWS && 3 * distinct.len() >= 2 * count
}
