//! Reads dates and times of day, as people and programs write them. An offset from UTC is ignored,
//! since what people do follows their own clocks.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

const UNAMBIGUOUS: [&str; 15] = [
    "%Y/%m/%d",
    "%Y-%m-%d",
    "%d.%m.%Y",
    "%Y.%m.%d",
    "%Y年%m月%d日",
    "%d %b %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%b %d %Y",
    "%d %B %Y",
    "%B %d, %Y",
    "%a, %d %b %Y",
    "%d-%b-%y",
    "%d.%m.%y",
    "%Y-%m",
];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"];
const TIMES: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// Others are placeholders, such as 9999-12-31, or no dates at all.
const YEARS: std::ops::Range<i16> = 1700..2200;
/// What databases and spreadsheets write for no date.
const PLACEHOLDERS: [Date; 4] = [
    Date::constant(1753, 1, 1),
    Date::constant(1899, 12, 30),
    Date::constant(1900, 1, 1),
    Date::constant(1970, 1, 1),
];
/// From 2001 to 2096. Each finer unit, down to nanoseconds, has a range of its own.
const EPOCH_SECONDS: std::ops::Range<f64> = 1e9..4e9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub date: Option<Date>,
    pub time: Option<Time>,
}

impl Moment {
    /// Without `day_first`, a date that needs it is read only if just one order fits.
    pub fn parse(text: &str, day_first: Option<bool>) -> Option<Self> {
        let text = text.trim();
        if text.len() > 48 || !text.contains(|c: char| !c.is_ascii_digit()) {
            return None;
        }
        let in_order = |formats: &[&str]| Self::parse_as(text, formats);
        let ordered = || match day_first {
            Some(true) => in_order(&DAY_FIRST),
            Some(false) => in_order(&MONTH_FIRST),
            None => match (in_order(&DAY_FIRST), in_order(&MONTH_FIRST)) {
                (Some(one), Some(other)) if one != other => None,
                (one, other) => one.or(other),
            },
        };
        Self::parse_iso(text)
            .or_else(ordered)
            .or_else(|| in_order(&UNAMBIGUOUS))
            .or_else(|| Self::parse_time_of_day(text))
            .filter(|moment| moment.date.is_none_or(|date| !PLACEHOLDERS.contains(&date)))
    }

    /// "08:00-12:00" is a stretch of time, and not a time with its offset.
    fn parse_time_of_day(text: &str) -> Option<Self> {
        if text.contains('-') {
            return None;
        }
        Some(Self { date: None, time: Some(parse_time(text)?) })
    }

    fn parse_iso(text: &str) -> Option<Self> {
        // jiff's errors are slow to make, and most other text fails here.
        let is_likely =
            matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', ..]) || text.contains('T');
        let pieces = is_likely.then(|| Pieces::parse(text).ok())??;
        YEARS
            .contains(&pieces.date().year())
            .then(|| Self { date: Some(pieces.date()), time: pieces.time() })
    }

