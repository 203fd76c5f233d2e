//! What a model has learned: its strongest features, and its curves.

use maud::{Markup, html};

use super::chart::{Spacing, colour, lines};
use super::facts::{Facts, Strongest};
use super::widgets::{bar, cards, key, text};
use crate::proto as pb;

/// Of more classes, a chart has those that the number moves most.
const MOST_LINES: usize = 5;

pub fn strongest(facts: &Facts) -> Markup {
    let all = facts.strongest.iter().flat_map(|class| &class.weights);
    let largest = all.map(|(_, weight)| weight.abs()).fold(f64::MIN_POSITIVE, f64::max);
    let card = |(nth, Strongest { label, weights }): (usize, &Strongest)| {
        html! {
            @if let Some(label) = label { h3 { "For " (text(label)) } }
            table.weights {
                @for (name, weight) in weights {
                    @let shade = if facts.labels().len() > 8 { 0 } else { nth + usize::from(*weight < 0.0) };
                    tr { td { (text(name)) } td { (bar(weight.abs() / largest, shade, &three_digits(*weight))) } }
                }
                @if weights.is_empty() { tr { td.hint { "It is the answer when the features are low or absent." } } }
            }
        }
    };
    cards(facts.strongest.iter().enumerate().map(card).collect(), 6)
}

fn three_digits(value: f64) -> String {
    match value.abs() {
        size @ 1e-3..1e6 => format!("{value:.*}", (2.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.2e}"),
    }
}

fn swing(curve: &pb::Curve) -> f64 {
    let scores = || curve.scores.iter().copied();
    scores().fold(f64::MIN, f64::max) - scores().fold(f64::MAX, f64::min)
}

pub fn curves(facts: &Facts) -> Markup {
    let mut inputs: Vec<_> = facts.curves.iter().collect();
    let widest = |input: &pb::GetCurvesResponse| input.curves.iter().map(swing).fold(0.0, f64::max);
    inputs.sort_by(|a, b| widest(b).total_cmp(&widest(a)));
    let card = |input: &pb::GetCurvesResponse| {
        let mut curves: Vec<_> = input.curves.iter().collect();
        curves.sort_by(|a, b| swing(b).total_cmp(&swing(a)));
        curves.truncate(MOST_LINES);
        let shade = |curve: &pb::Curve| {
            facts.labels().iter().position(|label| label == curve.label()).unwrap_or(0)
        };
        let line = |curve: &&pb::Curve| {
            let middle = curve.scores.iter().sum::<f64>() / curve.scores.len() as f64;
            (
                shade(curve),
                input
                    .knots
                    .iter()
                    .copied()
                    .zip(curve.scores.iter().map(|score| score - middle))
                    .collect(),
            )
        };
        let measure =
            if facts.labels().is_empty() { "change in prediction" } else { "change in score" };
        html! {
            (lines([&input.input, measure], [Spacing::Even; 2], &Vec::from_iter(curves.iter().map(line))))
            p.keys { @for curve in curves { @if let Some(label) = &curve.label { (key(&colour(shade(curve)), text(label))) } } }
        }
    };
    cards(inputs.into_iter().map(card).collect(), 6)
}
