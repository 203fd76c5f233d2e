//! Encoded samples, ready for any number of epochs.

mod blocks;
mod encoded;
mod spill;

use std::ops::Range;

pub use encoded::{Encoded, Encoding, Stretch};
pub use spill::Room;

use self::blocks::Blocks;
use self::encoded::Mark;
use super::Loss;
use super::planes::Planes;
use crate::data::{Samples, limits};
use crate::error::{Error, Invalid, Result, refuse};
use crate::kernel::Row;

/// About as much as a core can have on its way from memory.
const PREFETCHED_NUMBERS: usize = 2048;

/// One row as a learner meets it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Example<'a> {
    pub row: Row<'a>,
    /// The number to predict, or the position of the row's class.
    pub truth: f64,
    pub weight: f32,
    pub squared_norm: f32,
    /// Which of the dataset's rows it is.
    pub position: u32,
}

impl Example<'_> {
    /// Rows with no weight are left out, so that they cannot count as mistakes.
    pub fn counts(&self) -> bool {
        self.weight > 0.0
    }
}

#[derive(Default)]
pub struct Dataset {
    pub blocks: Blocks,
    pub rows: usize,
    /// 0 for regression.
    pub classes: usize,
    pub widths: (usize, usize),
    /// How many multiplications one plane needs to score every row.
    pub numbers: usize,
    /// How many rows ahead to prefetch.
    pub lookahead: usize,
    /// R², the largest ‖x‖² among rows that have any weight.
    pub squared_radius: f64,
    pub largest_weight: f64,
    pub is_weighted: bool,
    /// The rows that have any weight.
    pub counted_rows: usize,
    pub mean_weight: f64,
    pub mean_squared_norm: f64,
    /// The weighted mean of each plane's targets.
    mean_targets: Vec<f64>,
    /// The spread of the numbers to predict; 1 for classes, or if there is none.
    pub target_deviation: f64,
    /// What each class's rows' weights have been multiplied by; empty if by nothing.
    pub class_weights: Vec<f64>,
}

impl Dataset {
    pub fn encode(samples: &dyn Samples, encoding: &Encoding, room: &Room) -> Result<Self> {
        let (rows, widths) = (samples.rows(), encoding.encoder.widths());
        limits::JOB_NUMBERS.check(rows * (widths.0 + 1))?;
        if u32::try_from(rows).is_err() {
            refuse!(Error::OverLimit(format!(
                "a job takes at most {} rows; train on fewer uploads",
                u32::MAX
            )));
        }
        let blocks = Blocks::encode(samples, encoding, room)?;
        let mut data = Self {
            rows,
            classes: encoding.classes.len(),
            widths,
            numbers: blocks.numbers,
            lookahead: (PREFETCHED_NUMBERS * rows / (blocks.numbers + 1)).clamp(4, 16),
            class_weights: encoding.class_weights.into(),
            blocks,
            ..Self::default()
        };
        data.summarise()?;
        if data.counted_rows == 0 {
            refuse!(Invalid::field("weight", "is 0 in every row, so there is nothing to learn"));
        }
        Ok(data)
    }

    fn summarise(&mut self) -> Result<()> {
        let (mut total, mut norms, mut class_totals) = (0.0, 0.0, vec![0.0; self.classes]);
        let (mut origin, mut sum, mut squares) = (None, 0.0, 0.0);
        let (mut heaviest, mut longest) = (0.0, 0.0);
        self.blocks.scan_marks(|marks| {
            let origin = *origin.get_or_insert(marks[0].truth);
            for &Mark { truth, weight, squared_norm } in marks {
                self.is_weighted |= weight != 1.0;
                if weight > 0.0 {
                    let (weight, norm, offset) =
                        (f64::from(weight), f64::from(squared_norm), truth - origin);
                    (heaviest, longest) = (weight.max(heaviest), norm.max(longest));
                    self.counted_rows += 1;
                    (total, norms) = (total + weight, norms + norm);
                    (sum, squares) = (sum + weight * offset, squares + weight * offset * offset);
                    class_totals
                        .get_mut(truth as usize)
                        .into_iter()
                        .for_each(|class| *class += weight);
                }
            }
        })?;
        (self.largest_weight, self.squared_radius) = (heaviest, longest);
        (self.mean_weight, self.mean_squared_norm) =
            (total / self.rows as f64, norms / self.counted_rows as f64);
        let variance = squares / total - (sum / total) * (sum / total);
        self.target_deviation =
            if self.classes == 0 && variance > 0.0 { variance.sqrt() } else { 1.0 };
        self.mean_targets = match self.classes {
            0 => vec![origin.unwrap_or_default() + sum / total],
            classes => class_totals[classes - self.planes()..]
                .iter()
                .map(|class| 2.0 * class / total - 1.0)
                .collect(),
        };
        Ok(())
    }