    fn parse_as(text: &str, formats: &[&str]) -> Option<Self> {
        formats.iter().find_map(|format| {
            let (mut parsed, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
            parsed.set_day(parsed.day().or(Some(1))).ok()?;
            let date = parsed.to_date().ok().filter(|date| YEARS.contains(&date.year()))?;
            // Version numbers look like dates with one digit for the year, or with none padded.
            let is_short_year = format.ends_with("%y");
            let has_two_digits =
                text.as_bytes()[..length].iter().rev().take(2).all(u8::is_ascii_digit);
            if is_short_year && (!has_two_digits || format.contains('.') && length < 8) {
                return None;
            }
            let time = match text.get(length..)? {
                "" => None,
                rest => Some(parse_time(rest.strip_prefix([' ', 'T', ','])?.trim_start())?),
            };
            Some(Self { date: Some(date), time })
        })
    }

    /// From the seconds, milliseconds, microseconds or nanoseconds since 1970, whichever it must be.
    /// A number such as 20240131 is that date.
    pub fn from_epoch(number: f64) -> Option<Self> {
        if let Some(date) = written_without_marks(number) {
            return Some(Self { date: Some(date), time: None });
        }
        // In a coarser unit, it would lie thousands of years from now.
        let unit =
            [1.0, 1e3, 1e6].into_iter().find(|unit| number.abs() < 1e11 * unit).unwrap_or(1e9);
        let seconds = Some(number / unit).filter(|seconds| seconds.is_finite())?;
        let civil = Offset::UTC
            .to_datetime(Timestamp::from_microsecond((seconds * 1e6).round() as i64).ok()?);
        YEARS
            .contains(&civil.year())
            .then(|| Self { date: Some(civil.date()), time: Some(civil.time()) })
    }

    /// A spreadsheet that loses a date's format shows the days since 1899-12-30.
    pub fn from_spreadsheet(serial: f64) -> Option<Self> {
        let moment =
            Self::from_days(Some(serial).filter(|days| (1e4..1e5).contains(days))? - 25_569.0)?;
        Some(Self { time: moment.time.filter(|_| serial.fract() != 0.0), ..moment })
    }

    /// The inverse of [`days`](Self::days), to the second.
    pub fn from_days(days: f64) -> Option<Self> {
        let civil =
            Offset::UTC.to_datetime(Timestamp::from_second((days * 86_400.0).round() as i64).ok()?);
        Some(Self { date: Some(civil.date()), time: Some(civil.time()) })
    }

    pub fn could_be_epoch(number: f64) -> bool {
        written_without_marks(number).is_some()
            || [1.0, 1e3, 1e6, 1e9].into_iter().any(|unit| EPOCH_SECONDS.contains(&(number / unit)))
    }

    /// Since the start of 1970, if it has a date.
    pub fn days(self) -> Option<f64> {
        let since = self
            .date?
            .to_datetime(self.time.unwrap_or_default())
            .duration_since(Date::constant(1970, 1, 1).into());
        Some(since.as_secs_f64() / 86_400.0)
    }
}

/// In ISO 8601.
impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.date, self.time) {
            (Some(date), Some(time)) => date.to_datetime(time).fmt(f),
            (Some(date), None) => date.fmt(f),
            (None, time) => time.unwrap_or_default().fmt(f),
        }
    }
}

fn written_without_marks(number: f64) -> Option<Date> {
    let digits = Some(number as i32).filter(|&digits| f64::from(digits) == number)?;
    let year = i16::try_from(digits / 10_000).ok().filter(|year| YEARS.contains(year))?;
    Date::new(year, (digits / 100 % 100) as i8, (digits % 100) as i8).ok()
}

fn parse_time(text: &str) -> Option<Time> {
    TIMES.iter().find_map(|format| {
        let (parsed, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        let zone = text.get(length..)?.trim_start();
        let is_zone = ["", "Z", "UTC", "GMT"].contains(&zone)
            || zone.starts_with(['+', '-']) && zone.len() <= 6;
        is_zone.then(|| parsed.to_time().ok())?
    })
}

#[test]
fn the_common_spellings_of_a_moment_agree() {
    let date = Some(jiff::civil::date(2023, 3, 5));
    for text in [
        "2023-03-05",
        "2023/3/5",
        "5.3.2023",
        "2023年3月5日",
        "5 Mar 2023",
        "March 5, 2023",
        "05-Mar-23",
    ] {
        assert_eq!(Moment::parse(text, None), Some(Moment { date, time: None }), "{text}");
    }
    let moment = Some(Moment { date, time: Some(jiff::civil::time(14, 30, 0, 0)) });
    for text in [
        "2023-03-05T14:30:00Z",
        "2023-03-05 14:30:00.000+09:00",
        "2023-03-05 14:30:00 UTC",
        "3/5/2023 2:30 PM",
    ] {
        assert_eq!(Moment::parse(text, Some(false)), moment, "{text}");
    }
    for unit in [1.0, 1e3, 1e6, 1e9] {
        assert_eq!(Moment::from_epoch(1_678_026_600.0 * unit), moment, "{unit}");
    }
    assert_eq!(Moment::parse("5/3/23", Some(true)), Some(Moment { date, time: None }));
    for text in ["5/3/2023", "20230305", "9999-12-31", "1.2.3", "12:30 lunch", "2023-13-01"] {
        assert_eq!(Moment::parse(text, None), None, "{text}");
    }
}
