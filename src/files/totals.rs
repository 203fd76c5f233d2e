//! Notices a last row that is the total of those above it, whatever it is called.

use hashbrown::HashMap;

use crate::data::{Batch, Float, Truth, Values, with_numbers};

const LEAST_ROWS: usize = 8;
/// Stands for the targets, as no column can.
const TARGETS: &str = "";

#[derive(Default)]
pub struct Totals {
    pub rows: usize,
    columns: HashMap<String, Sum>,
}

/// Missing numbers count as 0.
#[derive(Clone, Copy, Default)]
struct Sum {
    before_last: f64,
    largest_before_last: f64,
    last: f64,
}

impl Sum {
    fn of(numbers: &[impl Float]) -> Self {
        let Some((last, others)) = numbers.split_last() else { return Self::default() };
        let or_zero = |number: f64| if number.is_nan() { 0.0 } else { number };
        // Separate lanes do not wait for each other.
        let (mut sums, mut largest) = ([0.0; 8], [0.0; 8]);
        for lanes in others.chunks(8) {
            for (at, number) in lanes.iter().enumerate() {
                let number = or_zero(number.wide());
                sums[at] += number;
                largest[at] = if number.abs() > largest[at] { number.abs() } else { largest[at] };
            }
        }
        let largest_before_last = largest.into_iter().fold(0.0, f64::max);
        Self { before_last: sums.iter().sum(), largest_before_last, last: or_zero(last.wide()) }
    }

    fn append(&mut self, later: Self) {
        self.before_last += self.last + later.before_last;
        self.largest_before_last =
            self.largest_before_last.max(self.last.abs()).max(later.largest_before_last);
        self.last = later.last;
    }

    /// The rows may show fewer digits than were summed.
    fn is_total(&self) -> bool {
        self.last.abs() > 3.0 * self.largest_before_last
            && (self.last - self.before_last).abs() <= 1e-3 * self.last.abs()
    }
}

impl Totals {
    pub fn of(batch: &Batch) -> Self {
        let mut columns = HashMap::new();
        for column in batch.columns() {
            if let Values::Numbers(numbers) = &column.values {
                columns.insert(
                    column.name.clone(),
                    with_numbers!(numbers, numbers => Sum::of(numbers)),
                );
            }
        }
        if let Some(Truth::Targets(targets)) = batch.truth() {
            columns.insert(TARGETS.into(), with_numbers!(targets, targets => Sum::of(targets)));
        }
        Self { rows: batch.rows(), columns }
    }

    pub fn append(&mut self, later: Self) {
        self.rows += later.rows;
        for (name, sum) in later.columns {
            self.columns.entry(name).or_default().append(sum);
        }
    }

    pub fn ends_with_total(&self) -> bool {
        let totals = self.columns.values().filter(|sum| sum.is_total()).count();
        self.rows >= LEAST_ROWS
            && (totals >= 2 || self.columns.get(TARGETS).is_some_and(Sum::is_total))
    }
}
