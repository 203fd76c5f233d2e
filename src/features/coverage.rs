//! How well the columns that were sent match those that a version reads.

use std::collections::BTreeSet;

use super::strangers::Unfamiliar;
use crate::data::{Batch, MissingCounts, Schema};
use crate::error::{Invalid, list_quoted};

/// Past this many, a stream's further unused columns go unnamed.
const MOST_UNUSED: usize = 20_000;

#[derive(Debug, Default)]
pub struct Coverage {
    /// Columns that were sent but are not read.
    pub unused: BTreeSet<String>,
    pub missing: MissingCounts,
    pub unfamiliar: Unfamiliar,
    /// For each of the version's columns in turn, whether it has been sent.
    found: Vec<bool>,
}

impl Coverage {
    /// Loose rows may leave a column out, but a table that lacks one is a mistake. `named` are
    /// columns that rows had with no value.
    pub fn see(
        &mut self,
        schema: &Schema,
        batch: &Batch,
        is_table: bool,
        named: &BTreeSet<String>,
    ) -> Result<(), Invalid> {
        self.found.resize(schema.len(), false);
        let shares_any = batch.columns().iter().any(|column| schema.contains_key(&column.name));
        for ((name, kind), found) in schema.iter().zip(&mut self.found) {
            let missing = match batch.column(name) {
                Some(values) => {
                    *found = true;
                    values.count_missing()
                }
                None if is_table && shares_any => return Err(absent(name)),
                None => {
                    *found |= named.contains(name);
                    batch.rows() * kind.values_per_row()
                }
            };
            if missing > 0 {
                *self.missing.entry(name.clone()).or_default() += missing as u64;
            }
        }
        if self.unused.len() < MOST_UNUSED {
            let unused = batch.columns().iter().filter(|column| !schema.contains_key(&column.name));
            self.unused.extend(unused.map(|column| column.name.clone()));
        }
        if (is_table && !shares_any || !self.found.contains(&true)) && !self.unused.is_empty() {
            let (sent, wanted) = (list_quoted(&self.unused), list_quoted(schema.keys()));
            let problem = format!(
                "have {sent} but none of the version's columns; send {wanted} by name, as in `fields` or a DataFrame"
            );
            return Err(Invalid::field("rows", problem));
        }
        Ok(())
    }

    /// Checks that every column was sent in at least one row.
    pub fn check_complete(&self, schema: &Schema) -> Result<(), Invalid> {
        let never_sent = schema.keys().zip(&self.found).find(|(_, found)| !**found);
        never_sent.map_or(Ok(()), |(name, _)| Err(absent(name)))
    }
}

fn absent(column: &str) -> Invalid {
    let problem = "is absent from every row, but the version reads it; send it, as NaN or an empty \
                   string where it is missing";
    Invalid::column(column, problem)
}
