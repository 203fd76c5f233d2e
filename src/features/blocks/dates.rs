//! A trend and the calendar's features, for a column of dates or times.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use super::bounds::held;
use crate::data::{Kind, Values};
use crate::features::Part;
use crate::features::feature::{Calendar, WEEKDAYS};
use crate::features::moment::Moment;
use crate::kernel::Entry;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dates {
    pub column: String,
    /// Strings, or epoch numbers.
    pub kind: Kind,
    pub day_first: Option<bool>,
    /// Those that varied in training.
    pub fields: Vec<DateField>,
    /// The middle of the training dates, and the days from the first to the last.
    middle: f64,
    span: f64,
    /// Each feature's mean, which stands in for a date that is missing or unreadable.
    average: Vec<f32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DateField {
    Trend,
    Hour,
    Weekday,
    Day,
    Month,
    DayOfYear,
}

impl DateField {
    const ALL: [Self; 6] =
        [Self::Trend, Self::Hour, Self::Weekday, Self::Day, Self::Month, Self::DayOfYear];

    fn len(self) -> usize {
        match self {
            Self::Trend => 1,
            Self::Hour => 24,
            Self::Weekday => 7,
            Self::Day => 31,
            Self::Month => 12,
            Self::DayOfYear => 2,
        }
    }

    /// Over fewer days, it could not be told from the trend.
    fn least_span(self) -> f64 {
        match self {
            Self::Hour => f64::NEG_INFINITY,
            Self::Trend => f64::MIN_POSITIVE,
            Self::Weekday => 7.0,
            Self::Day | Self::Month => 60.0,
            Self::DayOfYear => 364.0,
        }
    }

    /// Passes on each feature's number within the field, and its value. The trend's is in days.
    /// `None` if the moment lacks the field.
    fn encode(self, moment: Moment, mut emit: impl FnMut(usize, f64)) -> Option<()> {
        // A smaller value means a heavier penalty, which leaves to the trend what both could explain.
        match self {
            Self::Trend => emit(0, moment.days()?),
            Self::Hour => emit(moment.time?.hour() as usize, 1.0),
            Self::Weekday => emit(moment.date?.weekday().to_monday_zero_offset() as usize, 1.0),
            Self::Day => emit(moment.date?.day() as usize - 1, 0.3),
            Self::Month => emit(moment.date?.month() as usize - 1, 0.5),
            Self::DayOfYear => {
                let angle = TAU * f64::from(moment.date?.day_of_year()) / 365.25;
                emit(0, libm::sin(angle));
                emit(1, libm::cos(angle));
            }
        }
        Some(())
    }

    /// As one number, for a tree to test.
    pub fn of(self, moment: Moment) -> Option<f64> {
        Some(match self {
            Self::Trend => moment.days()?,
            Self::Hour => moment.time?.hour().into(),
            Self::Weekday => moment.date?.weekday().to_monday_zero_offset().into(),
            Self::Day => moment.date?.day().into(),
            Self::Month => moment.date?.month().into(),
            Self::DayOfYear => moment.date?.day_of_year().into(),
        })
    }

    /// What follows the column's name in a test.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Trend => "",
            Self::Hour => ": hour",
            Self::Weekday => ": weekday",
            Self::Day => ": day of the month",
            Self::Month => ": month",
            Self::DayOfYear => ": day of the year",
        }
    }

    /// The last of its values that is not above `edge`.
    pub fn show(self, edge: f64) -> String {
        match self {
            Self::Trend => Moment::from_days(edge).map(|at| at.to_string()).unwrap_or_default(),
            Self::Weekday => WEEKDAYS[edge as usize % 7].into(),
            _ => edge.floor().to_string(),
        }
    }

    fn part(self, nth: usize) -> Calendar {
        let nth = nth as u8;
        match self {
            Self::Trend => Calendar::Trend,
            Self::Hour => Calendar::Hour(nth),
            Self::Weekday => Calendar::Weekday(nth),
            Self::Day => Calendar::Day(nth + 1),
            Self::Month => Calendar::Month(nth + 1),
            Self::DayOfYear if nth == 0 => Calendar::YearSine,
            Self::DayOfYear => Calendar::YearCosine,
        }
    }
}

/// Sums of each field's features over the training rows.
pub struct DateSurvey {
    day_first: Option<bool>,
    sums: [Vec<f64>; 6],
    rows: [f64; 6],
    first_day: f64,
    last_day: f64,
}

impl DateSurvey {
    pub fn new(day_first: Option<bool>) -> Self {
        let sums = DateField::ALL.map(|field| vec![0.0; field.len()]);
        Self {
            day_first,
            sums,
            rows: [0.0; 6],
            first_day: f64::INFINITY,
            last_day: f64::NEG_INFINITY,
        }
    }

