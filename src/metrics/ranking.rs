//! How well scores put the positive rows above the negative ones.

use super::figures::ratio;

#[derive(Clone, Copy)]
pub struct Ranked {
    pub score: f64,
    pub weight: f32,
    pub is_positive: bool,
}

pub struct Areas {
    /// Under the ROC curve.
    pub auc: Option<f64>,
    /// That of the negative class, and that of the positive one.
    pub average_precisions: [Option<f64>; 2],
}

impl Areas {
    pub fn of(mut rows: Vec<Ranked>) -> Self {
        rows.sort_by(|a, b| b.score.total_cmp(&a.score));
        let ties = || rows.chunk_by(|a, b| a.score == b.score);
        let (auc, of_positives) = areas(ties(), true);
        let (_, of_negatives) = areas(ties().rev(), false);
        Self { auc, average_precisions: [of_negatives, of_positives] }
    }
}

/// The area under the ROC curve and the average precision of one side, whose best rows come first.
fn areas<'a>(ties: impl Iterator<Item = &'a [Ranked]>, side: bool) -> (Option<f64>, Option<f64>) {
    let mut positives = 0.0;
    let mut negatives = 0.0;
    let mut roc_area = 0.0;
    let mut precision_area = 0.0;
    for tied in ties {
        let weight_of = |side: bool| -> f64 {
            tied.iter().filter(|row| row.is_positive == side).map(|row| f64::from(row.weight)).sum()
        };
        let found = weight_of(side);
        let mistaken = weight_of(!side);
        roc_area += mistaken * (positives + found / 2.0);
        positives += found;
        negatives += mistaken;
        precision_area += found * ratio(positives, positives + negatives).unwrap_or_default();
    }
    (ratio(roc_area, positives * negatives), ratio(precision_area, positives))
}
