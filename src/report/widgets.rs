//! Small pieces that several sections use.

use maud::{Markup, html};

use super::chart::colour;
use crate::terminal::layout::{percent, printable};

/// A user's text, whose direction and spaces are its own.
pub fn text(text: &str) -> Markup {
    html! { bdi { (printable(text)) } }
}

pub fn key(colour: &str, name: Markup) -> Markup {
    html! { span.key { i style={"background:" (colour)} {} (name) } }
}

pub fn bar(share: f64, shade: usize, figure: &str) -> Markup {
    html! { span.bar { span { (figure) } i { i style={"width:" (percent(share)) ";background:" (colour(shade))} {} } } }
}

/// A grid, of which all but the first few are folded away.
pub fn cards(cards: Vec<Markup>, shown: usize) -> Markup {
    let grid = |cards: &[Markup]| html! { div.cards { @for card in cards { div { (card) } } } };
    let (first, rest) = cards.split_at(cards.len().min(shown));
    html! { (grid(first)) @if !rest.is_empty() { details { summary { "The other " (rest.len()) } (grid(rest)) } } }
}
