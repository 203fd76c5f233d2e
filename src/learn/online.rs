//! The loop that takes a step after every row.
//!
//! Rows must be met in order, but one-against-rest planes are independent, so many classes are
//! shared out among threads.

use std::ops::Range;

use rayon::prelude::*;

use super::averaging::Averaging;
use super::dataset::{Dataset, Example};
use super::driver::{Observer, Trainer};
use super::order::{for_each_window, prefetch_after};
use super::planes::Planes;
use super::random::Random;
use super::step::{Judge, Rule, Tally};
use crate::error::Result;
use crate::kernel::{LANES, Simd, vectorised};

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
}

impl<'a, R: Rule> Online<'a, R> {
    pub fn new(rule: R, data: &'a Dataset, start: Planes, keep_history: bool) -> Self {
        let share = |planes: Range<usize>, start| Share {
            judge: Judge::new(data, planes.clone()),
            learned: Averaging::new(start, keep_history),
            planes,
        };
        let shares = match &share_out(data)[..] {
            [all] => vec![share(all.clone(), start)],
            several => Vec::from_iter(several.iter().map(|planes| {
                let mut part = Planes::zeros(planes.len(), data.widths);
                part.copy_from(0, &start, planes.clone());
                share(planes.clone(), part)
            })),
        };
        Self { rule, data, shares }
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
        let (rule, mut earlier) = (&*rule, 0);
        for_each_window(data, order, |window| {
            let learn = |share: &mut Share| share.learn(rule, data, window, earlier, observer);
            match &mut shares[..] {
                [share] => learn(share)?,
                several => several.par_iter_mut().try_for_each(learn)?,
            }
            earlier += window.len();
            Ok(())
        })?;
        let mut tally = Tally::default();
        for share in shares {
            share.learned.end_epoch(earlier);
            share.judge.settle(&mut tally);
        }
        Ok(tally)
    }

    fn finish(mut self: Box<Self>, average: bool) -> Planes {
        if self.shares.len() == 1 {
            return self.shares.remove(0).learned.finish(average);
        }
        let mut all = Planes::zeros(self.data.planes(), self.data.widths);
        for Share { planes, learned, .. } in self.shares {
            all.copy_from(planes.start, &learned.finish(average), 0..planes.len());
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
        earlier: usize,
        observer: &dyn Observer,
    ) -> Result<()> {
        for rows in crate::data::ranges(window.len(), data.rows_between_reports()) {
            // Every share meets every row, so only the first reports them.
            observer.advance(if self.planes.start == 0 { rows.len() } else { 0 })?;
            vectorised!(simd => match self.planes.len() {
                1 => self.learn_rows(simd, 1, rule, window, rows, earlier),
                count => self.learn_rows(simd, count, rule, window, rows, earlier),
            });
        }
        Ok(())
    }

    #[inline(always)]
    fn learn_rows<S: Simd>(
        &mut self,
        simd: S,
        count: usize,
        rule: &impl Rule,
        window: &[Example],
        rows: Range<usize>,
        earlier: usize,
    ) {
        for at in rows {
            prefetch_after(window, at);
            let example = &window[at];
            if self.judge.judge(simd, count, rule, &self.learned.planes, example) {
                self.learned.apply(simd, count, &self.judge.steps, example.row, earlier + at);
            }
        }
    }
}
