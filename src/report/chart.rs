//! Axes and lines, in SVG.

use maud::{Markup, html};

pub type Point = (f64, f64);

/// The room for ticks and titles: left, right, above and below.
const MARGINS: [f64; 4] = [56.0, 14.0, 8.0, 38.0];

pub fn colour(nth: usize) -> String {
    const COLOURS: [&str; 8] =
        ["#2f6fd0", "#e0701a", "#1a9a74", "#c2428a", "#7b5cd6", "#b39414", "#1b9bb8", "#8a6148"];
    COLOURS
        .get(nth)
        .map_or_else(|| format!("hsl({} 55% 48%)", nth * 137 % 360), |&colour| colour.into())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Spacing {
    Even,
    /// Ticks fall on whole numbers.
    Whole,
    Logarithmic,
}

#[derive(Clone, Copy)]
pub struct Scale {
    low: f64,
    high: f64,
    spacing: Spacing,
}

impl Scale {
    /// `margin` is a share of the values' range, added at each end.
    pub fn over(values: impl Iterator<Item = f64>, spacing: Spacing, margin: f64) -> Self {
        let values =
            values.map(|value| if spacing == Spacing::Logarithmic { value.log10() } else { value });
        let (low, high) = values
            .filter(|value| value.is_finite())
            .fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let (low, high) = if low > high { (0.0, 1.0) } else { (low, high) };
        let margin = if low == high { (1e-3 * low.abs()).max(1.0) } else { margin * (high - low) };
        Self { low: low - margin, high: high + margin, spacing }
    }

    /// From 0 to 1.
    pub fn share(self, value: f64) -> f64 {
        let value = if self.spacing == Spacing::Logarithmic { value.log10() } else { value };
        (value - self.low) / (self.high - self.low)
    }

    /// The inverse of `share`, on an even scale.
    pub fn value(self, share: f64) -> f64 {
        self.low + share * (self.high - self.low)
    }

    fn ticks(self) -> impl Iterator<Item = (f64, String)> {
        let rough = ((self.high - self.low) / 6.0).max(if self.spacing == Spacing::Even {
            1e-300
        } else {
            1.0
        });
        let unit = 10f64.powf(rough.log10().floor());
        let step = unit
            * [1.0, 2.0, 5.0]
                .into_iter()
                .find(|&multiple| multiple * unit >= rough)
                .unwrap_or(10.0);
        let all = (0..7).map(move |nth| ((self.low / step).ceil() + f64::from(nth)) * step + 0.0);
        all.filter(move |&tick| tick <= self.high).map(move |tick| {
            let (value, step) = if self.spacing == Spacing::Logarithmic {
                (10f64.powf(tick), 10f64.powf(tick))
            } else {
                (tick, step)
            };
            let digits = |size: f64| (size.log10() - step.log10().floor() + 1e-9).max(0.0) as usize;
            let text = match value.abs() {
                0.0 => "0".into(),
                1e-4..1e6 => format!("{value:.*}", digits(1.0)),
                size => format!("{value:.*e}", digits(size)),
            };
            (value, text)
        })
    }
}

pub struct Plot {
    pub x: Scale,
    pub y: Scale,
    pub size: Point,
}

impl Plot {
    /// Where the point is that lies these shares of the way across and up.
    pub fn at(&self, (across, up): Point) -> Point {
        let [left, right, above, below] = MARGINS;
        let rounded = |pixels: f64| (pixels * 10.0).round() / 10.0;
        (
            rounded(left + across * (self.size.0 - left - right)),
            rounded(above + (1.0 - up) * (self.size.1 - above - below)),
        )
    }

    pub fn place(&self, (x, y): Point) -> Point {
        self.at((self.x.share(x), self.y.share(y)))
    }

    pub fn draw(&self, [x_title, y_title]: [&str; 2], content: Markup) -> Markup {
        let ((left, bottom), (right, top)) = (self.at((0.0, 0.0)), self.at((1.0, 1.0)));
        let scale = if self.y.spacing == Spacing::Logarithmic { " (log scale)" } else { "" };
        html! {
            svg viewBox={"0 0 " (self.size.0) " " (self.size.1)} role="img" aria-label={(y_title) " by " (x_title)} {
                @for (value, text) in self.y.ticks() {
                    @let (_, y) = self.at((0.0, self.y.share(value)));
                    path.rule d={"M" (left) " " (y) "H" (right)} {}
                    text x=(left - 6.0) y=(y) dy="0.35em" text-anchor="end" { (text) }
                }
                @for (value, text) in self.x.ticks() {
                    @let (x, _) = self.at((self.x.share(value), 0.0));
                    path.axis d={"M" (x) " " (bottom) "v4"} {}
                    text x=(x) y=(bottom + 16.0) text-anchor="middle" { (text) }
                }
                (content)
                path.axis d={"M" (left) " " (bottom) "H" (right)} {}
                text.title x=((left + right) / 2.0) y=(self.size.1 - 4.0) text-anchor="middle" { (x_title) }
                text.title transform={"translate(11 " ((top + bottom) / 2.0) ") rotate(-90)"} text-anchor="middle" { (y_title) (scale) }
            }
        }
    }
}

/// Each line has the number of its colour.
pub fn lines(
    titles: [&str; 2],
    [across, up]: [Spacing; 2],
    lines: &[(usize, Vec<Point>)],
) -> Markup {
    let all = || lines.iter().flat_map(|(_, points)| points);
    let (x, y) = (
        Scale::over(all().map(|point| point.0), across, 0.0),
        Scale::over(
            all().map(|point| point.1).chain((up == Spacing::Whole).then_some(0.0)),
            up,
            0.06,
        ),
    );
    let plot = Plot { x, y, size: (400.0, 210.0) };
    plot.draw(titles, html! {
        @for (nth, points) in lines {
            @let places = Vec::from_iter(points.iter().map(|&point| plot.place(point)).filter(|place| place.1.is_finite()));
            polyline stroke=(colour(*nth)) points={ @for (x, y) in &places { (x) "," (y) " " } } {}
            @if places.len() <= 30 && across == Spacing::Whole {
                @for (x, y) in &places { circle cx=(x) cy=(y) r="2.5" fill=(colour(*nth)) {} }
            }
        }
    })
}
