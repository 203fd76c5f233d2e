//! The scores of rows that were kept out of training, and what they say about a model.

use super::dataset::Dataset;
use super::driver::Observer;
use super::planes::Planes;
use super::predictor::Scored;
use super::probability::{Probabilities, each_class, fading};
use super::{Evaluation, Metric, Metrics};
use crate::error::Result;
use crate::kernel::vectorised;

/// Fewer rows than this say too little about how far a score can be trusted.
const LEAST_ROWS_TO_CALIBRATE: usize = 30;

#[derive(Default)]
pub struct HeldOut {
    classes: usize,
    class_weights: Vec<f64>,
    /// Each row's truth and its own weight.
    rows: Vec<(f64, f64)>,
    /// Row after row, one for each plane.
    scores: Vec<f64>,
}

/// How one model did, for comparing with another on the same rows.
pub struct Standing {
    pub metric: Metric,
    pub value: f64,
    /// Each row's weighted log loss or squared error.
    losses: Vec<f64>,
}

impl HeldOut {
    pub fn score(
        data: &Dataset,
        planes: &Planes,
        gain: f64,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut held_out = Self {
            classes: data.classes,
            class_weights: data.class_weights.clone(),
            ..Self::default()
        };
        let mut scorer = planes.scorer(gain);
        data.scan(0..data.rows, |rows| {
            observer.advance(0)?;
            vectorised!(simd => for example in rows.counted() {
                held_out.scores.extend(scorer.score(simd, example.row));
                held_out.rows.push((example.truth, data.own_weight(&example)));
            });
            Ok(())
        })?;
        Ok(held_out)
    }

    pub fn join(mut self, other: Self) -> Self {
        self.rows.extend(other.rows);
        self.scores.extend(other.scores);
        self
    }

    fn each(&self) -> impl Iterator<Item = (&(f64, f64), &[f64])> {
        self.rows.iter().zip(self.scores.chunks(Planes::count_for(self.classes)))
    }

    /// The slope of honest probabilities, if these rows can tell.
    pub fn slope(&self) -> Option<f64> {
        (self.classes > 0 && self.rows.len() >= LEAST_ROWS_TO_CALIBRATE).then(|| self.best_slope())
    }

    /// Minimises the log loss by Newton's method. As in Platt's scaling (1999), each label is doubted
    /// a little, so that rows which were all answered rightly do not make it certain.
    fn best_slope(&self) -> f64 {
        let doubt = 1.0 / (self.rows.len() + 2) as f64;
        let spread = self.each().map(|(_, scores)| {
            each_class(scores).fold(f64::MIN, f64::max)
                - each_class(scores).fold(f64::MAX, f64::min)
        });
        let unit = self.rows.len() as f64 / spread.sum::<f64>().max(1e-30);
        let offsets: Vec<_> = self.class_weights.iter().map(|&weight| -libm::log(weight)).collect();
        let (mut slope, mut logits) = (4.0 * unit, Vec::new());
        for _ in 0..30 {
            let (mut gradient, mut curvature) = (0.0, 0.0);
            for (&(truth, weight), scores) in self.each() {
                logits.clear();
                logits.extend(
                    each_class(scores)
                        .enumerate()
                        .map(|(class, u)| (u, slope * u + offsets.get(class).unwrap_or(&0.0))),
                );
                let (top, highest) = logits
                    .iter()
                    .copied()
                    .fold((0.0, f64::MIN), |best, next| if next.1 > best.1 { next } else { best });
                let (mut total, mut mean, mut square, mut plain) = (0.0, 0.0, 0.0, 0.0);
                for &(score, logit) in &logits {
                    let (share, score) = (fading(logit - highest), score - top);
                    (total, mean, square, plain) = (
                        total + share,
                        mean + share * score,
                        square + share * score * score,
                        plain + score,
                    );
                }
                let wanted = (1.0 - doubt) * (logits[truth as usize].0 - top)
                    + doubt * plain / logits.len() as f64;
                gradient += weight * (mean / total - wanted);
                curvature += weight * (square / total - (mean / total) * (mean / total));
            }
            let next = (slope - gradient / curvature.max(1e-300))
                .clamp(slope / 4.0, slope * 4.0)
                .max(1e-6 * unit);
            if (std::mem::replace(&mut slope, next) / next - 1.0).abs() < 1e-2 {
                break;
            }
        }
        slope
    }

    pub fn metrics(
        &self,
        classes: &[String],
        probabilities: Option<&Probabilities>,
        threshold: f64,
    ) -> Metrics {
        let (mut evaluation, mut logs) = (Evaluation::new(classes), Vec::new());
        for (&(truth, weight), scores) in self.each() {
            probabilities.iter().for_each(|probabilities| probabilities.logs(scores, &mut logs));
            evaluation.see(
                truth,
                weight,
                Evaluation::read(Scored { scores, logs: &logs }, truth, classes.len(), threshold),
            );
        }
        evaluation.metrics()
    }

    /// By the named metric; by default, calibrated log loss or RMSE.
    pub fn standing(&self, metric: Option<Metric>) -> Standing {
        let metric =
            metric.unwrap_or(if self.classes == 0 { Metric::Rmse } else { Metric::LogLoss });
        let probabilities = (self.classes > 0)
            .then(|| Probabilities::calibrated(self.best_slope(), &self.class_weights));
        let mut logs = Vec::new();
        let loss = |(&(truth, weight), scores): (&(f64, f64), &[f64])| match &probabilities {
            None => weight * (scores[0] - truth) * (scores[0] - truth),
            Some(probabilities) => {
                probabilities.logs(scores, &mut logs);
                -weight * logs[truth as usize]
            }
        };
        let losses: Vec<_> = self.each().map(loss).collect();
        let mean =
            losses.iter().sum::<f64>() / self.rows.iter().map(|(_, weight)| weight).sum::<f64>();
        let value = match metric {
            Metric::LogLoss => mean,
            Metric::Rmse => mean.sqrt(),
            metric => {
                let classes: Vec<_> = (0..self.classes).map(|class| class.to_string()).collect();
                metric.of(&self.metrics(&classes, None, 0.0)).unwrap_or_default()
            }
        };
        Standing { metric, value, losses }
    }
}

impl Standing {
    /// On the default metrics, it must be ahead by `errors` standard errors of the rows' differences.
    /// On another any lead will do, and those settle a tie.
    pub fn beats(&self, other: &Self, errors: f64) -> bool {
        if !matches!(self.metric, Metric::LogLoss | Metric::Rmse) && self.value != other.value {
            return (self.value < other.value) == (self.metric == Metric::Mae);
        }
        let gains = || other.losses.iter().zip(&self.losses).map(|(theirs, ours)| theirs - ours);
        let total: f64 = gains().sum();
        let mean = total / self.losses.len() as f64;
        let spread: f64 = gains().map(|gain| (gain - mean) * (gain - mean)).sum();
        // Among very many rows, a gain can be certain and still not worth having.
        let least = errors * 1e-3 * other.losses.iter().sum::<f64>();
        total > (errors * spread.sqrt()).max(least)
    }
}
