//! A job's encoded rows, and the figures about them that algorithms set their defaults by.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::shard::Annotation;
use super::shards::Shards;
use super::{Encoding, Example, Examples, MemoryBudget};
use crate::data::Samples;
use crate::error::{Error, Invalid, Result, refuse};
use crate::kernel::{LANES, Matrix, Widths};
use crate::model::{Head, Link, Multiclass, Planes};
use crate::train::{ClassWeights, Loss, Monotone, quantile};

/// About as much as a core can have on its way from memory.
const PREFETCHED_VALUES: usize = 2048;
const MOST_SAMPLED_ROWS: usize = 10_000;

pub type Products = Vec<Vec<[f32; LANES]>>;

#[derive(Clone)]
pub struct Dataset {
    pub shards: Shards,
    pub rows: usize,
    /// Whether its classes make a softmax is for the algorithm to say.
    pub head: Head,
    /// The rows' weights have been multiplied by these.
    pub class_weights: ClassWeights,
    pub widths: Widths,
    /// What a solver must keep to.
    pub monotone: Monotone,
    /// How many multiplications one plane needs to score every row.
    pub values: usize,
    /// How many rows ahead to prefetch.
    pub lookahead: usize,
    /// The rows that have any weight. The figures below are of those.
    pub counted_rows: usize,
    /// R², the largest ‖x‖².
    pub squared_radius: f64,
    pub mean_squared_norm: f64,
    pub is_weighted: bool,
    pub largest_weight: f64,
    pub total_weight: f64,
    pub total_squared_weight: f64,
    /// The weighted mean of each plane's targets.
    mean_targets: Vec<f64>,
    /// The spread of the numbers to predict; 1 for classes, or if there is none.
    pub target_deviation: f64,
    pub lowest_target: f64,
    pub highest_target: f64,
    /// The sums of its features' products, once a solver has needed them.
    pub products: Arc<OnceLock<Result<Products>>>,
}

impl Dataset {
    pub fn encode(
        samples: &dyn Samples,
        encoding: &Encoding,
        budget: &MemoryBudget,
    ) -> Result<Self> {
        let rows = samples.rows();
        let widths = encoding.encoder.widths();
        budget.limits.job_numbers.check(rows * (widths.dense + 1))?;
        if u32::try_from(rows).is_err() {
            refuse!(Error::OverLimit(format!(
                "a job takes at most {} rows; train on fewer uploads",
                u32::MAX
            )));
        }
        let shards = Shards::encode(samples, encoding, budget)?;
        let mut data = Self {
            rows,
            head: encoding.head.clone(),
            class_weights: encoding.class_weights.clone(),
            widths,
            monotone: Monotone::default(),
            values: shards.values,
            lookahead: (PREFETCHED_VALUES * rows / (shards.values + 1)).clamp(4, 16),
            shards,
            counted_rows: 0,
            squared_radius: 0.0,
            mean_squared_norm: 0.0,
            is_weighted: false,
            largest_weight: 0.0,
            total_weight: 0.0,
            total_squared_weight: 0.0,
            mean_targets: Vec::new(),
            target_deviation: 1.0,
            lowest_target: f64::MAX,
            highest_target: f64::MIN,
            products: Arc::default(),
        };
        data.summarise()?;
        if data.counted_rows == 0 {
            refuse!(Invalid::field("weight", "is 0 in every row, so there is nothing to learn"));
        }
        Ok(data)
    }

