//! The loop that takes a step after every row.
//!
//! Rows must be met in order, but one-against-rest planes are independent, so many classes are
//! shared out among threads.

use std::ops::Range;

use rayon::prelude::*;

use super::averaging::Averaging;
use super::order::{for_each_window, prefetch_after};
use super::rates::{Descent, Rates};
use super::rule::Rule;
use super::step::Totals;
use super::stepper::Stepper;
use super::trainer::Trainer;
use super::{Dataset, Example, Observer, Random};
use crate::data::ranges;
use crate::error::Result;
use crate::kernel::{LANES, Simd, vectorised};
use crate::model::Planes;

/// The average catches up this often, so that what waits for it stays in the cache.
const MOST_BACKLOG_ROWS: usize = 8192;
/// Less work than this in an epoch is not worth another thread.
const LEAST_SHARED_WORK: usize = 1 << 20;

pub struct Online<'a, R> {
    rule: R,
    data: &'a Dataset,
    shares: Vec<Share>,
}

/// One thread's planes.
struct Share {
    planes: Range<usize>,
    stepper: Stepper,
    learned: Averaging,
    rates: Option<Rates>,
}

impl<'a, R: Rule> Online<'a, R> {
    pub fn new(rule: R, data: &'a Dataset, start: Planes, may_average: bool) -> Self {
        let share = |planes: Range<usize>, start| Share {
            stepper: Stepper::new(data, planes.clone(), R::IS_DUAL),
            rates: None,
            learned: Averaging::new(start, may_average),
            planes,
        };
        let count = start.count();
        let threads = if R::IS_JOINT { 1 } else { useful_threads(data) };
        let mut shares = Vec::new();
        if threads == 1 {
            shares.push(share(0..count, start));
        } else {
            for thread in 0..threads {
                let planes = count * thread / threads..count * (thread + 1) / threads;
                shares.push(share(planes.clone(), start.part(planes)));
            }
        }
        Self { rule, data, shares }
    }

    /// Adds penalties and, if asked, a rate for each weight, from these squared gradients or from none.
    pub fn descending(mut self, descent: Descent, squares: Option<Planes>) -> Self {
        for Share { planes, learned, rates, .. } in &mut self.shares {
            let squares = match &squares {
                _ if !descent.is_adaptive => None,
                Some(all) => Some(all.part(planes.clone())),
                None => Some(learned.planes.zeros_like()),
            };
            *rates = Some(Rates { descent, squares });
        }
        self
    }

    /// The planes, in one part or several.
    pub fn parts(&mut self) -> impl Iterator<Item = &mut Planes> {
        self.shares.iter_mut().map(|share| &mut share.learned.planes)
    }
}

/// A share never has just one plane, so each plane's arithmetic is the same however they are split.
fn useful_threads(data: &Dataset) -> usize {
    let planes = data.head.planes();
    let is_mostly_dense = 2 * data.widths.dense * data.rows > data.values;
    let by_planes = if is_mostly_dense { planes / 2 } else { planes.div_ceil(LANES) };
    let by_work = planes * data.values / LEAST_SHARED_WORK;
    rayon::current_num_threads().min(by_planes).min(by_work).max(1)
}

impl<R: Rule> Trainer for Online<'_, R> {
    fn epoch(&mut self, order: Option<Random>, observer: &dyn Observer) -> Result<Totals> {
        let Self { rule, data, shares } = self;
        let rule = &*rule;
        for_each_window(data, order, |window| {
            let learn = |share: &mut Share| share.learn(rule, data, window, observer);
            match &mut shares[..] {
                [share] => learn(share),
                several => several.par_iter_mut().try_for_each(learn),
            }
        })?;
        let mut totals = Totals::default();
        for share in shares {
            share.stepper.drain_into(&mut totals);
        }
        Ok(totals)
    }

    fn planes(&mut self, average: bool) -> Planes {
        if let [share] = &mut self.shares[..] {
            return share.learned.result(average);
        }
        let mut all = Planes::zeros(self.data.head.planes(), self.data.widths);
        for Share { planes, learned, .. } in &mut self.shares {
            all.copy_from(planes.start, &learned.result(average), 0..planes.len());
        }
        all
    }
}

impl Share {
    fn learn(
        &mut self,
        rule: &impl Rule,
        data: &Dataset,
        window: &[Example],
        observer: &dyn Observer,
    ) -> Result<()> {
        let Self { planes, stepper, learned, rates } = self;
        for rows in ranges(window.len(), data.rows_between_reports().min(MOST_BACKLOG_ROWS)) {
            // Every share meets every row, so only the first reports them.
            observer.advance(if planes.start == 0 { rows.len() } else { 0 })?;
            let part = WindowPart { data, window, rows };
            learned.catching_up(|learned| {
                vectorised!(simd => match planes.len() {
                    1 => part.learn(simd, 1, rule, stepper, learned, rates),
                    count => part.learn(simd, count, rule, stepper, learned, rates),
                })
            });
        }
        if let Some(rates) = rates {
            rates.penalise(&mut learned.planes, window.len() as f64 / data.counted_rows as f64);
        }
        Ok(())
    }
}

/// Some rows of a window. Those after them are there to be prefetched.
struct WindowPart<'a> {
    data: &'a Dataset,
    window: &'a [Example<'a>],
    rows: Range<usize>,
}

impl WindowPart<'_> {
    #[inline(always)]
    fn learn<S: Simd>(
        &self,
        simd: S,
        count: usize,
        rule: &impl Rule,
        stepper: &mut Stepper,
        learned: &mut Averaging,
        rates: &mut Option<Rates>,
    ) {
        let upcoming = &self.window[self.rows.start..];
        for (at, example) in upcoming[..self.rows.len()].iter().enumerate() {
            prefetch_after(self.data, upcoming, at);
            if let Some(rates) = rates {
                rates.prefetch(example.row);
            }
            if rule.set_steps(simd, count, &learned.planes, example, stepper) {
                let steps = &stepper.steps;
                match rates {
                    Some(rates) => {
                        rates.apply(simd, count, steps, example.row, &mut learned.planes)
                    }
                    None => learned.apply(simd, count, steps, example.row),
                }
            }
            learned.steps += 1;
        }
    }
}
