//! Rows that a call has sent.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::data::{Batch, Limits, Values, limits};
use crate::error::Result;
use crate::features::blocks::{Block, Dates};
use crate::features::{Coverage, date_order};
use crate::model::Predictor;

#[derive(Clone)]
pub struct Rows {
    pub batch: Batch,
    /// Whether they came as columns, where one that is absent is a mistake and not a gap.
    pub is_table: bool,
    /// Fields that were sent without a value, which the batch may lack.
    pub named: BTreeSet<String>,
}

impl Rows {
    /// The same, with any dates whose order only these rows can settle written in ISO 8601.
    pub(super) fn settled(&self, predictor: &Predictor) -> Result<Cow<'_, Self>> {
        let mut rows = Cow::Borrowed(self);
        for placed in predictor.encoder.blocks() {
            if let Block::Dates(Dates { column, day_first: None, .. }) = placed.block
                && let Some(Values::Strings(dates)) = self.batch.column(column)
                && let Some(dates) = date_order::in_iso(column, dates)?
            {
                rows.to_mut().batch.replace(column, Values::Strings(dates));
            }
        }
        Ok(rows)
    }

    /// Each answer repeats a label, which may be far longer than its row.
    pub(super) fn check_reply(&self, predictor: &Predictor, limits: &Limits) -> Result<()> {
        let (rows, usual) = (self.batch.rows(), limits::USUAL_GROWTH * self.batch.bytes());
        let check =
            |label: usize| limits.expansion.check((rows * (label + 64)).saturating_sub(usual));
        check(limits::NAME_BYTES)
            .or_else(|_| check(predictor.head.classes().iter().map(String::len).max().unwrap_or(0)))
    }

    pub(super) fn check(&self, predictor: &Predictor, coverage: &mut Coverage) -> Result<()> {
        coverage.unfamiliar.see(&predictor.encoder, &self.batch);
        Ok(coverage.see(predictor.encoder.schema(), &self.batch, self.is_table, &self.named)?)
    }
}
