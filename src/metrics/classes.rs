//! Metrics for classification.

use std::cmp::Reverse;

use hashbrown::HashMap;

use super::figures::ratio;
use super::ranking::{Areas, Ranked};
use super::{ClassMetrics, Metrics};
use crate::data::{Limit, note_lookalikes};
use crate::error::{Invalid, Result, list_quoted, quote};
use crate::model::{Answer, Head};

/// Keeps a reply within a client's default message size.
const MOST_CELLS: usize = 10_000;

pub struct ClassTally {
    /// The version's classes, and then any other labels that rows had.
    labels: Vec<LabelTally>,
    known: usize,
    positions: HashMap<String, usize>,
    confusion: HashMap<(usize, usize), u64>,
    /// Only for two classes.
    ranked: Option<Vec<Ranked>>,
    log_loss: f64,
    /// The weight of the rows that have a log loss.
    log_loss_weight: f64,
}

#[derive(Default)]
struct LabelTally {
    label: String,
    rows: u64,
    /// The weight of the rows that have the label, that were given it, and both.
    actual: f64,
    predicted: f64,
    right: f64,
}

impl ClassTally {
    pub fn new(head: &Head) -> Self {
        let classes = head.classes();
        let tally = |label: &String| LabelTally { label: label.clone(), ..Default::default() };
        Self {
            labels: classes.iter().map(tally).collect(),
            known: classes.len(),
            positions: classes.iter().cloned().zip(0..).collect(),
            confusion: HashMap::new(),
            ranked: head.is_binary().then(Vec::new),
            log_loss: 0.0,
            log_loss_weight: 0.0,
        }
    }

    pub fn position(&mut self, label: &str, limit: Limit) -> Result<usize> {
        if let Some(&position) = self.positions.get(label) {
            return Ok(position);
        }
        limit.check(self.labels.len() + 1 - self.known)?;
        self.positions.insert(label.into(), self.labels.len());
        self.labels.push(LabelTally { label: label.into(), ..Default::default() });
        Ok(self.labels.len() - 1)
    }

    pub fn add(
        &mut self,
        actual: usize,
        weight: f64,
        Answer { class, score, .. }: Answer,
        log_probability: Option<f64>,
    ) {
        if let Some(log_probability) = log_probability {
            self.log_loss -= weight * log_probability;
            self.log_loss_weight += weight;
        }
        self.labels[actual].rows += 1;
        self.labels[actual].actual += weight;
        self.labels[class].predicted += weight;
        if class == actual {
            self.labels[class].right += weight;
        }
        *self.confusion.entry((actual, class)).or_default() += 1;
        if let Some(ranked) = &mut self.ranked
            && actual < self.known
        {
            ranked.push(Ranked { score, weight: weight as f32, is_positive: actual == 1 });
        }
    }

    pub fn check_some_are_known(&self) -> Result<(), Invalid> {
        if self.labels[..self.known].iter().any(|class| class.rows > 0) {
            return Ok(());
        }
        Err(Invalid::field("label", self.describe_unknown()))
    }

    fn describe_unknown(&self) -> String {
        let (known, unknown) = self.labels.split_at(self.known);
        let names = |labels: &[LabelTally]| list_quoted(labels.iter().map(|tally| &tally.label));
        format!("the version does not know {}; its labels are {}", names(unknown), names(known))
    }

    pub fn metrics(self) -> Metrics {
        let (known, unknown) = self.labels.split_at(self.known);
        let total: f64 = self.labels.iter().map(|tally| tally.actual).sum();
        let commonest = self.labels.iter().map(|tally| tally.actual).fold(0.0, f64::max);

        let classes: Vec<_> = known.iter().map(|class| class.label.clone()).collect();
        let mut notes = Vec::from_iter(note_lookalikes(&classes));
        if !unknown.is_empty() {
            notes.push(format!("{}; their rows count as wrong", self.describe_unknown()));
        }
        let overlooked = known.iter().filter(|class| class.actual > 0.0 && class.predicted == 0.0);
        let overlooked = list_quoted(overlooked.map(|class| &class.label));
        if !overlooked.is_empty() {
            notes.push(format!("never predicted: {overlooked}"));
        }

        let mut cells: Vec<_> = self.confusion.into_iter().collect();
        cells.sort_unstable_by_key(|&(cell, rows)| (Reverse(rows), cell));
        cells.truncate(MOST_CELLS);
        cells.sort_unstable();
        let label = |position: usize| self.labels[position].label.clone();
        let ranked = self.ranked.unwrap_or_default();
        let Areas { auc, average_precisions } = Areas::of(ranked);
        let mut classes: Vec<_> = known.iter().map(LabelTally::metrics).collect();
        for (class, average_precision) in classes.iter_mut().zip(average_precisions) {
            class.average_precision = average_precision;
        }
        notes.extend(note_rare_negatives(known, average_precisions[0]));
        Metrics {
            accuracy: ratio(known.iter().map(|class| class.right).sum(), total),
            majority_baseline: ratio(commonest, total),
            classes,
            confusion: cells.into_iter().map(|((a, p), rows)| (label(a), label(p), rows)).collect(),
            unknown_labels: unknown.iter().map(|tally| (tally.label.clone(), tally.rows)).collect(),
            auc,
            log_loss: ratio(self.log_loss, self.log_loss_weight),
            average_precision: average_precisions[1],
            notes,
            ..Metrics::default()
        }
    }
}

/// The average precision of a class that nearly every row has is high whatever the model does.
fn note_rare_negatives(classes: &[LabelTally], average_precision: Option<f64>) -> Option<String> {
    let [negative, positive] = classes else { return None };
    if positive.actual < 4.0 * negative.actual {
        return None;
    }
    let (rare, common) = (quote(&negative.label), quote(&positive.label));
    Some(format!(
        "the average precision, scores and thresholds are those of {common}, the positive label; the rarer \
         {rare} has an average precision of {:.3}, and positive_label can make it the positive one",
        average_precision?
    ))
}

impl LabelTally {
    fn metrics(&self) -> ClassMetrics {
        ClassMetrics {
            label: self.label.clone(),
            rows: self.rows,
            precision: ratio(self.right, self.predicted),
            recall: ratio(self.right, self.actual),
            f1: ratio(2.0 * self.right, self.actual + self.predicted),
            average_precision: None,
        }
    }
}
