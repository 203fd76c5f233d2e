//! A fitted model: everything that it takes to answer for a row.

use std::sync::Arc;

use hashbrown::HashSet;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::exp::exp;
use super::live::Optimiser;
use super::planes::{Planes, Scorer};
use super::probability::Probabilities;
use crate::data::{Batch, Task, check_name, ranges};
use crate::error::{Invalid, Result, refuse};
use crate::features::Encoder;
use crate::kernel::{Row, vectorised};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Predictor {
    pub task: Task,
    pub encoder: Arc<Encoder>,
    /// Empty for regression. Of two, the second is positive.
    pub classes: Arc<Vec<String>>,
    /// The columns of the file that it was trained on, in their order.
    pub column_order: Arc<Vec<String>>,
    pub(super) planes: Planes,
    /// A score is `gain` × (w·x + b).
    pub(super) gain: f64,
    pub(super) probabilities: Option<Probabilities>,
    /// Of two classes, the least score that is positive.
    pub(super) threshold: f64,
    pub(super) optimiser: Optimiser,
}

#[derive(Clone, Copy, Debug)]
pub struct Answer {
    /// A position in `classes`; 0 for regression.
    pub class: usize,
    /// The predicted number, the signed score of two classes, or the winner's score.
    pub score: f64,
    /// That of the positive class of two, or else of the winner.
    pub probability: Option<f64>,
}

/// One row's scores, one for each plane, and each class's log probability if there are any.
#[derive(Clone, Copy)]
pub struct Scored<'a> {
    pub scores: &'a [f64],
    pub logs: &'a [f64],
}

impl Scored<'_> {
    /// A tie goes to the positive class of two, and to the first of more.
    #[inline(always)]
    pub fn answer(self, classes: usize, threshold: f64) -> Answer {
        let mut plane = 0;
        for (next, score) in self.scores.iter().enumerate().skip(1) {
            plane = if *score > self.scores[plane] { next } else { plane };
        }
        let score = self.scores[plane];
        let (class, likely) =
            if classes == 2 { (usize::from(score >= threshold), 1) } else { (plane, plane) };
        Answer { class, score, probability: self.logs.get(likely).map(|&log| exp(log)) }
    }
}

impl Predictor {
    /// Whether its parts fit together, which those from a file might not.
    pub fn is_sound(&self) -> bool {
        let planes = &self.planes;
        self.encoder.is_sound()
            && (planes.count(), planes.matrix.widths())
                == (Planes::count_for(self.classes.len()), self.encoder.widths())
            && (self.task == Task::Regression) == self.classes.is_empty()
            && self.classes.iter().all(|class| check_name(class).is_ok())
            && HashSet::<_>::from_iter(&*self.classes).len() == self.classes.len()
            && planes.is_finite()
            && self.optimiser.is_sound(planes)
    }

    /// About how much memory it takes, with room to learn.
    pub fn bytes(&self) -> usize {
        2 * size_of_val(self.planes.matrix.flat()) + 32 * self.planes.features() + 4096
    }

    pub fn has_probabilities(&self) -> bool {
        self.probabilities.is_some()
    }

    /// About how many multiplications a batch will take.
    pub fn work(&self, batch: &Batch) -> usize {
        let numbers =
            batch.bytes() / size_of::<f32>() + batch.rows() * (self.encoder.widths().0 + 16);
        numbers * (self.planes.count().div_ceil(4) + self.encoder.effort())
    }

    /// Scores each row and passes it, with its position, to `read`.
    pub(super) fn map_rows<T: Send>(
        &self,
        batch: &Batch,
        with_probabilities: bool,
        read: impl Fn(usize, Row, Scored) -> T + Sync,
    ) -> Result<Vec<T>> {
        // Small enough that a piece's features stay in the cache.
        const PIECE_WORK: usize = 1 << 18;
        let pieces = self.work(batch).div_ceil(PIECE_WORK);
        if pieces <= 1 {
            return self.map_piece(batch, 0, with_probabilities, &read);
        }
        let map = |rows: std::ops::Range<usize>| {
            self.map_piece(&batch.slice(rows.clone()), rows.start, with_probabilities, &read)
                .map_err(|error| error.after_rows(rows.start))
        };
        let pieces = ranges(batch.rows(), batch.rows().div_ceil(pieces).max(16));
        let pieces: Vec<_> = pieces.into_par_iter().map(map).collect();
        Ok(pieces.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn map_piece<T>(
        &self,
        batch: &Batch,
        first: usize,
        with_probabilities: bool,
        read: &impl Fn(usize, Row, Scored) -> T,
    ) -> Result<Vec<T>> {
        let mut block = self.encoder.block(batch.rows());
        self.encoder.encode(batch, &mut block)?;
        let mut assessor = Assessor::new(self);
        assessor.probabilities.take_if(|_| !with_probabilities);
        let map = |row| {
            let scored = assessor.score(block.row(row));
            if !scored.scores.iter().all(|score| score.is_finite()) {
                let problem =
                    "its numbers are so large that the score overflows; check their units";
                refuse!(Invalid::field("features", problem).at(row));
            }
            Ok(read(first + row, block.row(row), scored))
        };
        (0..block.rows()).map(map).collect()
    }
}

/// Gives rows their scores and probabilities, one after another.
pub(super) struct Assessor<'a> {
    scorer: Scorer<'a>,
    probabilities: Option<&'a Probabilities>,
    logs: Vec<f64>,
}

impl<'a> Assessor<'a> {
    pub fn new(Predictor { planes, gain, probabilities, .. }: &'a Predictor) -> Self {
        Self {
            scorer: planes.scorer(*gain),
            probabilities: probabilities.as_ref(),
            logs: Vec::new(),
        }
    }

    pub fn score(&mut self, row: Row) -> Scored<'_> {
        let Self { scorer, probabilities, logs } = self;
        let scores = vectorised!(simd => {
            let scores = scorer.score(simd, row);
            if let Some(probabilities) = probabilities {
                probabilities.logs(scores, logs);
            }
            scores
        });
        Scored { scores, logs }
    }
}