    fn summarise(&mut self) -> Result<()> {
        let is_number = self.head.is_number();
        let mut total_squared_norm = 0.0;
        let mut class_totals = vec![0.0; self.head.classes().len()];
        // Sums are taken from the first target, so that a large offset costs no precision.
        let mut origin = None;
        let mut sum = 0.0;
        let mut squares = 0.0;
        self.shards.scan_annotations(|annotations| {
            let origin = *origin.get_or_insert(annotations[0].target.number());
            for &Annotation { target, weight, squared_norm } in annotations {
                self.is_weighted |= weight != 1.0;
                if weight == 0.0 {
                    continue;
                }
                let weight = f64::from(weight);
                self.counted_rows += 1;
                self.largest_weight = self.largest_weight.max(weight);
                self.total_weight += weight;
                self.total_squared_weight += weight * weight;
                self.squared_radius = self.squared_radius.max(squared_norm.into());
                total_squared_norm += f64::from(squared_norm);
                if is_number {
                    self.lowest_target = self.lowest_target.min(target.number());
                    self.highest_target = self.highest_target.max(target.number());
                    let offset = target.number() - origin;
                    sum += weight * offset;
                    squares += weight * offset * offset;
                } else {
                    class_totals[target.class()] += weight;
                }
            }
        })?;
        self.mean_squared_norm = total_squared_norm / self.counted_rows as f64;
        if is_number {
            let offset = sum / self.total_weight;
            let variance = squares / self.total_weight - offset * offset;
            self.mean_targets = vec![origin.unwrap_or_default() + offset];
            if variance > 0.0 {
                self.target_deviation = variance.sqrt();
            }
        } else {
            let of_planes = &class_totals[class_totals.len() - self.head.planes()..];
            let mean_sign = |class_total: &f64| 2.0 * class_total / self.total_weight - 1.0;
            self.mean_targets = of_planes.iter().map(mean_sign).collect();
        }
        Ok(())
    }

    /// The same rows, but for no weight in those that are marked. Its figures stay those of all.
    pub fn without(&self, is_left_out: Vec<bool>) -> Self {
        Self { shards: self.shards.without(is_left_out), ..self.clone() }
    }

    pub fn mean_target(&self) -> f64 {
        self.mean_targets[0]
    }

    /// A loss, with the size that suits these targets.
    pub fn suit(&self, loss: Loss) -> Result<Loss> {
        let problem = match loss {
            _ if !self.head.is_number() && !loss.can_classify() => "is for regression",
            _ if self.head.is_number() && !loss.can_regress() => "is for classes",
            Loss::Gamma if self.lowest_target <= 0.0 => "needs targets above zero",
            _ if loss.has_log_link() && (self.lowest_target < 0.0 || self.mean_target() <= 0.0) => {
                "needs targets that are never negative, and not all zero"
            }
            Loss::Poisson(_) => return Ok(Loss::Poisson(self.mean_target())),
            Loss::Tweedie(_) => return Ok(Loss::Tweedie(self.mean_target())),
            Loss::Huber(0.0) => return Ok(Loss::Huber(self.usual_huber_threshold()?)),
            _ => return Ok(loss),
        };
        refuse!(Invalid::field("loss", format!("{problem}; choose another")))
    }

    /// A quarter of the distance between the quartiles, which no wild target can stretch.
    fn usual_huber_threshold(&self) -> Result<f64> {
        let mut targets = Vec::new();
        self.sample(|example| targets.push(example.target.number()))?;
        let spread = quantile(&targets, 0.75) - quantile(&targets, 0.25);
        Ok(0.25 * if spread > 0.0 { spread } else { self.target_deviation })
    }

    /// About how large a loss's gradients are before any training.
    pub fn error_scale(&self, loss: Loss) -> f64 {
        match loss {
            Loss::Huber(threshold) => threshold.min(self.target_deviation),
            _ if loss.has_log_link() => (self.target_deviation / self.mean_target()).min(1.0),
            _ => self.target_deviation,
        }
    }

    /// That of planes that are trained on it. With `is_guarded`, targets that are never negative are
    /// never predicted so.
    pub fn head_for(&self, is_softmax: bool, loss: Option<Loss>, is_guarded: bool) -> Head {
        if !self.head.is_number() {
            self.head.with(if is_softmax { Multiclass::Softmax } else { Multiclass::OneVsRest })
        } else if loss.is_some_and(Loss::has_log_link) {
            Head::Number(Link::log(self.highest_target))
        } else if is_guarded && self.lowest_target >= 0.0 {
            Head::Number(Link::NonNegative)
        } else {
            Head::Number(Link::Identity)
        }
    }

