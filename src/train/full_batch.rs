//! The pass that adds up every row's step, and the loop that takes that sum once an epoch.

use std::ops::Range;

use rayon::prelude::*;

use super::averaging::Averaging;
use super::rule::Rule;
use super::step::Totals;
use super::stepper::Stepper;
use super::trainer::Trainer;
use super::{Dataset, Observer, Random};
use crate::data::ranges;
use crate::error::Result;
use crate::kernel::vectorised;
use crate::model::Planes;

/// The steps that a rule takes from the same planes on every row, added up.
pub struct Pass {
    pub steps: Planes,
    pub totals: Totals,
}

pub fn sum_steps(
    rule: &impl Rule,
    data: &Dataset,
    planes: &Planes,
    observer: &dyn Observer,
) -> Result<Pass> {
    let sum_stripe = |stripe: Range<usize>| {
        let mut stepper = Stepper::new(data, 0..planes.count(), false);
        let mut sum = planes.zeros_like();
        data.scan(stripe, |examples| {
            observer.advance(examples.len())?;
            vectorised!(simd => rule.add_steps(simd, planes, examples, &mut stepper, &mut sum));
            Ok(())
        })?;
        Ok((sum, stepper))
    };
    let sums = stripes(data).into_par_iter().map(sum_stripe).collect::<Result<Vec<_>>>()?;
    let mut pass = Pass { steps: planes.zeros_like(), totals: Totals::default() };
    for (sum, mut stepper) in sums {
        pass.steps.add_scaled(1.0, &sum);
        stepper.drain_into(&mut pass.totals);
    }
    Ok(pass)
}

/// How many copies of the weights [`sum_steps`] makes.
pub fn pass_copies(data: &Dataset) -> usize {
    stripes(data).len() + 1
}

/// The split depends on the data alone, so that the sum does not depend on the threads. Each
/// stripe has its own copy of the weights, and gets enough work to repay it.
fn stripes(data: &Dataset) -> Vec<Range<usize>> {
    let by_work = data.values * data.head.planes() / (1 << 17);
    let by_copies = data.values / (8 * data.widths.total() + 1);
    let count = 1 << by_work.min(by_copies).clamp(1, 16).ilog2();
    ranges(data.rows, data.rows.div_ceil(count))
}

pub struct FullBatch<'a, R> {
    rule: R,
    data: &'a Dataset,
    learned: Averaging,
}

impl<'a, R: Rule> FullBatch<'a, R> {
    pub fn new(rule: R, data: &'a Dataset, start: Planes, may_average: bool) -> Self {
        Self { rule, data, learned: Averaging::new(start, may_average) }
    }
}

impl<R: Rule> Trainer for FullBatch<'_, R> {
    fn epoch(&mut self, _order: Option<Random>, observer: &dyn Observer) -> Result<Totals> {
        let pass = sum_steps(&self.rule, self.data, &self.learned.planes, observer)?;
        self.learned.add(&pass.steps);
        self.learned.steps += 1;
        Ok(pass.totals)
    }

    fn closing_loss(&self, observer: &dyn Observer) -> Result<Option<f64>> {
        Ok(Some(sum_steps(&self.rule, self.data, &self.learned.planes, observer)?.totals.loss))
    }

    fn planes(&mut self, average: bool) -> Planes {
        self.learned.result(average)
    }
}
