//! What a model of two numbers answers all over the plane, and a file's rows on top of that.

use anyhow::Result;
use maud::{Markup, html};

use super::chart::{Plot, Point, Scale, Spacing, colour};
use super::widgets::{key, text};
use crate::client::Client;
use crate::data::{BatchBuilder, Cell, Limits, Truth};
use crate::proto::{self as pb, Sent};
use crate::terminal::layout::figure;

/// How many cells across and up are predicted.
const CELLS: (usize, usize) = (300, 200);
const MOST_POINTS: usize = 3000;
/// Regression is drawn in this many shades.
const SHADES: usize = 12;

enum Outcome {
    Label(String),
    Amount(f64),
}

/// An even sample of a file's rows.
pub struct Points {
    columns: Vec<pb::ColumnSchema>,
    kept: Vec<(Point, Outcome)>,
    seen: usize,
    stride: usize,
}

pub struct Regions {
    points: Points,
    plot: Plot,
    /// Row after row, from the bottom.
    answers: pb::PredictResponse,
}

impl Points {
    pub fn for_model(shape: &pb::Version) -> Option<Self> {
        let kinds: Vec<_> =
            shape.columns.iter().map(|column| (column.kind(), column.width)).collect();
        let is_planar = matches!(
            kinds[..],
            [(pb::ColumnKind::Number, _), (pb::ColumnKind::Number, _)]
                | [(pb::ColumnKind::Vector, 2)]
        );
        is_planar.then(|| Self {
            columns: shape.columns.clone(),
            kept: Vec::new(),
            seen: 0,
            stride: 1,
        })
    }

    pub fn see(&mut self, chunk: pb::Columns) -> Result<()> {
        let batch = Sent::Columns(chunk).with_truth(&Limits::of_client())?.batch;
        let numbers: Vec<_> =
            self.columns.iter().filter_map(|column| batch.column(&column.name)?.dense()).collect();
        for row in 0..batch.rows() {
            let point = match numbers[..] {
                [x, y] => (x.get(row), y.get(row)),
                [both] if both.len() == 2 * batch.rows() => {
                    (both.get(2 * row), both.get(2 * row + 1))
                }
                _ => continue,
            };
            if (point.0 + point.1).is_nan() {
                continue;
            }
            if self.seen.is_multiple_of(self.stride) {
                self.kept.push((
                    point,
                    match batch.required_truth()? {
                        Truth::Labels(labels) => Outcome::Label(labels.get(row).into()),
                        Truth::Targets(targets) => Outcome::Amount(targets.get(row)),
                    },
                ));
            }
            self.seen += 1;
            if self.kept.len() > MOST_POINTS {
                self.kept = std::mem::take(&mut self.kept).into_iter().step_by(2).collect();
                self.stride *= 2;
            }
        }
        Ok(())
    }

    /// `None` if no row has both numbers.
    pub async fn map(self, client: &Client, model: &str) -> Result<Option<Regions>> {
        if self.kept.is_empty() {
            return Ok(None);
        }
        let scale = |number: fn(Point) -> f64| {
            Scale::over(self.kept.iter().map(|(point, _)| number(*point)), Spacing::Even, 0.12)
        };
        let plot =
            Plot { x: scale(|point| point.0), y: scale(|point| point.1), size: (670.0, 446.0) };
        let mut grid = BatchBuilder::new(Limits::of_client());
        for cell in 0..CELLS.0 * CELLS.1 {
            let middle = |nth: usize, count: usize| (nth as f64 + 0.5) / count as f64;
            let point = [
                plot.x.value(middle(cell % CELLS.0, CELLS.0)),
                plot.y.value(middle(cell / CELLS.0, CELLS.1)),
            ];
            match &self.columns[..] {
                [vector] => grid.set(&vector.name, Cell::Vector(&point))?,
                both => both
                    .iter()
                    .zip(point)
                    .try_for_each(|(column, x)| grid.set(&column.name, Cell::Number(x)))?,
            }
            grid.end_row()?;
        }
        let request = pb::PredictRequest {
            model: model.into(),
            columns: Some((&grid.finish()?).into()),
            ..Default::default()
        };
        let answers = client.prediction().predict(request).await?.into_inner();
        Ok(Some(Regions { points: self, plot, answers }))
    }
}

impl Regions {
    pub fn draw(&self, labels: &[String]) -> Markup {
        let Self { points, plot, answers } = self;
        let amounts = Scale::over(answers.values.iter().copied(), Spacing::Even, 0.0);
        let of_label = |label: &String| {
            labels.iter().position(|known| known == label).map_or("#888".into(), colour)
        };
        let of_share = |share: f64| {
            let shade = ((share * SHADES as f64) as usize).min(SHADES - 1);
            format!(
                "color-mix(in oklab, {} {}%, {})",
                colour(1),
                100 * shade / (SHADES - 1),
                colour(0)
            )
        };
        let of_amount = |amount: &f64| of_share(amounts.share(*amount));
        let cells: Vec<_> = answers
            .labels
            .iter()
            .map(of_label)
            .chain(answers.values.iter().map(of_amount))
            .collect();
        let mut runs = Vec::new();
        for (y, row) in cells.chunks(CELLS.0).enumerate() {
            let mut x = 0;
            for run in row.chunk_by(|a, b| a == b) {
                runs.push((x, CELLS.1 - 1 - y, run.len(), &run[0]));
                x += run.len();
            }
        }
        let titles = match &points.columns[..] {
            [x, y] => [x.name.clone(), y.name.clone()],
            vector => [0, 1].map(|at| format!("{}[{at}]", vector[0].name)),
        };
        let ((left, top), (right, bottom)) = (plot.at((0.0, 1.0)), plot.at((1.0, 0.0)));
        let content = html! {
            g opacity="0.22" shape-rendering="crispEdges" transform={"translate(" (left) " " (top) ") scale(" ((right - left) / CELLS.0 as f64) " " ((bottom - top) / CELLS.1 as f64) ")"} {
                @for (x, y, width, fill) in runs { rect x=(x) y=(y) width=(width) height="1" fill=(fill) {} }
            }
            @for (point, outcome) in &points.kept {
                @let (x, y) = plot.place(*point);
                circle.point cx=(x) cy=(y) r=(match points.kept.len() { ..30 => 7.0, 30..500 => 3.5, _ => 2.2 })
                    fill=(match outcome { Outcome::Label(label) => of_label(label), Outcome::Amount(amount) => of_amount(amount) }) {}
            }
        };
        html! {
            figure.regions { (plot.draw([&titles[0], &titles[1]], content)) }
            p.keys {
                @for label in labels { (key(&of_label(label), text(label))) }
                @if labels.is_empty() {
                    @for share in [0.0, 0.5, 1.0] {
                        (key(&of_share(share), html! { (figure(amounts.value(share))) }))
                    }
                }
            }
        }
    }
}
