//! From scores to probabilities, and from a probability back to a score.

use serde::{Deserialize, Serialize};

use super::Head;
use crate::error::Invalid;
use crate::kernel::{exp, ln};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Calibration {
    /// Each score is its class's log odds against the rest.
    LogOdds,
    /// A softmax of `slope` × score + offset. The offsets undo any class weights. Format 1 has the
    /// other name.
    #[serde(alias = "Calibrated")]
    Softmax { slope: f64, offsets: Vec<f64> },
}

impl Calibration {
    /// For scores that were learned with these class weights, or with none.
    pub fn softmax(slope: f64, class_weights: &[f64]) -> Self {
        let offsets = class_weights.iter().map(|&weight| -libm::log(weight)).collect();
        Self::Softmax { slope, offsets }
    }

    pub fn slope(&self) -> f64 {
        match self {
            Self::LogOdds => 1.0,
            Self::Softmax { slope, .. } => *slope,
        }
    }

    /// Of two classes, the positive one's log odds at a score of zero.
    #[inline(always)]
    pub fn binary_offset(&self) -> f64 {
        match self {
            Self::Softmax { offsets, .. } if let [negative, .., positive] = offsets[..] => {
                positive - negative
            }
            _ => 0.0,
        }
    }

    /// Replaces `logs` with each class's log probability.
    #[inline(always)]
    pub fn log_probabilities(&self, scores: &[f64], logs: &mut Vec<f64>) {
        logs.clear();
        if let &[score] = scores {
            let log_odds = self.slope() * score + self.binary_offset();
            let total = ln(1.0 + exp(-log_odds.abs()));
            logs.extend([(-log_odds).min(0.0) - total, log_odds.min(0.0) - total]);
            return;
        }
        match self {
            Self::LogOdds => {
                logs.extend(scores.iter().map(|u| u.min(0.0) - ln(1.0 + exp(-u.abs()))))
            }
            Self::Softmax { slope, offsets } => {
                logs.extend(scores.iter().map(|score| score * slope));
                for (log, offset) in logs.iter_mut().zip(offsets) {
                    *log += offset;
                }
            }
        }
        let highest = logs.iter().copied().fold(f64::MIN, f64::max);
        let total = ln(logs.iter().map(|log| exp_or_zero(log - highest)).sum());
        for log in logs {
            *log = *log - highest - total;
        }
    }
}

/// e^x, or 0 where it would vanish beside 1.
#[inline(always)]
fn exp_or_zero(x: f64) -> f64 {
    if x < -37.0 { 0.0 } else { exp(x) }
}

/// Turns logits into probabilities, and returns the logarithm of the sum of their exponentials.
#[inline(always)]
pub fn softmax(logits: &mut [f64]) -> f64 {
    let mut highest = f64::MIN;
    for &logit in &*logits {
        highest = if logit > highest { logit } else { highest };
    }
    for logit in logits.iter_mut() {
        *logit = exp_or_zero(*logit - highest);
    }
    let total: f64 = logits.iter().sum();
    let scale = total.recip();
    for share in logits {
        *share *= scale;
    }
    highest + ln(total)
}

/// Where, of two classes, the positive one begins.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Threshold {
    Probability(f64),
    Score(f64),
}

impl Threshold {
    pub fn check(self, head: &Head) -> Result<(), Invalid> {
        let problem = match self {
            _ if !head.is_binary() => "is only for two classes; unset it",
            Self::Probability(probability) if !(probability > 0.0 && probability < 1.0) => {
                "must lie between 0 and 1"
            }
            Self::Score(score) if !score.is_finite() => "must be finite",
            _ => return Ok(()),
        };
        Err(Invalid::field("threshold", problem))
    }

    /// The least score that is positive.
    pub fn score(self, calibration: Option<&Calibration>) -> Result<f64, Invalid> {
        match (self, calibration) {
            (Self::Score(score), _) => Ok(score),
            (Self::Probability(probability), Some(calibration)) => {
                let log_odds = libm::log(probability / (1.0 - probability));
                Ok((log_odds - calibration.binary_offset()) / calibration.slope())
            }
            (Self::Probability(_), None) => Err(Invalid::field(
                "threshold",
                "is a probability, but the version has none; set score_threshold, or train with \
                 validation_fraction",
            )),
        }
    }
}

#[test]
fn very_low_scores_still_give_probabilities_that_add_up_to_one() {
    for calibration in [Calibration::LogOdds, Calibration::softmax(3.0, &[])] {
        let mut logs = Vec::new();
        calibration.log_probabilities(&[-900.0, -950.0, -1000.0], &mut logs);

        assert!(logs.iter().all(|log| log.is_finite()) && logs[0] > logs[1]);
        assert!((logs.iter().map(|log| log.exp()).sum::<f64>() - 1.0).abs() < 1e-12);
    }
}
