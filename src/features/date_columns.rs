//! Finds the columns of dates.

use hashbrown::HashSet;

use super::moment::Moment;
use super::roles::first_values;
use crate::data::{Kind, SCAN_ROWS, Samples, Schema, Strings, Values};
use crate::error::Result;

/// Of some string and number columns.
pub fn find<'a>(
    samples: &dyn Samples,
    schema: &Schema,
    columns: &[&'a str],
) -> Result<Vec<&'a str>> {
    let (strings, mut numbers): (Vec<&str>, Vec<&str>) =
        columns.iter().partition(|&&name| schema[name] == Kind::String);
    let heads = first_values(samples, &strings)?;
    let mut found: Vec<_> = strings
        .into_iter()
        .zip(heads)
        .filter(|(_, values)| are_dates(values))
        .map(|(name, _)| name)
        .collect();

    // Ids and amounts can be as large, so the name must agree.
    numbers.retain(|name| is_named_as_time(name));
    for name in numbers {
        let mut head = Vec::new();
        samples.scan(0..samples.rows().min(SCAN_ROWS), &mut |batch| {
            let numbers = batch.column(name).and_then(Values::dense);
            head.extend(
                numbers.iter().flat_map(|all| all.iter()).filter(|number| !number.is_nan()),
            );
            Ok(())
        })?;
        if are_epochs(&head) || are_serial_dates(name, &head) {
            found.push(name);
        }
    }
    Ok(found)
}

fn are_dates(values: &Strings) -> bool {
    let parse =
        |value| [true, false].into_iter().find_map(|order| Moment::parse(value, Some(order)));
    // Most columns are ruled out by their first few values.
    if !values.iter().take(8).any(|value| parse(value).is_some()) || may_be_year_first(values) {
        return false;
    }
    let stride = values.len().div_ceil(256);
    let moments: Vec<_> = values.iter().step_by(stride).filter_map(parse).collect();
    let hours: HashSet<_> = moments.iter().filter_map(|moment| Some(moment.time?.hour())).collect();
    // A few times of day are told apart better as categories than by their hours.
    let has_features = hours.len() >= 6 || moments.iter().any(|moment| moment.date.is_some());
    has_features && 10 * moments.len() >= 9 * values.len().div_ceil(stride)
}

/// As in 24/01/31, where the last part varies as a day would and the first hardly does.
fn may_be_year_first(values: &Strings) -> bool {
    let (mut firsts, mut lasts) = (HashSet::new(), HashSet::new());
    for value in values.iter() {
        let date = value.split(' ').next().unwrap_or_default();
        let parts: Vec<_> =
            date.split(['/', '.']).map_while(|part| part.parse::<u8>().ok()).collect();
        let [first, 1..=12, last @ 1..=31] = parts[..] else { return false };
        firsts.insert(first);
        lasts.insert(last);
    }
    lasts.len() > firsts.len()
}

/// Within one day, a time is better left a number, which can have a curve.
fn are_epochs(numbers: &[f64]) -> bool {
    let plausible = numbers.iter().filter(|&&number| Moment::could_be_epoch(number));
    let days: Vec<_> = plausible.filter_map(|&number| Moment::from_epoch(number)?.days()).collect();
    10 * days.len() >= 9 * numbers.len() && days.iter().any(|day| (day - days[0]).abs() >= 1.0)
}

/// A spreadsheet's counts of days, from 1982 to 2064. Many amounts are as large, so the name must say so.
fn are_serial_dates(name: &str, numbers: &[f64]) -> bool {
    let plausible = numbers.iter().filter(|&number| (3e4..6e4).contains(number)).count();
    name.to_lowercase().split([' ', '_', '-', '.']).any(|word| word == "date")
        && plausible > 0
        && 10 * plausible >= 9 * numbers.len()
}

fn is_named_as_time(name: &str) -> bool {
    let name = name.to_lowercase();
    let last_word = name.rsplit([' ', '_', '-', '.']).next().unwrap_or_default();
    if ["run", "response", "elapsed", "duration", "wait", "cpu", "uptime"]
        .iter()
        .any(|word| name.contains(word))
    {
        return false;
    }
    ["time", "date", "epoch", "created", "updated"].iter().any(|word| name.contains(word))
        || ["ts", "at", "on"].contains(&last_word)
}
