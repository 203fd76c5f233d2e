//! The loop that scores some rows with the same weights and then takes all their steps.

use super::averaging::Averaging;
use super::order::{for_each_window, prefetch_after};
use super::rule::Rule;
use super::step::Totals;
use super::stepper::Stepper;
use super::trainer::Trainer;
use super::{Dataset, Example, Observer, Random, Steps};
use crate::data::ranges;
use crate::error::Result;
use crate::kernel::{RowBuffer, Simd, vectorised};
use crate::model::Planes;

pub struct MiniBatch<'a, R> {
    rule: R,
    data: &'a Dataset,
    size: usize,
    stepper: Stepper,
    learned: Averaging,
    /// The batch so far. `steps` only grows, so that it is allocated once.
    rows: RowBuffer,
    steps: Vec<Steps>,
}

impl<'a, R: Rule> MiniBatch<'a, R> {
    pub fn new(rule: R, data: &'a Dataset, start: Planes, may_average: bool, size: usize) -> Self {
        Self {
            rule,
            data,
            size,
            stepper: Stepper::new(data, 0..start.count(), R::IS_DUAL),
            learned: Averaging::new(start, may_average),
            rows: RowBuffer::new(data.widths.dense, 0),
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
        let count = self.learned.planes.count();
        for (at, example) in examples.iter().enumerate() {
            prefetch_after(self.data, examples, at);
            self.rule.set_steps(simd, count, &self.learned.planes, example, &mut self.stepper);
            if self.steps.len() == self.rows.rows() {
                self.steps.push(Steps::zeros(count));
            }
            std::mem::swap(&mut self.steps[self.rows.rows()], &mut self.stepper.steps);
            self.rows.push(example.row);
            if self.rows.rows() == self.size {
                self.take_steps(observer)?;
            }
        }
        Ok(())
    }

    fn take_steps(&mut self, observer: &dyn Observer) -> Result<()> {
        let count = self.learned.planes.count();
        let between_reports = self.data.rows_between_reports();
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
    fn epoch(&mut self, order: Option<Random>, observer: &dyn Observer) -> Result<Totals> {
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
        let mut totals = Totals::default();
        self.stepper.drain_into(&mut totals);
        Ok(totals)
    }

    fn planes(&mut self, average: bool) -> Planes {
        self.learned.result(average)
    }
}
