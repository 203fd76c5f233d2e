//! Everything that it takes to answer for a row.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::leaf_sums::LeafWeights;
use super::{Answer, Calibration, Head, Planes, Scorer, Threshold};
use crate::data::{Batch, Summary, ranges};
use crate::error::{Invalid, Result, refuse};
use crate::features::Encoder;
use crate::features::blocks::BLOCK_ROWS;
use crate::kernel::{Row, RowBuffer, vectorised};

/// A batch is scored in pieces of about this many multiplications, whose features stay in the cache.
const PIECE_WORK: usize = 1 << 18;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Predictor {
    pub encoder: Arc<Encoder>,
    pub head: Head,
    pub planes: Planes,
    /// A score is `gain` × (w·x + b).
    pub gain: f64,
    pub calibration: Option<Calibration>,
    /// Of two classes, the least score that is positive.
    pub threshold: f64,
}

/// What is read of each row, besides its scores.
#[derive(Clone, Copy)]
pub struct Needs {
    pub probabilities: bool,
    /// Otherwise a row may lack those of its conditions.
    pub all_features: bool,
}

impl Predictor {
    /// One without probabilities.
    pub fn new(encoder: Arc<Encoder>, head: Head, planes: Planes) -> Self {
        Self { encoder, head, planes, gain: 1.0, calibration: None, threshold: 0.0 }
    }

    /// Whether its parts fit together, which those from a file might not.
    pub fn is_sound(&self) -> bool {
        self.head.is_sound()
            && self.planes.count() == self.head.planes()
            && self.planes.widths() == self.encoder.widths()
            && self.planes.is_finite()
    }

    /// No rows, but the columns and classes that it knows.
    pub fn shape(&self) -> Summary {
        Summary::shaped(self.head.task(), self.encoder.schema().clone(), self.head.classes())
    }

    /// About how many multiplications a batch will take.
    pub fn work(&self, batch: &Batch) -> usize {
        let dense_values = batch.rows() * (self.encoder.widths().dense + 16);
        let values = batch.bytes() / size_of::<f32>() + dense_values;
        let trees = self.encoder.conditions().map_or(0, |(_, conditions)| conditions.tree_count());
        values * (self.planes.count().div_ceil(4) + self.encoder.effort())
            + batch.rows() * trees * (2 + self.planes.count() / 2)
    }

    fn leaf_weights(&self) -> Option<LeafWeights<'_>> {
        LeafWeights::new(self.encoder.conditions()?, &self.planes)
    }

    /// The least score that is positive: the request's, or else its own.
    pub fn threshold(&self, asked: Option<Threshold>) -> Result<f64, Invalid> {
        let Some(threshold) = asked else { return Ok(self.threshold) };
        threshold.check(&self.head)?;
        threshold.score(self.calibration.as_ref())
    }

    /// Scores each row and passes it, with its position, to `read`.
    pub fn map_rows<T: Send>(
        &self,
        batch: &Batch,
        Needs { probabilities: with_probabilities, all_features }: Needs,
        read: impl Fn(usize, Row, Scored) -> T + Sync,
    ) -> Result<Vec<T>> {
        let leaf_weights = self.leaf_weights().filter(|_| !all_features);
        let map_piece = |rows: Range<usize>| {
            let mut features = RowBuffer::new(self.encoder.widths().dense, rows.len());
            let mut binding = self.encoder.bind(batch, rows.clone())?;
            let leaf_sums = leaf_weights.map(|weights| weights.sums(batch, rows.clone()));
            binding.skips_conditions = leaf_sums.is_some();
            self.encoder.encode_rows(&mut binding, rows.clone(), &mut features);
            let calibration = if with_probabilities { self.calibration.as_ref() } else { None };
            let mut assessor = Assessor::default();
            let mut readings = Vec::with_capacity(rows.len());
            for (nth, position) in rows.enumerate() {
                let scored = match &leaf_sums {
                    Some(sums) => {
                        assessor.assess_parts(self, calibration, features.row(nth), Some(sums[nth]))
                    }
                    None => assessor.assess_with(self, calibration, features.row(nth)),
                };
                if !scored.is_finite() {
                    let problem =
                        "its numbers are so large that the score overflows; check their units";
                    refuse!(Invalid::field("features", problem).at(position));
                }
                readings.push(read(position, features.row(nth), scored));
            }
            Ok(readings)
        };
        if batch.rows() == 0 {
            return Ok(Vec::new());
        }
        let pieces = self.work(batch).div_ceil(PIECE_WORK);
        if pieces <= 1 {
            return map_piece(0..batch.rows());
        }
        let least_rows = match leaf_weights {
            Some(_) => BLOCK_ROWS,
            None if self.encoder.conditions().is_some() => BLOCK_ROWS / 2,
            None => 16,
        };
        let pieces =
            ranges(batch.rows(), batch.rows().div_ceil(pieces).next_multiple_of(least_rows));
        // Collected in two steps so that the error is always the earliest row's.
        let pieces: Vec<Result<_>> = pieces.into_par_iter().map(map_piece).collect();
        Ok(pieces.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

/// One row's score on each plane and, if there are any, each class's log probability.
#[derive(Clone, Copy)]
pub struct Scored<'a> {
    pub scores: &'a [f64],
    pub log_probabilities: &'a [f64],
}

impl Scored<'_> {
    #[inline(always)]
    pub fn answer(self, head: &Head, threshold: f64) -> Answer {
        head.answer(self.scores, self.log_probabilities, threshold)
    }

    pub fn is_finite(self) -> bool {
        self.scores.iter().all(|score| score.is_finite())
    }
}

/// Gives rows their scores and probabilities, one after another, reusing its buffers.
#[derive(Default)]
pub struct Assessor {
    pub scorer: Scorer,
    log_probabilities: Vec<f64>,
}

impl Assessor {
    pub fn assess(&mut self, predictor: &Predictor, row: Row) -> Scored<'_> {
        self.assess_with(predictor, predictor.calibration.as_ref(), row)
    }

    pub fn assess_with(
        &mut self,
        predictor: &Predictor,
        calibration: Option<&Calibration>,
        row: Row,
    ) -> Scored<'_> {
        let Some(weights) = predictor.leaf_weights() else {
            return self.assess_parts(predictor, calibration, row, None);
        };
        let (rest, leaf_sum) = weights.take_from(row);
        self.assess_parts(predictor, calibration, rest, Some(leaf_sum))
    }

    /// If there is a `leaf_sum`, it stands for the row's conditions.
    fn assess_parts(
        &mut self,
        predictor: &Predictor,
        calibration: Option<&Calibration>,
        row: Row,
        leaf_sum: Option<f32>,
    ) -> Scored<'_> {
        let Self { scorer, log_probabilities } = self;
        log_probabilities.clear();
        vectorised!(simd => {
            scorer.score(simd, &predictor.planes, predictor.gain, row);
            if let Some(sum) = leaf_sum {
                scorer.add(predictor.gain * f64::from(sum));
            }
            if let Some(calibration) = calibration {
                calibration.log_probabilities(scorer.scores(), log_probabilities);
            }
        });
        Scored { scores: scorer.scores(), log_probabilities }
    }
}
