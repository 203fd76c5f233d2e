//! How much the training rows said about each weight. A weight that many rows supported should
//! move little for one more.

use serde::{Deserialize, Serialize};

use super::{Dataset, Loss};
use crate::data::plain;
use crate::error::Result;
use crate::features::blocks::Block;
use crate::features::{Encoder, Moments, PlacedBlock, Scaling};
use crate::kernel::Widths;

/// Weights that were set by hand are trusted as if this many rows had supported them.
const GIVEN_ROWS: f64 = 300.0;
/// And each sparse one as if this many of those rows had had it.
const GIVEN_SPARSE_ROWS: f64 = 30.0;

/// Amounts are sums of rows' weights, and count a penalty as the rows that it is worth.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Support {
    /// 0 if it was not trained.
    pub rows: f64,
    /// What supports the bias, and each dense weight once its feature is standardised.
    pub dense: f64,
    /// Each sparse feature's sum of squares, as the exponent of an f32. A raw sparse value has no
    /// known size, and counts as 1.
    #[serde(with = "plain")]
    sparse: Vec<u8>,
    /// What supports the zero weight of a feature that is added later.
    pub added: f64,
    /// The mean weight of a row, where heavier ones count for more.
    pub usual_weight: Option<f64>,
    /// How the dense features were spread.
    pub dense_scaling: Option<Scaling>,
    /// For regression.
    pub target_deviation: Option<f64>,
}

impl Support {
    /// From up to 10,000 of the rows, which need not have the features of any conditions.
    pub fn measure(data: &Dataset, encoder: &Encoder, loss: Loss, penalty: f64) -> Result<Self> {
        let mut raw_ranges = Vec::new();
        for PlacedBlock { block, placement } in encoder.blocks() {
            if matches!(block, Block::Indices(indices) if !indices.is_scaled) {
                raw_ranges.push(placement.first..placement.first + placement.fitted);
            }
        }
        let mut moments = Moments::new(data.widths.dense);
        let mut squares = vec![0.0f32; data.widths.sparse];
        let stride = data.sample(|example| {
            moments.add_rows(example.row.dense(data.widths.dense));
            for entry in example.row.entries() {
                let index = entry.index as usize;
                let is_raw = raw_ranges.iter().any(|range| range.contains(&index));
                squares[index] +=
                    example.weight * if is_raw { 1.0 } else { entry.value * entry.value };
            }
        })?;
        let mut support = Self {
            rows: data.rows as f64,
            dense: data.total_weight + penalty,
            sparse: Vec::new(),
            added: 0.0,
            usual_weight: Some(data.total_squared_weight / data.total_weight),
            dense_scaling: Some(moments.scaling(0.0)),
            target_deviation: data.head.is_number().then_some(data.error_scale(loss)),
        };
        squares.iter_mut().for_each(|sum| *sum = penalty as f32 + stride as f32 * *sum);
        if let Some((first, conditions)) = encoder.conditions() {
            // A row's leaves have a length of 1 and move together, as one dense feature would.
            squares.truncate(first - data.widths.dense);
            squares.resize(squares.len() + conditions.len(), support.dense as f32);
        }
        support.set_sparse(squares.into_iter());
        Ok(support)
    }

    /// For weights that were set by hand. To leave a feature out is to set its weight to 0.
    pub fn assumed(widths: Widths) -> Self {
        let mut support = Self { dense: GIVEN_ROWS, added: GIVEN_SPARSE_ROWS, ..Self::default() };
        support.set_sparse(std::iter::repeat_n(GIVEN_SPARSE_ROWS as f32, widths.sparse));
        support
    }

    /// Features that were added later have none.
    pub fn sparse(&self) -> impl Iterator<Item = f32> {
        self.sparse.iter().map(|&exponent| f32::from_bits(u32::from(exponent) << 23))
    }

    pub fn set_sparse(&mut self, amounts: impl Iterator<Item = f32>) {
        self.sparse = amounts.map(|amount| (amount.min(f32::MAX).to_bits() >> 23) as u8).collect();
    }

    pub fn is_sound(&self, widths: Widths) -> bool {
        let is_amount = |number: &f64| number.is_finite() && *number >= 0.0;
        let is_narrow = |scaling: &Scaling| {
            scaling.means.len() <= widths.dense && scaling.has_width(scaling.means.len())
        };
        [self.rows, self.dense, self.added].iter().chain(&self.target_deviation).all(is_amount)
            && self.usual_weight.is_none_or(|weight| weight.is_finite() && weight > 0.0)
            && self.sparse.len() <= widths.sparse
            && self.dense_scaling.as_ref().is_none_or(is_narrow)
    }
}
