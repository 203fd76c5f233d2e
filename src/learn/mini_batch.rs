//! The loop that judges some rows against the same weights and then takes all their steps.

use super::averaging::Averaging;
use super::dataset::{Dataset, Example};
use super::driver::{Observer, Trainer};
use super::judge::Judge;
use super::order::{for_each_window, prefetch_after};
use super::planes::Planes;
use super::random::Random;
use super::step::{Rule, Steps, Tally};
use crate::data::ranges;
use crate::error::Result;
use crate::kernel::{Block, Simd, vectorised};

pub struct MiniBatch<'a, R> {
    rule: R,
    data: &'a Dataset,
    size: usize,
    judge: Judge,
    learned: Averaging,
    /// The batch so far. `steps` only grows, so that it is allocated once.
    rows: Block,
    steps: Vec<Steps>,
}

impl<'a, R: Rule> MiniBatch<'a, R> {
    pub fn new(rule: R, data: &'a Dataset, start: Planes, keep_history: bool, size: usize) -> Self {
        let (judge, learned) =
            (Judge::new(&rule, data, 0..data.planes()), Averaging::new(start, keep_history));
        Self {
            rule,
            data,
            size,
            judge,
            learned,
            rows: Block::new(data.widths.0, 0),
            steps: Vec::new(),
        }
    }

    #[inline(always)]
    fn learn<S: Simd>(
        &mut self,
        simd: S,
        examples: &[Example],
        observer: &dyn Observer,
    ) -> Result<()> {
        let count = self.data.planes();
        for (at, example) in examples.iter().enumerate() {
            prefetch_after(self.data, examples, at);
            self.judge.judge(simd, count, &self.rule, &self.learned.planes, example);
            if self.steps.len() == self.rows.rows() {
                self.steps.push(Steps::zeros(count));
            }
            std::mem::swap(&mut self.steps[self.rows.rows()], &mut self.judge.steps);
            self.rows.push(example.row);
            if self.rows.rows() == self.size {
                self.take_steps(observer)?;
            }
        }
        Ok(())
    }

    fn take_steps(&mut self, observer: &dyn Observer) -> Result<()> {
        let (count, between_reports) = (self.data.planes(), self.data.rows_between_reports());
        for rows in ranges(self.rows.rows(), between_reports) {
            if rows.len() == between_reports {
                observer.advance(0)?;
            }
            vectorised!(simd => for row in rows {
                self.learned.apply(simd, count, &self.steps[row], self.rows.row(row));
            });
        }
        self.learned.steps += u64::from(self.rows.rows() > 0);
        self.rows.clear();
        Ok(())
    }
}

impl<R: Rule + Send> Trainer for MiniBatch<'_, R> {
    fn epoch(&mut self, order: Option<Random>, observer: &dyn Observer) -> Result<Tally> {
        let data = self.data;
        for_each_window(data, order, |window| {
            for examples in window.chunks(data.rows_between_reports()) {
                observer.advance(examples.len())?;
                vectorised!(simd => self.learn(simd, examples, observer))?;
            }
            Ok(())
        })?;
        self.take_steps(observer)?;
        self.learned.catching_up(|_| ());
        let mut tally = Tally::default();
        self.judge.settle(&mut tally);
        Ok(tally)
    }

    fn planes(&mut self, average: bool) -> Planes {
        self.learned.result(average)
    }
}
