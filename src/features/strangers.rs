//! The values that were sent but that a version does not recognise, or holds within its range.

use std::collections::BTreeMap;

use super::Encoder;
use super::blocks::{Block, Categories};
use super::feature::shortest;
use crate::data::{Batch, Float, Values, with_numbers};
use crate::kernel::vectorised;

const EXAMPLE_CHARACTERS: usize = 100;

/// One column's.
#[derive(Debug)]
pub struct Strangers {
    pub rows: u64,
    pub example: String,
    /// The example's, counted from 0.
    pub first_row: u64,
}

pub type StrangersByColumn = BTreeMap<String, Strangers>;

#[derive(Debug, Default)]
pub struct Unfamiliar {
    pub unseen: StrangersByColumn,
    pub out_of_range: StrangersByColumn,
    earlier_rows: u64,
}

impl Unfamiliar {
    pub fn see(&mut self, encoder: &Encoder, batch: &Batch) {
        for block in
            encoder.blocks().map(|placed| placed.block).filter(|block| block.can_be_surprised())
        {
            // A column of another kind is refused when it is encoded.
            if let Some(values) =
                batch.column(block.column()).filter(|values| values.kind() == block.kind())
            {
                self.see_column(block, values, batch.rows());
            }
        }
        self.earlier_rows += batch.rows() as u64;
    }

    fn see_column(&mut self, block: &Block, values: &Values, rows: usize) {
        let Self { unseen, out_of_range, earlier_rows } = self;
        let count = |all: &mut StrangersByColumn, row: usize, example: &dyn Fn() -> String| {
            if let Some(strangers) = all.get_mut(block.column()) {
                strangers.rows += 1;
                return;
            }
            let example = example().chars().take(EXAMPLE_CHARACTERS).collect();
            let first_row = *earlier_rows + row as u64;
            all.insert(block.column().into(), Strangers { rows: 1, example, first_row });
        };
        let as_sent = |row| Categories::with_value(Some(values), row, str::to_owned);
        match (block, values.dense()) {
            (Block::Categories(categories), _) => {
                let is_unseen = |value: &str| !value.is_empty() && categories.id(value).is_none();
                for row in
                    (0..rows).filter(|&row| Categories::with_value(Some(values), row, is_unseen))
                {
                    count(unseen, row, &|| as_sent(row));
                }
            }
            (Block::Dates(dates), _) => {
                for row in (0..rows).filter(|&row| values.is_present(row)) {
                    match dates.read(Some(values), row) {
                        None => count(unseen, row, &|| as_sent(row)),
                        Some(moment) if dates.is_within_trend(moment) => {}
                        Some(_) => count(out_of_range, row, &|| as_sent(row)),
                    }
                }
            }
            (Block::Numbers(block), Some(numbers)) if let Some(bounds) = &block.bounds => {
                vectorised!(_simd => with_numbers!(numbers, numbers => {
                    for (row, cells) in numbers.chunks_exact(block.kind.width()).enumerate() {
                        if let Some(at) = bounds.first_stray(cells) {
                            count(out_of_range, row, &|| shortest(cells[at].wide()));
                        }
                    }
                }));
            }
            _ => {}
        }
    }
}
