//! Answers, with the runners-up and the contributions if they are asked for.

use super::{Answer, Needs, Predictor, Scored, Threshold, greatest};
use crate::data::{Batch, Limits};
use crate::error::{Invalid, Result, refuse};
use crate::kernel::{Row, exp};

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

/// There are details only if some were asked for.
pub fn predict(
    predictor: &Predictor,
    batch: &Batch,
    asked: Asked,
    limits: &Limits,
) -> Result<(Vec<Answer>, Vec<Detail>)> {
    let head = &predictor.head;
    let threshold = predictor.threshold(asked.threshold)?;
    let needs =
        Needs { probabilities: !asked.skips_probabilities, all_features: asked.contributions > 0 };
    let lists_classes = asked.top_k > 0 || asked.all_classes;
    if !lists_classes && asked.contributions == 0 {
        let answer = |_, _: Row, scored: Scored| scored.answer(head, threshold);
        return Ok((predictor.map_rows(batch, needs, answer)?, Vec::new()));
    }
    if lists_classes && head.is_number() {
        let field = if asked.all_classes { "all_classes" } else { "top_k" };
        refuse!(Invalid::field(field, "is only for classes; unset it"));
    }
    let classes = head.classes().len();
    let details_in_row = usize::from(asked.all_classes) * classes
        + asked.top_k.min(classes)
        + asked.contributions.min(predictor.planes.features());
    limits.details.check(batch.rows() * details_in_row)?;
    let explain = |_, row: Row, scored: Scored| {
        let answer = scored.answer(head, threshold);
        (answer, detail(predictor, row, scored, answer, asked))
    };
    Ok(predictor.map_rows(batch, needs, explain)?.into_iter().unzip())
}

fn detail(predictor: &Predictor, row: Row, scored: Scored, answer: Answer, asked: Asked) -> Detail {
    let Predictor { encoder, head, planes, gain, .. } = predictor;
    let answer_for = |class: usize| {
        let (plane, sign) = head.plane_of(class);
        let probability = scored.log_probabilities.get(class).map(|&log| exp(log));
        Answer { class, score: sign * scored.scores[plane], probability }
    };
    let mut classes = Vec::new();
    if asked.top_k > 0 {
        let mut ranks: Vec<_> = head.class_scores(scored.scores).enumerate().collect();
        // A threshold can make the answer a class that scores lower.
        ranks[answer.class] = (answer.class, f64::MAX);
        let best = greatest(ranks, asked.top_k, |score| score);
        classes.extend(best.into_iter().map(|(class, _)| answer_for(class)));
    }
    let mut all_classes = Vec::new();
    if asked.all_classes {
        all_classes.extend((0..head.classes().len()).map(answer_for));
    }

    let (plane, _) = head.plane_of(answer.class);
    let mut terms = Vec::new();
    if asked.contributions > 0 {
        for (number, value) in row.values(encoder.widths().dense) {
            let term = gain * f64::from(planes.weight(plane, number) * value);
            if term != 0.0 {
                terms.push((number, term));
            }
        }
    }
    let listed = greatest(terms, asked.contributions, f64::abs);
    let bias = gain * planes.biases[plane];
    let total = if head.link().is_log() { scored.scores[plane] } else { answer.score };
    let others = total - bias - listed.iter().map(|(_, term)| term).sum::<f64>();
    let named = |(number, term)| (encoder.feature(number).to_string(), term);
    let contributions = listed.into_iter().map(named).collect();
    Detail { classes, all_classes, contributions, others, bias }
}
