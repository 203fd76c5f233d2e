//! How each class did, and which are taken for which.

use std::collections::HashMap;

use maud::{Markup, html};

use super::widgets::{bar, text};
use crate::proto as pb;
use crate::terminal::layout::percent;

/// With more classes, the matrix has no room for numbers.
const FEW: usize = 12;
/// With more, it has no room for names either.
const MOST_DRAWN: usize = 200;

pub fn table(metrics: &pb::Metrics) -> Markup {
    let mut classes: Vec<_> = metrics.classes.iter().collect();
    if classes.len() > FEW {
        classes.sort_by(|a, b| a.f1.unwrap_or(2.0).total_cmp(&b.f1.unwrap_or(2.0)));
    }
    let table = |classes: &[&pb::ClassMetrics]| {
        html! {
            table.classes {
                tr { th { "Class" } th.number { "Rows" } th { "Precision" } th { "Recall" } th { "F1" } }
                @for class in classes {
                    tr {
                        td { (text(&class.label)) }
                        td.number { (class.rows()) }
                        @for share in [class.precision, class.recall, class.f1] {
                            td { @match share { Some(share) => (bar(share, 0, &percent(share))), None => "–" } }
                        }
                    }
                }
            }
        }
    };
    let (first, rest) = classes.split_at(classes.len().min(FEW));
    html! {
        @if !rest.is_empty() { p.hint { "The weakest come first." } }
        (table(first))
        @if !rest.is_empty() { details { summary { "The other " (rest.len()) } (table(rest)) } }
    }
}

pub fn confusion(metrics: &pb::Metrics) -> Markup {
    let labels: Vec<_> = metrics.classes.iter().map(|class| class.label.as_str()).collect();
    let counts: HashMap<_, _> = metrics
        .confusion
        .iter()
        .map(|cell| ((&cell.actual[..], &cell.predicted[..]), cell.rows))
        .collect();
    // How many rows a cell has, and what share that is of its class.
    let cell = |actual: usize, predicted: usize| {
        let rows = counts.get(&(labels[actual], labels[predicted])).copied().unwrap_or(0);
        (rows, rows as f64 / metrics.classes[actual].rows().max(1) as f64)
    };
    let mut mistakes: Vec<_> =
        metrics.confusion.iter().filter(|cell| cell.actual != cell.predicted).collect();
    mistakes.sort_by_key(|cell| std::cmp::Reverse(cell.rows));
    html! {
        @if labels.len() <= FEW { (numbers(&labels, cell)) } @else {
            @if labels.len() <= MOST_DRAWN { (squares(&labels, cell)) }
            table {
                tr { th { "Most often, rows of" } th { "Were taken for" } th.number { "Rows" } }
                @for cell in mistakes.iter().take(10) {
                    tr { td { (text(&cell.actual)) } td { (text(&cell.predicted)) } td.number { (cell.rows) } }
                }
            }
        }
    }
}

fn shade(is_right: bool, share: f64) -> String {
    let strength = if share == 0.0 { 0.0 } else { 0.12 + 0.88 * share.sqrt() };
    format!("rgb({} / {strength:.2})", if is_right { "47 111 208" } else { "214 60 50" })
}

fn numbers(labels: &[&str], cell: impl Fn(usize, usize) -> (u64, f64)) -> Markup {
    html! {
        table.matrix {
            tr { th.hint { "actual ↓ predicted →" } @for label in labels { th { (text(label)) } } }
            @for (actual, label) in labels.iter().enumerate() {
                tr {
                    th { (text(label)) }
                    @for predicted in 0..labels.len() {
                        @let (rows, share) = cell(actual, predicted);
                        td.dark[share > 0.4].hint[rows == 0] style={"background:" (shade(actual == predicted, share))} { (rows) }
                    }
                }
            }
        }
    }
}

fn squares(labels: &[&str], cell: impl Fn(usize, usize) -> (u64, f64)) -> Markup {
    const SIDE: usize = 10;
    const NAMES: usize = 190;
    let length = SIDE * labels.len();
    html! {
        p.hint { "A row for each actual class, and a column for each predicted one, in the same order. Red is a mistake." }
        svg.squares viewBox={"0 0 " (NAMES + length + 1) " " (length + 1)} role="img" aria-label="Confusion matrix" {
            rect.frame x=(NAMES) width=(length) height=(length) {}
            @for (actual, label) in labels.iter().enumerate() {
                @let name: String = label.chars().scan(0, |width, letter| { *width += 1 + usize::from(!letter.is_ascii()); (*width <= 40).then_some(letter) }).collect();
                @if actual % 2 == 1 { rect.stripe y=(SIDE * actual) width=(NAMES + length) height=(SIDE) {} }
                text x=(NAMES - 5) y=(SIDE * actual + 8) text-anchor="end" { (name) @if name.len() < label.len() { "…" } }
                @for predicted in 0..labels.len() {
                    @if let (rows @ 1.., share) = cell(actual, predicted) {
                        rect x=(NAMES + SIDE * predicted) y=(SIDE * actual) width=(SIDE) height=(SIDE) fill=(shade(actual == predicted, share)) {
                            title { (label) " → " (labels[predicted]) ": " (rows) }
                        }
                    }
                }
            }
        }
    }
}
