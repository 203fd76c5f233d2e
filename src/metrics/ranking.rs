//! How well scores put the positive rows above the negative ones.

use super::figures::ratio;

#[derive(Clone, Copy)]
pub struct Ranked {
    pub score: f64,
    pub weight: f32,
    pub is_positive: bool,
}

/// The area under the ROC curve, and average precision. Tied rows are taken together.
pub fn areas(mut rows: Vec<Ranked>) -> (Option<f64>, Option<f64>) {
    rows.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut positives = 0.0;
    let mut negatives = 0.0;
    let mut roc_area = 0.0;
    let mut precision_area = 0.0;
    for tied in rows.chunk_by(|a, b| a.score == b.score) {
        let weight_of = |side: bool| -> f64 {
            tied.iter().filter(|row| row.is_positive == side).map(|row| f64::from(row.weight)).sum()
        };
        let found = weight_of(true);
        let mistaken = weight_of(false);
        roc_area += mistaken * (positives + found / 2.0);
        positives += found;
        negatives += mistaken;
        precision_area += found * ratio(positives, positives + negatives).unwrap_or_default();
    }
    (ratio(roc_area, positives * negatives), ratio(precision_area, positives))
}
