//! Turns a job's progress into events, and tells it when to stop.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::active_job::ActiveJob;
use super::context::Context;
use crate::data::{Batch, Samples};
use crate::error::{Error, Result};
use crate::store::Event;
use crate::train::{Epoch, Observer, Trial};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

pub struct Reporter<'a> {
    context: &'a Context,
    job: &'a ActiveJob,
    rows: u64,
    /// 0 outside the epochs.
    epoch: AtomicU32,
    done: AtomicUsize,
}

impl<'a> Reporter<'a> {
    pub fn new(context: &'a Context, job: &'a ActiveJob) -> Self {
        Self { context, job, rows: job.record().rows, epoch: 0.into(), done: 0.into() }
    }
}

impl Observer for Reporter<'_> {
    fn begin_pass(&self, epoch: Option<u32>) {
        self.epoch.store(epoch.unwrap_or(0), Relaxed);
        self.done.store(0, Relaxed);
    }

    fn advance(&self, rows: usize) -> Result<()> {
        self.context.check_running()?;
        self.context.monitor.give_way();
        let done = self.done.fetch_add(rows, Relaxed);
        if self.job.last_event().ok_or(Error::Cancelled)?.elapsed() >= PROGRESS_INTERVAL {
            let epoch = Some(self.epoch.load(Relaxed)).filter(|&epoch| epoch > 0);
            let fraction = (done as f64 / self.rows as f64).min(1.0);
            self.job.emit(&self.context.store, Event::Progress { epoch, fraction });
        }
        Ok(())
    }

    fn record(&self, epoch: Epoch) {
        self.job.emit(&self.context.store, Event::Epoch(epoch));
    }

    fn note(&self, note: String) {
        self.job.emit(&self.context.store, Event::Note(note));
    }

    fn tried(&self, trial: Trial) {
        self.job.emit(&self.context.store, Event::Trial(trial));
    }
}

/// Samples whose reading counts as progress.
pub struct Reported<'a, S> {
    pub samples: S,
    pub reporter: &'a Reporter<'a>,
}

impl<S: Samples> Samples for Reported<'_, S> {
    fn rows(&self) -> usize {
        self.samples.rows()
    }

    fn scan(&self, rows: Range<usize>, visit: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        self.reporter.advance(0)?;
        self.samples.scan(rows, &mut |batch| {
            self.reporter.advance(batch.rows()).and_then(|()| visit(batch))
        })
    }
}
