//! Reads the cells of a table's rows.

use std::ops::Range;

use anyhow::Result;

use super::columns::{Columns, Use};
use super::dialect::tidy;
use super::format::{Parser, Splitter};
use super::kinds::KindSurvey;
use super::numerals::Numerals;
use super::truth::{set_truth, set_weight};
use crate::data::{BatchBuilder, Cell, Strings};
use crate::error::{Error, Invalid, quote};

pub struct Cells {
    pub numerals: Numerals,
    pub columns: Columns,
}

impl Parser for Cells {
    fn add_row(&self, cells: &Strings, row: Range<usize>, batch: &mut BatchBuilder) -> Result<()> {
        let (Self { numerals, columns }, mut vector) = (self, Vec::new());
        for ((at, name), &used) in row.zip(&columns.names).zip(&columns.uses) {
            let cell = tidy(cells.get(at));
            let number = || read_number(numerals, name, cell).map_err(Error::from);
            match used {
                Use::Skip | Use::List => {}
                Use::Number => batch.set(name, Cell::Number(number()?))?,
                Use::String => batch
                    .set(name, Cell::String(if numerals.is_missing(cell) { "" } else { cell }))?,
                Use::VectorPart => vector.push(number()?),
                Use::Truth(task) => set_truth(batch, task, name, cell, numerals)?,
                Use::Weight => set_weight(batch, name, cell, numerals)?,
            }
        }
        Ok(columns.vector.iter().try_for_each(|name| batch.set(name, Cell::Vector(&vector)))?)
    }

    fn is_unlabelled(&self, cells: &Strings) -> bool {
        let label = self.columns.uses.iter().position(|used| matches!(used, Use::Truth(_)));
        label.is_some_and(|at| self.numerals.is_missing(tidy(cells.get(at))))
    }

    fn late_strings(&self, rows: &mut dyn Splitter) -> Vec<String> {
        let guessed = &self.columns.guessed_numbers;
        let mut surveys: Vec<_> = guessed.iter().map(|&at| (at, KindSurvey::default())).collect();
        let mut cells = Strings::default();
        while !surveys.is_empty() && rows.split_row(&mut cells).unwrap_or(false) {
            for (at, survey) in &mut surveys {
                survey.add(tidy(cells.get(*at)), &self.numerals);
            }
            cells = Strings::default();
        }
        surveys.retain(|(_, survey)| !survey.holds_numbers());
        surveys.into_iter().map(|(at, _)| self.columns.names[at].clone()).collect()
    }
}

/// NaN if it is missing.
#[inline]
pub fn read_number(numerals: &Numerals, column: &str, cell: &str) -> Result<f64, Invalid> {
    match numerals.read(cell) {
        Some(number) if !number.is_infinite() => Ok(number),
        read => read_unusual(column, cell, read.is_some()),
    }
}

#[cold]
fn read_unusual(column: &str, cell: &str, is_infinite: bool) -> Result<f64, Invalid> {
    // A model that was sent truth values by a program has them as numbers.
    if let Some(truth) = ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(cell)) {
        return Ok(truth as f64);
    }
    let cell = quote(cell);
    let problem = if is_infinite {
        format!("{cell} is infinite; fix or remove the row, or list it in --missing")
    } else {
        format!(
            "{cell} is not a number, unlike the column's other values; fix or remove the row, list it in \
             --missing, or train a new model with the column in --category"
        )
    };
    Err(Invalid::column(column, problem))
}
