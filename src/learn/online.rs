//! The loop that takes a step after every row.
//!
//! Rows must be met in order, but one-against-rest planes are independent, so many classes are
//! shared out among threads.

use std::ops::Range;

use rayon::prelude::*;

use super::averaging::Averaging;
use super::dataset::{Dataset, Example};
use super::driver::{Observer, Trainer};
use super::judge::Judge;
use super::order::{for_each_window, prefetch_after};
use super::planes::Planes;
use super::random::Random;
use super::rates::{Descent, Rates};
use super::step::{Rule, Tally};
use crate::data::ranges;
use crate::error::Result;
use crate::kernel::{LANES, Simd, vectorised};

/// The average catches up this often, so that what waits for it stays in the cache.
const MOST_BACKLOG_ROWS: usize = 8192;

pub struct Online<'a, R> {
    rule: R,
    data: &'a Dataset,
    shares: Vec<Share>,
}

/// One thread's planes.
struct Share {
    planes: Range<usize>,
    judge: Judge,
    learned: Averaging,
    rates: Option<Rates>,
}

impl<'a, R: Rule> Online<'a, R> {
    pub fn new(rule: R, data: &'a Dataset, start: Planes, keep_history: bool) -> Self {
        let share = |planes: Range<usize>, start| Share {
            judge: Judge::new(&rule, data, planes.clone()),
            rates: None,
            learned: Averaging::new(start, keep_history),
            planes,
        };
        let shares = match &share_out(data)[..] {
            [all] => vec![share(all.clone(), start)],
            several => Vec::from_iter(
                several.iter().map(|planes| share(planes.clone(), start.part(planes.clone()))),
            ),
        };
        Self { rule, data, shares }
    }

    /// Adds penalties and, if asked, a rate for each weight, from these squared gradients or from none.
    pub fn descending(mut self, descent: Descent, squares: Option<Planes>) -> Self {
        for Share { planes, learned, rates, .. } in &mut self.shares {
            let own = || {
                squares
                    .as_ref()
                    .map_or_else(|| learned.planes.zeros_like(), |all| all.part(planes.clone()))
            };
            *rates = Some(Rates { descent, squares: descent.adaptive.then(own) });
        }
        self
    }

    /// The planes, in one part or several.
    pub fn parts(&mut self) -> impl Iterator<Item = &mut Planes> {
        self.shares.iter_mut().map(|share| &mut share.learned.planes)
    }
}

/// A share never has just one plane, so each plane's arithmetic is the same however they are split.
fn share_out(data: &Dataset) -> Vec<Range<usize>> {
    const LEAST_WORK: usize = 1 << 20;
    let (planes, numbers) = (data.planes(), data.numbers);
    let is_mostly_dense = 2 * data.widths.0 * data.rows > numbers;
    let most = if is_mostly_dense { planes / 2 } else { planes.div_ceil(LANES) };
    let shares = rayon::current_num_threads().min(most).min(planes * numbers / LEAST_WORK).max(1);
    (0..shares).map(|share| planes * share / shares..planes * (share + 1) / shares).collect()
}

impl<R: Rule> Trainer for Online<'_, R> {
    fn epoch(&mut self, order: Option<Random>, observer: &dyn Observer) -> Result<Tally> {
        let Self { rule, data, shares } = self;
        let rule = &*rule;
        for_each_window(data, order, |window| {
            let learn = |share: &mut Share| share.learn(rule, data, window, observer);
            match &mut shares[..] {
                [share] => learn(share),
                several => several.par_iter_mut().try_for_each(learn),
            }
        })?;
        let mut tally = Tally::default();
        shares.iter_mut().for_each(|share| share.judge.settle(&mut tally));
        Ok(tally)
    }

    fn planes(&mut self, average: bool) -> Planes {
        if let [share] = &mut self.shares[..] {
            return share.learned.result(average);
        }
        let mut all = Planes::zeros(self.data.planes(), self.data.widths);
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
        let Self { planes, judge, learned, rates } = self;
        for rows in ranges(window.len(), data.rows_between_reports().min(MOST_BACKLOG_ROWS)) {
            // Every share meets every row, so only the first reports them.
            observer.advance(if planes.start == 0 { rows.len() } else { 0 })?;
            let (upcoming, rows) = (&window[rows.start..], rows.len());
            learned.catching_up(|learned| {
                vectorised!(simd => match planes.len() {
                    1 => learn(simd, 1, rule, data, (upcoming, rows), judge, (learned, rates)),
                    count => learn(simd, count, rule, data, (upcoming, rows), judge, (learned, rates)),
                })
            });
        }
        let share = window.len() as f64 / data.counted_rows as f64;
        rates.iter().for_each(|rates| rates.penalise(&mut learned.planes, share));
        Ok(())
    }
}

/// Learns from the first `rows` of the upcoming examples.
#[inline(always)]
fn learn<S: Simd>(
    simd: S,
    count: usize,
    rule: &impl Rule,
    data: &Dataset,
    (upcoming, rows): (&[Example], usize),
    judge: &mut Judge,
    (learned, rates): (&mut Averaging, &mut Option<Rates>),
) {
    for (at, example) in upcoming[..rows].iter().enumerate() {
        prefetch_after(data, upcoming, at);
        if let Some(rates) = rates {
            rates.prefetch(example.row);
        }
        if judge.judge(simd, count, rule, &learned.planes, example) {
            match rates {
                Some(rates) => {
                    rates.apply(simd, count, &judge.steps, example.row, &mut learned.planes)
                }
                None => learned.apply(simd, count, &judge.steps, example.row),
            }
        }
        learned.steps += 1;
    }
}
