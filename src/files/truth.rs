//! Reads labels and targets, and tells which of them a column holds.

use anyhow::{Result, ensure};
use hashbrown::HashSet;

use super::numerals::Numerals;
use crate::data::{BatchBuilder, Task};
use crate::error::{Error, Invalid, quote, refuse};
use crate::proto as pb;

/// Fractions, or many whole numbers that do not just count classes from 0 or 1, are amounts. Where
/// that could well be wrong, the user is asked.
pub fn guess_task<'a>(
    column: Option<&str>,
    cells: impl Iterator<Item = &'a str> + Clone,
    numerals: &Numerals,
) -> Result<Task> {
    if !numerals.are_numbers(cells.clone()) {
        return Ok(Task::Classification);
    }
    let numbers: Vec<_> =
        cells.filter_map(|cell| numerals.read(cell)).filter(|number| !number.is_nan()).collect();
    let distinct = numbers.iter().map(|number| number.to_bits()).collect::<HashSet<_>>().len();
    let has_fractions = numbers.iter().any(|number| number.fract() != 0.0);
    let counts_classes = numbers.iter().all(|number| (0.0..=distinct as f64).contains(number));
    let repeats = 2 * distinct <= numbers.len();
    let are_amounts = has_fractions || !repeats && distinct > 5 || distinct > 20 && !counts_classes;
    let task = if distinct > 2 && are_amounts { Task::Regression } else { Task::Classification };
    if let Some(name) = column
        && distinct > 20
        && !has_fractions
    {
        let may_be_counts = task == Task::Classification && !names_classes(name);
        let may_be_codes = task == Task::Regression
            && 5 * distinct <= numbers.len()
            && are_code_like(&numbers, distinct);
        ensure!(
            !may_be_counts && !may_be_codes,
            "its label column {} has {distinct} whole numbers, which could be amounts or classes; pass --task regression or --task classification",
            quote(name)
        );
    }
    Ok(task)
}

fn names_classes(column: &str) -> bool {
    let name = column.to_lowercase();
    ["label", "class", "categ", "intent", "type", "code"].iter().any(|word| name.contains(word))
}

/// Far apart, of one length, and not rounded as prices are.
fn are_code_like(numbers: &[f64], distinct: usize) -> bool {
    let (low, high) =
        numbers.iter().fold((f64::MAX, f64::MIN), |(low, high), &x| (low.min(x), high.max(x)));
    let round = numbers.iter().filter(|&number| number % 5.0 == 0.0).count();
    low >= 1000.0
        && low.log10().floor() == high.log10().floor()
        && high - low > 50.0 * distinct as f64
        && 2 * round < numbers.len()
}

/// Notices when whole numbers that were taken for classes go on to be amounts, as in a sorted file.
#[derive(Default)]
pub struct Recount {
    fractions: HashSet<String>,
    has_words: bool,
}

impl Recount {
    pub fn see(&mut self, columns: &pb::Columns) -> Result<()> {
        let (Some(labels), false) = (&columns.labels, self.has_words) else { return Ok(()) };
        for label in &labels.values {
            match label.replace(',', ".").parse::<f64>() {
                Ok(number) => self.fractions.extend((number.fract() != 0.0).then(|| label.into())),
                Err(_) => self.has_words = true,
            }
        }
        ensure!(
            self.has_words || self.fractions.len() <= 2,
            "its first labels looked like classes, but later ones are fractions; pass --task regression or --task classification"
        );
        Ok(())
    }
}

pub fn set_truth(
    batch: &mut BatchBuilder,
    task: Task,
    column: &str,
    cell: &str,
    numerals: &Numerals,
) -> Result<()> {
    let invalid = |problem: String| Error::from(Invalid::column(column, problem));
    if cell.is_empty() {
        refuse!(invalid(
            "is empty, but it is the label column; fill it in, remove the row or pass --skip-unlabelled".into()
        ));
    }
    if numerals.is_missing(cell) {
        let cell = quote(cell);
        refuse!(invalid(format!(
            "the label {cell} means missing; remove the row, pass --skip-unlabelled, or pass --missing '' if it is a class"
        )));
    }
    match task {
        Task::Classification => batch.set_label(cell),
        Task::Regression => {
            let problem = || {
                format!(
                    "{} is not a number; fix it, or train a new model with --task classification",
                    quote(cell)
                )
            };
            batch.set_target(numerals.read(cell).ok_or_else(|| invalid(problem()))?);
        }
    }
    Ok(())
}

pub fn set_weight(
    batch: &mut BatchBuilder,
    column: &str,
    cell: &str,
    numerals: &Numerals,
) -> Result<()> {
    let problem = || format!("{} is not a weight; give a number of 0 or more", quote(cell));
    let weight = numerals.read(cell).filter(|weight| *weight >= 0.0);
    batch.set_weight(weight.ok_or_else(|| Error::from(Invalid::column(column, problem())))?);
    Ok(())
}

pub fn truth_name(task: Task) -> &'static str {
    match task {
        Task::Classification => "label",
        Task::Regression => "target",
    }
}