    pub fn add(&mut self, values: &Values, rows: usize) {
        let day_first = self.day_first;
        for moment in (0..rows).filter_map(|row| read_date(Some(values), row, day_first)) {
            for (at, field) in DateField::ALL.into_iter().enumerate() {
                if field.encode(moment, |nth, value| self.sums[at][nth] += value).is_some() {
                    self.rows[at] += 1.0;
                }
            }
            if let Some(day) = moment.days() {
                self.first_day = self.first_day.min(day);
                self.last_day = self.last_day.max(day);
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        for at in 0..DateField::ALL.len() {
            self.rows[at] += other.rows[at];
            self.sums[at]
                .iter_mut()
                .zip(&other.sums[at])
                .for_each(|(ours, theirs)| *ours += theirs);
        }
        self.first_day = self.first_day.min(other.first_day);
        self.last_day = self.last_day.max(other.last_day);
    }
}

impl Dates {
    pub const MOST_FEATURES: usize = 77;

    pub fn fit(column: String, kind: Kind, survey: &DateSurvey) -> Self {
        let span = (survey.last_day - survey.first_day).max(0.0);
        let middle = if span > 0.0 { survey.first_day + span / 2.0 } else { 0.0 };
        let (fields, average) = (Vec::new(), Vec::new());
        let mut dates =
            Self { column, kind, day_first: survey.day_first, fields, middle, span, average };
        for ((field, sums), rows) in DateField::ALL.into_iter().zip(&survey.sums).zip(survey.rows) {
            let varies =
                field == DateField::Trend || sums.iter().filter(|&&sum| sum != 0.0).count() > 1;
            if varies && span >= field.least_span() {
                dates.fields.push(field);
                let means: Vec<_> =
                    sums.iter().map(|sum| dates.scaled(field, sum / rows)).collect();
                dates.average.extend(means);
            }
        }
        dates
    }

    /// For a model that no job has fitted. It has no span, and so no trend.
    pub fn cyclic(column: String, kind: Kind) -> Self {
        let fields = DateField::ALL[1..].to_vec();
        let average = vec![0.0; fields.iter().map(|field| field.len()).sum()];
        Self { column, kind, day_first: None, fields, middle: 0.0, span: 0.0, average }
    }

    pub fn len(&self) -> usize {
        self.average.len()
    }

    pub fn is_sound(&self) -> bool {
        matches!(self.kind, Kind::String | Kind::Number)
            && self.fields.iter().map(|field| field.len()).sum::<usize>() == self.average.len()
            && self.average.iter().all(|mean| mean.abs() <= 8.0)
            && self.middle.is_finite()
            && (self.span > 0.0 || !self.fields.contains(&DateField::Trend))
    }

    /// Even dates give the trend a deviation of 1. It goes on for as long again as training lasted.
    fn scaled(&self, field: DateField, value: f64) -> f32 {
        if field != DateField::Trend {
            return value as f32;
        }
        (held((value - self.middle) / self.span, -1.5, 1.5) * 12f64.sqrt()) as f32
    }

    pub fn is_within_trend(&self, moment: Moment) -> bool {
        let is_near = |day: f64| (day - self.middle).abs() <= 1.5 * self.span;
        self.span == 0.0 || moment.days().is_none_or(is_near)
    }

    pub fn read(&self, values: Option<&Values>, row: usize) -> Option<Moment> {
        read_date(values, row, self.day_first)
    }

    pub fn encode(&self, values: Option<&Values>, row: usize, entries: &mut Vec<Entry>) {
        let (moment, mut first) = (self.read(values, row), 0);
        for &field in &self.fields {
            let mut emit =
                |nth: usize, value: f32| entries.push(Entry { index: (first + nth) as u32, value });
            let own =
                |moment| field.encode(moment, |nth, value| emit(nth, self.scaled(field, value)));
            if moment.and_then(own).is_none() {
                (0..field.len()).for_each(|nth| emit(nth, self.average[first + nth]));
            }
            first += field.len();
        }
    }

    fn parts(&self) -> impl Iterator<Item = Calendar> {
        self.fields.iter().flat_map(|&field| (0..field.len()).map(move |nth| field.part(nth)))
    }

    pub fn part(&self, id: usize) -> Part {
        Part::Calendar(self.parts().nth(id).unwrap_or(Calendar::Trend))
    }

    pub fn id(&self, wanted: Calendar) -> Option<usize> {
        self.parts().position(|part| part == wanted)
    }
}

pub fn read_date(values: Option<&Values>, row: usize, day_first: Option<bool>) -> Option<Moment> {
    match values? {
        Values::Strings(strings) => Moment::parse(strings.get(row), day_first)
            .or_else(|| Moment::from_spreadsheet(strings.get(row).parse().ok()?)),
        Values::Numbers(numbers) => Moment::from_spreadsheet(numbers.get(row))
            .or_else(|| Moment::from_epoch(numbers.get(row))),
        _ => None,
    }
}