    /// About how sharply a penalised loss curves along each weight, from up to 10,000 rows.
    pub fn curvatures(&self, loss: Loss, l2: f64) -> Result<impl Iterator<Item = f32> + use<>> {
        let (stride, mut squares) =
            (self.rows.div_ceil(10_000), vec![0.0f32; self.widths.0 + self.widths.1]);
        self.pick((0..self.rows).step_by(stride), |example| {
            if example.counts() {
                example.row.add_squares(self.widths.0, example.weight, &mut squares);
            }
            Ok(())
        })?;
        let (l2, scale) = (l2 as f32, (loss.usual_curvature() * stride as f64) as f32);
        Ok(squares.into_iter().map(move |squares| l2 + scale * squares))
    }

    /// The same for every plane, and along the biases too.
    pub fn curvature_planes(&self, loss: Loss, l2: f64) -> Result<Planes> {
        let mut planes = Planes::zeros(self.planes(), self.widths);
        for (feature, curvature) in self.curvatures(loss, l2)?.enumerate() {
            (0..planes.count()).for_each(|plane| planes.set_weight(plane, feature, curvature));
        }
        planes.biases.fill(loss.usual_curvature() * self.mean_weight * self.rows as f64);
        Ok(planes)
    }

    /// A row's weight without its class's.
    pub fn own_weight(&self, example: &Example) -> f64 {
        let of_class =
            self.class_weights.get(example.truth as usize).map_or(1.0, |&weight| weight as f32);
        (example.weight / of_class).into()
    }

    /// Zero weights, with the biases that then suit a loss best.
    pub fn flat_planes(&self, loss: Loss) -> Planes {
        let log_odds = |mean: f64| libm::log((1.0 + mean).max(1e-6) / (1.0 - mean).max(1e-6));
        let biases = self
            .mean_targets
            .iter()
            .map(|&mean| if loss == Loss::Log { log_odds(mean) } else { mean });
        Planes { biases: biases.collect(), ..Planes::zeros(self.planes(), self.widths) }
    }

    pub fn planes(&self) -> usize {
        Planes::count_for(self.classes)
    }

    /// About a millisecond's worth, so that cancelling is quick however wide the rows are.
    pub fn rows_between_reports(&self) -> usize {
        let work = (self.numbers / self.rows + 16) * self.planes();
        ((1 << 22) / work).max(1)
    }

    /// Passes some rows in order, no more at a time than lie between reports.
    pub fn scan(&self, rows: Range<usize>, visit: impl FnMut(Stretch) -> Result<()>) -> Result<()> {
        self.blocks.scan(rows, self.rows_between_reports(), visit)
    }

    /// Passes the rows at some positions.
    pub fn pick(
        &self,
        positions: impl Iterator<Item = usize>,
        mut visit: impl FnMut(&Example) -> Result<()>,
    ) -> Result<()> {
        let (runs, mut buffer) =
            (Vec::from_iter(positions.map(|row| row..row + 1)), self.blocks.buffer());
        for runs in runs.chunks(self.lookahead) {
            let examples: Vec<_> = self.blocks.fetch(runs, &mut buffer)?.flatten().collect();
            examples.iter().for_each(|example| example.row.prefetch());
            examples.iter().try_for_each(&mut visit)?;
        }
        Ok(())
    }
}
