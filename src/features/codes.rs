//! Finds number columns that may be codes, such as postcodes. Only validation can tell if they are.

use std::collections::BTreeMap;

use crate::data::{Samples, Values};
use crate::error::Result;

const LEAST_DISTINCT: usize = 10;

/// Whole numbers that recur, and that are scattered where counts and ages would be close together.
pub fn candidates<'a>(samples: &dyn Samples, columns: &[&'a str]) -> Result<Vec<&'a str>> {
    let mut columns: Vec<_> =
        columns.iter().map(|&name| (name, BTreeMap::<u64, usize>::new())).collect();
    samples.scan(0..samples.rows().min(1 << 15), &mut |batch| {
        columns.retain_mut(|(name, counts)| {
            let numbers = batch.column(name).and_then(Values::dense);
            for number in
                numbers.iter().flat_map(|all| all.iter()).filter(|number| !number.is_nan())
            {
                // Amounts are often 0, and codes seldom are.
                if number < 1.0 || number.fract() != 0.0 {
                    return false;
                }
                *counts.entry(number as u64).or_default() += 1;
            }
            true
        });
        Ok(())
    })?;
    columns.retain(|(_, counts)| are_scattered_and_recur(counts));
    Ok(columns.into_iter().map(|(name, _)| name).collect())
}

fn are_scattered_and_recur(counts: &BTreeMap<u64, usize>) -> bool {
    let Some(((first, _), (last, _))) = counts.first_key_value().zip(counts.last_key_value())
    else {
        return false;
    };
    let are_round = 2 * counts.keys().filter(|&&code| code % 5 == 0).count() > counts.len();
    counts.len() >= LEAST_DISTINCT
        && counts.values().sum::<usize>() >= 3 * counts.len()
        && last - first > 5 * counts.len() as u64
        && !are_round
}
