//! The key that says what a weight multiplies. Its display name is only for people.

use std::fmt::{self, Display};

use super::Input;
use crate::data::{Kind, TEXT};

#[derive(Clone, Debug, PartialEq)]
pub struct Feature {
    /// For a cell or a condition, its first input's.
    pub column: String,
    pub part: Part,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// A number column itself.
    Whole,
    Position(usize),
    Index(u64),
    Category(String),
    Word(String),
    /// Two words in a row.
    Phrase(String),
    Characters(String),
    /// A point of a grid, with a bin for each of its inputs.
    Cell(Vec<Bin>),
    Calendar(Calendar),
    /// Tests that all hold.
    Condition(Vec<Test>),
}

pub const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// What a condition asks of one attribute.
#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    pub subject: String,
    /// `None` if no value passes.
    pub values: Option<TestedValues>,
    pub admits_missing: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TestedValues {
    Range {
        above: Option<String>,
        up_to: Option<String>,
    },
    /// Those that pass or, if it is negated, those that do not.
    Categories {
        named: Vec<String>,
        others: usize,
        is_negated: bool,
    },
}

impl Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, values, admits_missing } = self;
        let text = match values {
            None => return write!(f, "{subject} is missing"),
            Some(TestedValues::Range { above, up_to }) => match (above, up_to) {
                (Some(above), Some(up_to)) => format!("{above} < {subject} ≤ {up_to}"),
                (Some(above), None) => format!("{subject} > {above}"),
                (None, Some(up_to)) => format!("{subject} ≤ {up_to}"),
                (None, None) => format!("{subject} is present"),
            },
            Some(TestedValues::Categories { named, others, is_negated }) => {
                let more = if *others > 0 { format!(" or {others} more") } else { String::new() };
                match (&named[..], is_negated) {
                    ([], _) => format!("{subject} is present"),
                    ([value], false) => format!("{subject} = {value}"),
                    ([value], true) => format!("{subject} ≠ {value}"),
                    (_, false) => format!("{subject} in ({}{more})", named.join(", ")),
                    (_, true) => format!("{subject} not in ({}{more})", named.join(", ")),
                }
            }
        };
        if *admits_missing { write!(f, "({text} or missing)") } else { write!(f, "{text}") }
    }
}

/// A feature of a date or a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Calendar {
    Trend,
    Hour(u8),
    /// From Monday, which is 0.
    Weekday(u8),
    Day(u8),
    Month(u8),
    YearSine,
    YearCosine,
}

impl Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Trend => write!(f, "trend"),
            Self::Hour(hour) => write!(f, "hour = {hour}"),
            Self::Weekday(day) => write!(f, "weekday = {}", WEEKDAYS[usize::from(day)]),
            Self::Day(day) => write!(f, "day of the month = {day}"),
            Self::Month(month) => write!(f, "month = {month}"),
            Self::YearSine => write!(f, "day of the year (most in April)"),
            Self::YearCosine => write!(f, "day of the year (most in January)"),
        }
    }
}

impl Part {
    /// The feature at one position of a number or vector column.
    pub fn number(kind: Kind, position: usize) -> Self {
        if kind == Kind::Number { Self::Whole } else { Self::Position(position) }
    }

    /// The inverse of [`number`](Self::number).
    pub fn position(&self, kind: Kind) -> Option<usize> {
        match (self, kind) {
            (Self::Whole, Kind::Number) => Some(0),
            (&Self::Position(position), Kind::Vector(width)) if position < width => Some(position),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bin {
    pub input: Input,
    pub values: BinValues,
}

/// Which of an input's values have a share in a bin.
#[derive(Clone, Debug, PartialEq)]
pub enum BinValues {
    Category(String),
    OtherCategories,
    Missing,
    Exactly(f64),
    /// Those between the knots on either side, and most of all `knot` itself.
    Around {
        below: Option<f64>,
        knot: f64,
        above: Option<f64>,
    },
}

impl Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = &self.column;
        let place = if column == TEXT { String::new() } else { format!(" in {column}") };
        match &self.part {
            Part::Whole => write!(f, "{column}"),
            Part::Position(position) => write!(f, "{column}[{position}]"),
            Part::Index(index) => write!(f, "{column}[{index}]"),
            Part::Category(value) => write!(f, "{column} = {value}"),
            Part::Word(word) => write!(f, "word{place}: {word}"),
            Part::Phrase(words) => write!(f, "words{place}: {words}"),
            Part::Characters(characters) => write!(f, "characters{place}: {characters:?}"),
            Part::Calendar(calendar) => write!(f, "{column}: {calendar}"),
            Part::Cell(bins) => write_all_of(bins, f),
            Part::Condition(tests) => write_all_of(tests, f),
        }
    }
}

fn write_all_of(parts: &[impl Display], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    write!(f, "{}", Vec::from_iter(parts.iter().map(ToString::to_string)).join(" and "))
}

impl Display for Bin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let input = &self.input;
        match &self.values {
            BinValues::Category(value) => write!(f, "{input} = {value}"),
            BinValues::OtherCategories => write!(f, "{input} is rare or missing"),
            BinValues::Missing => write!(f, "{input} is missing"),
            BinValues::Exactly(number) => write!(f, "{input} = {number}"),
            BinValues::Around { below, knot, above } => {
                let below = below.map(shortest).unwrap_or_default();
                let above = above.map(shortest).unwrap_or_default();
                write!(f, "{input} in {below}..{above} (most at {})", shortest(*knot))
            }
        }
    }
}

/// Without the noise digits of a number that was sent as f32.
pub fn shortest(number: f64) -> String {
    if f64::from(number as f32) == number {
        (number as f32).to_string()
    } else {
        number.to_string()
    }
}
