//! Answers, with the runners-up and the reasons if they are asked for.

use super::exp::exp;
use super::predictor::Scored;
use super::probability::each_class;
use super::{Answer, Predictor, Threshold};
use crate::data::{Batch, limits};
use crate::error::{Invalid, Result, refuse};
use crate::kernel::Row;

#[derive(Clone, Copy, Debug, Default)]
pub struct Asked {
    pub top_k: usize,
    pub contributions: usize,
    pub all_classes: bool,
    pub skips_probabilities: bool,
    pub threshold: Option<Threshold>,
}

#[derive(Debug)]
pub struct Detail {
    /// The best classes first, each with its own score and probability.
    pub classes: Vec<Answer>,
    /// Every class, in order.
    pub all_classes: Vec<Answer>,
    /// Features by name, and what each added to the answer's score; the largest first.
    pub contributions: Vec<(String, f64)>,
    /// What the features that are not listed added.
    pub others: f64,
    pub bias: f64,
}

impl Predictor {
    /// There are details only if some were asked for.
    pub fn predict(&self, batch: &Batch, asked: Asked) -> Result<(Vec<Answer>, Vec<Detail>)> {
        let (classes, threshold) = (self.classes.len(), self.threshold(asked.threshold)?);
        if asked.top_k == 0 && asked.contributions == 0 && !asked.all_classes {
            return Ok((
                self.map_rows(batch, !asked.skips_probabilities, |_, _, scored| {
                    scored.answer(classes, threshold)
                })?,
                Vec::new(),
            ));
        }
        if (asked.top_k > 0 || asked.all_classes) && classes == 0 {
            refuse!(Invalid::field(
                if asked.all_classes { "all_classes" } else { "top_k" },
                "is only for classes; unset it"
            ));
        }
        let each = usize::from(asked.all_classes) * classes
            + asked.top_k.min(classes)
            + asked.contributions.min(self.planes.features());
        limits::DETAILS.check(batch.rows() * each)?;
        let explain = |_, row: Row, scored: Scored| {
            let answer = scored.answer(classes, threshold);
            (answer, self.detail(row, scored, answer, asked))
        };
        Ok(self.map_rows(batch, !asked.skips_probabilities, explain)?.into_iter().unzip())
    }

    /// The least score that is positive: the request's, or else the version's.
    pub(super) fn threshold(&self, asked: Option<Threshold>) -> Result<f64, Invalid> {
        let Some(threshold) = asked else { return Ok(self.threshold) };
        threshold.check(self.classes.len())?;
        threshold.score(self.probabilities.as_ref())
    }

    fn detail(
        &self,
        row: Row,
        Scored { scores, logs }: Scored,
        answer: Answer,
        asked: Asked,
    ) -> Detail {
        let ranks = each_class(scores)
            .take(if asked.top_k > 0 { self.classes.len() } else { 0 })
            .enumerate()
            .map(|(class, score)| (class, if class == answer.class { f64::MAX } else { score }));
        let class = |class: usize| Answer {
            class,
            score: if let [score] = scores {
                if class == 1 { *score } else { -score }
            } else {
                scores[class]
            },
            probability: logs.get(class).map(|&log| exp(log)),
        };
        let classes = greatest(ranks.collect(), asked.top_k, |rank| rank)
            .into_iter()
            .map(|(at, _)| class(at))
            .collect();
        let all_classes =
            (0..if asked.all_classes { self.classes.len() } else { 0 }).map(class).collect();

        let plane = if scores.len() == 1 { 0 } else { answer.class };
        let added = |(number, value): (usize, f32)| {
            (number, self.gain * f64::from(self.planes.weight(plane, number) * value))
        };
        let all = row
            .values(self.encoder.widths().0)
            .take_while(|_| asked.contributions > 0)
            .map(added)
            .filter(|&(_, added)| added != 0.0);
        let listed = greatest(all.collect(), asked.contributions, f64::abs);
        let bias = self.gain * self.planes.biases[plane];
        Detail {
            classes,
            all_classes,
            others: answer.score - bias - listed.iter().map(|(_, added)| added).sum::<f64>(),
            contributions: listed
                .into_iter()
                .map(|(number, added)| (self.encoder.feature(number).to_string(), added))
                .collect(),
            bias,
        }
    }
}

/// The `count` items that are greatest by `size`, in that order. Ties go to the lower number.
pub(super) fn greatest(
    mut items: Vec<(usize, f64)>,
    count: usize,
    size: impl Fn(f64) -> f64,
) -> Vec<(usize, f64)> {
    let order =
        |a: &(usize, f64), b: &(usize, f64)| size(b.1).total_cmp(&size(a.1)).then(a.0.cmp(&b.0));
    if items.len() > count {
        items.select_nth_unstable_by(count, order);
        items.truncate(count);
    }
    items.sort_unstable_by(order);
    items
}
