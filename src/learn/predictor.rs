//! A fitted model: everything that it takes to answer for a row.

use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::planes::Planes;
use crate::data::{Batch, Task, ranges};
use crate::error::{Error, Invalid, Result};
use crate::features::Encoder;
use crate::kernel::{Row, Simd, vectorised};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Predictor {
    pub encoder: Arc<Encoder>,
    /// Empty for regression. Of two, the second is positive.
    pub classes: Vec<String>,
    pub(super) planes: Planes,
    /// A score is `gain` × (w·x + b).
    pub(super) gain: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Answer {
    /// A position in `classes`; 0 for regression.
    pub class: usize,
    /// The predicted number, the signed score of two classes, or the winner's score.
    pub score: f64,
}

impl Predictor {
    pub fn task(&self) -> Task {
        if self.classes.is_empty() { Task::Regression } else { Task::Classification }
    }

    /// About how many multiplications a batch will take.
    pub fn work(&self, batch: &Batch) -> usize {
        let numbers = batch.bytes() / size_of::<f32>() + batch.rows() * self.encoder.widths().0;
        numbers * self.planes.count().div_ceil(4)
    }

    pub fn predict(&self, batch: &Batch) -> Result<Vec<Answer>> {
        // Small enough that a piece's features stay in the cache.
        const PIECE_WORK: usize = 1 << 18;
        let pieces = self.work(batch).div_ceil(PIECE_WORK);
        if pieces <= 1 {
            return self.predict_piece(batch);
        }
        let predict = |rows: std::ops::Range<usize>| {
            self.predict_piece(&batch.slice(rows.clone()))
                .map_err(|error| error.after_rows(rows.start))
        };
        let pieces = ranges(batch.rows(), batch.rows().div_ceil(pieces));
        let answers: Vec<_> = pieces.into_par_iter().map(predict).collect();
        Ok(answers.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    fn predict_piece(&self, batch: &Batch) -> Result<Vec<Answer>> {
        let mut block = self.encoder.block(batch.rows());
        self.encoder.encode(batch, &mut block)?;
        let mut products = vec![0.0; self.planes.count()];
        let mut answers = Vec::with_capacity(block.rows());
        vectorised!(simd => for row in 0..block.rows() {
            answers.push(self.answer(simd, block.row(row), &mut products));
        });
        if let Some(row) = answers.iter().position(|answer| !answer.score.is_finite()) {
            let problem = "its numbers are so large that the score overflows; check their units";
            return Err(Error::from(Invalid::field("features", problem).at(row)));
        }
        Ok(answers)
    }

    /// `products` has room for one number for each plane. A tie goes to the positive class of two,
    /// and to the first of more.
    #[inline(always)]
    pub(super) fn answer<S: Simd>(&self, simd: S, row: Row, products: &mut [f32]) -> Answer {
        self.planes.matrix.products(simd, row, products);
        let scores = products.iter().zip(&self.planes.biases).map(|(&u, bias)| f64::from(u) + bias);
        let mut best = Answer { class: 0, score: f64::NEG_INFINITY };
        for (class, score) in scores.enumerate() {
            if score > best.score || score.is_nan() {
                best = Answer { class, score };
            }
        }
        let class =
            if self.classes.len() == 2 { usize::from(best.score >= 0.0) } else { best.class };
        Answer { class, score: self.gain * best.score }
    }
}
