//! Settles whether the day or the month comes first in a date such as 05/03/2024.

use super::moment::Moment;
use crate::data::{SCAN_ROWS, Samples, Strings, Values, ranges};
use crate::error::{Invalid, Result, quote, refuse};

/// The order that the values show, or else `given`. `None` if no value needs one.
pub fn day_first(
    samples: &dyn Samples,
    columns: &[&str],
    given: Option<bool>,
) -> Result<Option<bool>> {
    let (mut order, mut doubt) = (given, None);
    for &column in columns {
        match evidence(samples, column, given.is_none())? {
            Evidence::Shows { day_first, value } if order == Some(!day_first) => {
                let problem = format!(
                    "{value} has its day and month in another order than the model's other dates; \
                     write them all alike, or set day_first to {day_first}"
                );
                refuse!(Invalid::column(column, problem));
            }
            Evidence::Shows { day_first, .. } => order = Some(day_first),
            Evidence::Doubt { value } => doubt = doubt.or(Some((column, value))),
            Evidence::Nothing => {}
        }
    }
    if let (Some((column, value)), None) = (doubt, order) {
        let problem = format!(
            "{value} could have its day or its month first; set day_first to true or false"
        );
        refuse!(Invalid::column(column, problem));
    }
    Ok(order)
}

/// For a version that has no order: the dates in ISO 8601, if any needs the order that others show.
pub fn in_iso(column: &str, dates: &Strings) -> Result<Option<Strings>, Invalid> {
    let is_doubtful = |(row, value): (usize, &str)| match Evidence::of(value) {
        Evidence::Doubt { value } => Some((row, value)),
        _ => None,
    };
    let Some((row, doubtful)) = dates.iter().enumerate().find_map(is_doubtful) else {
        return Ok(None);
    };
    let mut orders = dates.iter().filter_map(|value| match Evidence::of(value) {
        Evidence::Shows { day_first, .. } => Some(day_first),
        _ => None,
    });
    let Some(day_first) = orders.next().filter(|&first| orders.all(|other| other == first)) else {
        let problem = format!(
            "{doubtful} could have its day or its month first; write it as in 2024-03-05, or train \
             with day_first set"
        );
        return Err(Invalid::column(column, problem).at(row));
    };
    let rewrite = |value: &str| {
        Moment::parse(value, Some(day_first)).map_or(value.into(), |at| at.to_string())
    };
    Ok(Some(dates.iter().map(rewrite).collect()))
}

enum Evidence {
    Nothing,
    Doubt { value: String },
    Shows { day_first: bool, value: String },
}

impl Evidence {
    fn of(value: &str) -> Self {
        if !value.trim_start().bytes().take(3).any(|byte| byte == b'/' || byte == b'-') {
            return Self::Nothing;
        }
        match [true, false].map(|order| Moment::parse(value, Some(order))) {
            [one, other] if one == other => Self::Nothing,
            [Some(_), Some(_)] => Self::Doubt { value: quote(value) },
            [one, _] => Self::Shows { day_first: one.is_some(), value: quote(value) },
        }
    }
}

/// It reads past the first rows only to settle a doubt, and only if `is_needed`.
fn evidence(samples: &dyn Samples, column: &str, is_needed: bool) -> Result<Evidence> {
    let mut evidence = Evidence::Nothing;
    for rows in ranges(samples.rows(), SCAN_ROWS) {
        samples.scan(rows, &mut |batch| {
            let values = batch.column(column).and_then(Values::strings);
            for value in values.iter().flat_map(|all| all.iter()) {
                if let Evidence::Shows { .. } = evidence {
                    break;
                }
                match Evidence::of(value) {
                    Evidence::Nothing => {}
                    more => evidence = more,
                }
            }
            Ok(())
        })?;
        if !is_needed || matches!(evidence, Evidence::Shows { .. }) {
            break;
        }
    }
    Ok(evidence)
}
