//! From scores to probabilities, and from a probability back to a score.

use serde::{Deserialize, Serialize};

use super::exp::{exp, ln};
use crate::error::Invalid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Probabilities {
    /// Each score is its class's log odds against the rest.
    LogOdds,
    /// A softmax of `slope` × score + offset. The offsets undo any class weights.
    Calibrated { slope: f64, offsets: Vec<f64> },
}

impl Probabilities {
    pub fn calibrated(slope: f64, class_weights: &[f64]) -> Self {
        Self::Calibrated {
            slope,
            offsets: class_weights.iter().map(|&weight| -libm::log(weight)).collect(),
        }
    }

    /// Replaces `logs` with each class's log probability.
    #[inline(always)]
    pub fn logs(&self, scores: &[f64], logs: &mut Vec<f64>) {
        logs.clear();
        if let &[score] = scores {
            let (slope, offset) = self.line();
            let log_odds = slope * score + offset;
            let total = ln(1.0 + exp(-log_odds.abs()));
            return logs.extend([(-log_odds).min(0.0) - total, log_odds.min(0.0) - total]);
        }
        logs.extend(scores);
        match self {
            Self::LogOdds => {
                logs.iter_mut().for_each(|u| *u = u.min(0.0) - ln(1.0 + exp(-u.abs())))
            }
            Self::Calibrated { slope, offsets } => {
                logs.iter_mut().for_each(|score| *score *= slope);
                logs.iter_mut().zip(offsets).for_each(|(log, offset)| *log += offset);
            }
        }
        let highest = logs.iter().copied().fold(f64::MIN, f64::max);
        let total = ln(logs.iter().map(|log| fading(log - highest)).sum());
        logs.iter_mut().for_each(|log| *log = *log - highest - total);
    }

    /// Keeps two classes' probabilities as they are, though this much is taken off their score.
    pub fn offset_scores(&mut self, amount: f64) {
        let (slope, offset) = self.line();
        *self = Self::Calibrated { slope, offsets: vec![0.0, offset + slope * amount] };
    }

    /// The score of two classes at which the positive one has this probability.
    fn score_at(&self, probability: f64) -> f64 {
        let log_odds = libm::log(probability / (1.0 - probability));
        let (slope, offset) = self.line();
        (log_odds - offset) / slope
    }

    /// The slope and the offset that turn the score of two classes into log odds.
    #[inline(always)]
    fn line(&self) -> (f64, f64) {
        match self {
            Self::LogOdds => (1.0, 0.0),
            Self::Calibrated { slope, offsets } => {
                (*slope, offsets.last().zip(offsets.first()).map_or(0.0, |(a, b)| a - b))
            }
        }
    }
}

/// e^x, or 0 where it would vanish beside 1.
#[inline(always)]
pub fn fading(x: f64) -> f64 {
    if x < -37.0 { 0.0 } else { exp(x) }
}

/// A score for each class, given one for each plane. Of two classes, the first scores 0.
pub fn each_class(scores: &[f64]) -> impl Iterator<Item = f64> + Clone {
    (scores.len() == 1).then_some(0.0).into_iter().chain(scores.iter().copied())
}

/// Where, of two classes, the positive one begins.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Threshold {
    Probability(f64),
    Score(f64),
}

impl Threshold {
    pub fn check(self, classes: usize) -> Result<(), Invalid> {
        let problem = match self {
            _ if classes != 2 => "is only for two classes; unset it",
            Self::Probability(probability) if !(probability > 0.0 && probability < 1.0) => {
                "must lie between 0 and 1"
            }
            Self::Score(score) if !score.is_finite() => "must be finite",
            _ => return Ok(()),
        };
        Err(Invalid::field("threshold", problem))
    }

    pub(super) fn score(self, probabilities: Option<&Probabilities>) -> Result<f64, Invalid> {
        match (self, probabilities) {
            (Self::Score(score), _) => Ok(score),
            (Self::Probability(probability), Some(probabilities)) => {
                Ok(probabilities.score_at(probability))
            }
            (Self::Probability(_), None) => Err(Invalid::field(
                "threshold",
                "is a probability, but the version has none; set score_threshold, or train with validation_fraction",
            )),
        }
    }
}

#[test]
fn very_low_scores_still_give_probabilities_that_add_up_to_one() {
    for probabilities in [Probabilities::LogOdds, Probabilities::calibrated(3.0, &[])] {
        let mut logs = Vec::new();
        probabilities.logs(&[-900.0, -950.0, -1000.0], &mut logs);

        assert!(logs.iter().all(|log| log.is_finite()) && logs[0] > logs[1]);
        assert!((logs.iter().map(|log| log.exp()).sum::<f64>() - 1.0).abs() < 1e-12);
    }
}