    /// How much memory one copy of the weights takes.
    pub fn weight_bytes(&self) -> usize {
        Matrix::bytes_for(self.head.planes(), self.widths)
    }

    pub fn mean_weight(&self) -> f64 {
        self.total_weight / self.rows as f64
    }

    /// A row's weight without its class's.
    pub fn own_weight(&self, example: &Example) -> f64 {
        (example.weight / self.class_weights.of(example.target) as f32).into()
    }

    /// About how sharply a penalised loss curves along each weight and bias.
    pub fn curvatures(&self, loss: Loss, l2: f64) -> Result<Planes> {
        let mut squares = vec![0.0f32; self.widths.total()];
        let stride = self.sample(|example| {
            let (dense, sparse) = squares.split_at_mut(self.widths.dense);
            for (sum, value) in dense.iter_mut().zip(example.row.dense(self.widths.dense)) {
                *sum += example.weight * value * value;
            }
            for entry in example.row.entries() {
                sparse[entry.index as usize] += example.weight * entry.value * entry.value;
            }
        })?;
        let scale = (loss.usual_curvature() * stride as f64) as f32;
        let mut planes = Planes::zeros(self.head.planes(), self.widths);
        for (feature, squares) in squares.into_iter().enumerate() {
            planes.fill_feature(feature, l2 as f32 + scale * squares);
        }
        planes.biases.fill(loss.usual_curvature() * self.total_weight);
        Ok(planes)
    }

    /// Zero weights, with the biases that then suit a loss best.
    pub fn constant_planes(&self, loss: Loss, is_softmax: bool) -> Planes {
        let mut planes = Planes::zeros(self.head.planes(), self.widths);
        for (bias, &mean) in planes.biases.iter_mut().zip(&self.mean_targets) {
            let positives = (1.0 + mean).max(1e-6);
            let negatives = (1.0 - mean).max(1e-6);
            *bias = match loss {
                Loss::Log if is_softmax => libm::log(positives / 2.0),
                Loss::Log => libm::log(positives / negatives),
                _ if loss.has_log_link() => libm::log(mean),
                _ => mean,
            };
        }
        planes
    }

    /// About a millisecond's worth, so that cancelling is quick however wide the rows are.
    pub fn rows_between_reports(&self) -> usize {
        let work = (self.values / self.rows + 16) * self.head.planes();
        ((1 << 22) / work).max(1)
    }

    /// Passes some rows in order, no more at a time than lie between reports.
    pub fn scan(
        &self,
        rows: Range<usize>,
        visit: impl FnMut(Examples) -> Result<()>,
    ) -> Result<()> {
        self.shards.scan(rows, self.rows_between_reports(), visit)
    }

    /// Passes up to 10,000 evenly spaced rows, and returns how far apart they are.
    pub fn sample(&self, mut visit: impl FnMut(&Example)) -> Result<usize> {
        let stride = self.rows.div_ceil(MOST_SAMPLED_ROWS);
        self.pick((0..self.rows).step_by(stride), |example| {
            if example.counts() {
                visit(example);
            }
            Ok(())
        })?;
        Ok(stride)
    }

    /// Passes the rows at some positions.
    pub fn pick(
        &self,
        positions: impl Iterator<Item = usize>,
        mut visit: impl FnMut(&Example) -> Result<()>,
    ) -> Result<()> {
        let runs: Vec<_> = positions.map(|row| row..row + 1).collect();
        let mut buffer = self.shards.buffer();
        for runs in runs.chunks(self.lookahead) {
            let examples: Vec<_> = self.shards.fetch(runs, &mut buffer)?.flatten().collect();
            for example in &examples {
                example.row.prefetch();
            }
            examples.iter().try_for_each(&mut visit)?;
        }
        Ok(())
    }
}
