//! The pass that adds up every row's step, and the loop that takes that sum once an epoch.

use std::ops::Range;

use rayon::prelude::*;

use super::averaging::Averaging;
use super::dataset::{Dataset, Stretch};
use super::driver::{Observer, Trainer};
use super::judge::Judge;
use super::planes::Planes;
use super::random::Random;
use super::step::{Rule, Tally};
use crate::data::ranges;
use crate::error::Result;
use crate::kernel::{Simd, vectorised};

/// The sum of the steps that a rule takes from the same planes on every row.
pub fn sum_steps(
    rule: &impl Rule,
    data: &Dataset,
    planes: &Planes,
    observer: &dyn Observer,
) -> Result<(Planes, Tally)> {
    let sum_stripe = |stripe: Range<usize>| {
        let (mut judge, mut sum) = (Judge::new(rule, data, 0..planes.count()), planes.zeros_like());
        data.scan(stripe, |rows| {
            observer.advance(rows.len())?;
            vectorised!(simd => add_steps(simd, rule, rows, planes, &mut judge, &mut sum));
            Ok(())
        })?;
        Ok((sum, judge))
    };
    let sums = stripes(data).into_par_iter().map(sum_stripe).collect::<Result<Vec<_>>>()?;
    let (mut total, mut tally) = (planes.zeros_like(), Tally::default());
    for (sum, mut judge) in sums {
        total.add_scaled(1.0, &sum);
        judge.settle(&mut tally);
    }
    Ok((total, tally))
}

/// The split depends on the data alone, so that the sum does not depend on the threads. Each
/// stripe has its own copy of the weights, and gets enough work to repay it.
fn stripes(data: &Dataset) -> Vec<Range<usize>> {
    let features = data.widths.0 + data.widths.1;
    let worthwhile =
        (data.numbers * data.planes() / (1 << 17)).min(data.numbers / (8 * features + 1));
    ranges(data.rows, data.rows.div_ceil(1 << worthwhile.clamp(1, 16).ilog2()))
}

#[inline(always)]
fn add_steps<S: Simd>(
    simd: S,
    rule: &impl Rule,
    mut rows: Stretch,
    planes: &Planes,
    judge: &mut Judge,
    sum: &mut Planes,
) {
    let count = planes.count();
    if count == 1 {
        while rows.len() > 0 {
            judge.add_steps_of_rows(simd, rule, planes, &mut rows, sum);
        }
        return;
    }
    for example in rows {
        if example.counts() && judge.judge(simd, count, rule, planes, &example) {
            judge.steps.apply(simd, count, example.row, sum);
        }
    }
}

pub struct FullBatch<'a, R> {
    rule: R,
    data: &'a Dataset,
    learned: Averaging,
}

impl<'a, R: Rule> FullBatch<'a, R> {
    pub fn new(rule: R, data: &'a Dataset, start: Planes, keep_history: bool) -> Self {
        Self { rule, data, learned: Averaging::new(start, keep_history) }
    }
}

impl<R: Rule> Trainer for FullBatch<'_, R> {
    fn epoch(&mut self, _order: Option<Random>, observer: &dyn Observer) -> Result<Tally> {
        let (sum, tally) = sum_steps(&self.rule, self.data, &self.learned.planes, observer)?;
        self.learned.add(&sum);
        self.learned.steps += 1;
        Ok(tally)
    }

    fn closing_loss(&self, observer: &dyn Observer) -> Result<Option<f64>> {
        Ok(Some(sum_steps(&self.rule, self.data, &self.learned.planes, observer)?.1.loss))
    }

    fn planes(&mut self, average: bool) -> Planes {
        self.learned.result(average)
    }
}
