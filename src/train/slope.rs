//! Fits the slope that turns scores into honest probabilities.

use serde::{Deserialize, Serialize};

use super::ClassWeights;
use crate::data::plain;
use crate::model::{Head, Target, softmax};

/// Some rows' scores, and what they should have been.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ScoredRows {
    #[serde(with = "plain")]
    targets: Vec<Target>,
    #[serde(with = "plain")]
    weights: Vec<f64>,
    /// Row after row, one for each plane.
    #[serde(with = "plain")]
    scores: Vec<f64>,
}

#[derive(Clone, Copy)]
pub struct ScoredRow<'a> {
    pub target: Target,
    pub weight: f64,
    pub scores: &'a [f64],
}

impl ScoredRows {
    pub fn len(&self) -> usize {
        self.targets.len()
    }

    pub fn push(&mut self, target: Target, weight: f64, scores: &[f64]) {
        self.targets.push(target);
        self.weights.push(weight);
        self.scores.extend(scores);
    }

    pub fn append(&mut self, mut other: Self) {
        self.targets.append(&mut other.targets);
        self.weights.append(&mut other.weights);
        self.scores.append(&mut other.scores);
    }

    /// Whether they are rows of classes that this head could have scored.
    pub fn fit_classes_of(&self, head: &Head) -> bool {
        self.weights.len() == self.len()
            && self.scores.len() == self.len() * head.planes()
            && self.targets.iter().all(|target| target.class() < head.classes().len())
    }

    pub fn iter(&self) -> impl Iterator<Item = ScoredRow<'_>> {
        let scores = self.scores.chunks((self.scores.len() / self.len().max(1)).max(1));
        let rows = self.targets.iter().zip(&self.weights).zip(scores);
        rows.map(|((&target, &weight), scores)| ScoredRow { target, weight, scores })
    }

    /// The same, with any score that is absurdly far out drawn in. One wild cell would otherwise
    /// decide every comparison between models, and the slope.
    pub fn winsorised(&self, head: &Head) -> Self {
        let mut tame = self.clone();
        if head.is_number() {
            let numbers = || self.targets.iter().map(|target| target.number());
            let lowest = numbers().fold(f64::MAX, f64::min);
            let highest = numbers().fold(f64::MIN, f64::max);
            if highest > lowest {
                let range = highest - lowest;
                for score in &mut tame.scores {
                    *score = score.max(lowest - range).min(highest + range);
                }
            }
            return tame;
        }
        let spreads: Vec<_> = self.iter().map(|row| head.spread(row.scores)).collect();
        let limit = 4.0 * quantile(&spreads, 0.9);
        for (scores, spread) in tame.scores.chunks_mut(head.planes()).zip(spreads) {
            if (spread > limit && limit > 0.0) || !spread.is_finite() {
                for score in scores {
                    *score = if spread.is_finite() { *score * limit / spread } else { 0.0 };
                }
            }
        }
        tame
    }

    /// How far the highest score of a row is above its lowest, on average.
    pub fn mean_spread(&self, head: &Head) -> f64 {
        self.iter().map(|row| head.spread(row.scores)).sum::<f64>() / self.len() as f64
    }

    /// Minimises the log loss by Newton's method. As in Platt's scaling (1999), the labels are
    /// smoothed a little, so that rows which were all answered rightly do not make it certain.
    pub fn best_slope(&self, head: &Head, class_weights: &ClassWeights) -> f64 {
        let smoothing = 1.0 / (self.len() + 2) as f64;
        let unit = self.mean_spread(head).max(1e-30).recip();
        let offsets: Vec<_> = (0..head.classes().len())
            .map(|class| -libm::log(class_weights.of(Target::of_class(class))))
            .collect();
        let mut slope = 4.0 * unit;
        let mut scores = Vec::new();
        let mut probabilities = Vec::new();
        for _ in 0..30 {
            let mut gradient = 0.0;
            let mut curvature = 0.0;
            for row in self.iter() {
                scores.clear();
                scores.extend(head.class_scores(row.scores));
                probabilities.clear();
                probabilities.extend(scores.iter().zip(&offsets).map(|(u, b)| slope * u + b));
                softmax(&mut probabilities);
                let chances = || probabilities.iter().zip(&scores);
                let expected: f64 = chances().map(|(p, u)| p * u).sum();
                let variance: f64 =
                    chances().map(|(p, u)| p * (u - expected) * (u - expected)).sum();
                let mean = scores.iter().sum::<f64>() / scores.len() as f64;
                let wanted = (1.0 - smoothing) * scores[row.target.class()] + smoothing * mean;
                gradient += row.weight * (expected - wanted);
                curvature += row.weight * variance;
            }
            let newton = slope - gradient / curvature.max(1e-300);
            let next = newton.max(slope / 4.0).min(slope * 4.0).max(1e-6 * unit);
            let is_settled = (slope / next - 1.0).abs() < 1e-2;
            slope = next;
            if is_settled {
                break;
            }
        }
        slope
    }
}

/// The value that this share of them lie below, rounding down; 0 of none.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    let mut values = values.to_vec();
    let (_, value, _) =
        values.select_nth_unstable_by((share * last as f64) as usize, f64::total_cmp);
    *value
}
