//! The threads that run jobs.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Service;
use super::active_job::ActiveJob;
use super::jobs::summarise;
use super::live::Admit;
use super::model::Edit;
use super::queue::Next;
use crate::data::{Batch, Samples, limits};
use crate::error::{Error, Result};
use crate::learn::{Epoch, Observer, Prepared, Progress, Room, Trained, Trial, choose};
use crate::store::{
    Event, JobRecord, JobState, LogRecord, State, StoredSamples, Training, UploadRecord,
};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
const YIELD_INTERVAL: Duration = Duration::from_micros(300);

thread_local! {
    static LAST_YIELD: Cell<Instant> = Cell::new(Instant::now());
}

impl Service {
    pub(super) fn start_workers(self: &Arc<Self>) -> Result<()> {
        for _ in 0..self.config.jobs.get() {
            // In a shared pool, one job's long tasks would keep another from seeing that it is cancelled.
            let pool = ThreadPoolBuilder::new()
                .num_threads(self.config.threads.map_or(0, NonZeroUsize::get))
                .thread_name(|_| "trainer".into())
                .start_handler(|_| give_way())
                .build();
            let (service, pool) =
                (self.clone(), pool.map_err(|error| Error::Internal(error.to_string()))?);
            std::thread::Builder::new().name("worker".into()).spawn(move || service.work(&pool))?;
        }
        Ok(())
    }

    fn work(&self, pool: &ThreadPool) {
        loop {
            match self.queue.next(Duration::from_secs(5)) {
                Next::Job(job) => {
                    // A job whose model has been deleted was finished with it.
                    if let Err(error @ (Error::Internal(_) | Error::Damaged(_))) =
                        self.run(&job, pool)
                    {
                        tracing::warn!(job = %job.record().id, %error, "a job could not be finished");
                    }
                }
                Next::Idle => {
                    self.prepared.expire();
                    self.store_late_ends();
                }
                Next::Closed => return,
            }
        }
    }

    fn run(&self, job: &ActiveJob, pool: &ThreadPool) -> Result<()> {
        let outcome = self.mark(job, JobState::Running).and_then(|()| {
            let panicked = |_| Error::Internal("a job panicked".into());
            catch_unwind(AssertUnwindSafe(|| pool.install(|| self.train(job)))).map_err(panicked)?
        });
        match outcome {
            Err(Error::Cancelled) => return Ok(()),
            // A job that is found running at start-up is suspected of having killed the server.
            Err(Error::ShuttingDown) => return self.mark(job, JobState::Queued),
            _ => {}
        }
        let recovered = job.model.edit(&self.store).map(drop);
        let mut edit = job.model.edit_ignoring_log()?;
        if job.record().state.is_finished() {
            return Ok(());
        }
        let kept =
            recovered.and(outcome).and_then(|trained| self.keep(&job.record(), trained, &mut edit));
        let state = kept.unwrap_or_else(|error| {
            edit.undo();
            JobState::failed(&error)
        });
        self.finish_job(job, &mut edit, state)?;
        drop(edit);
        self.make_room(&job.model);
        Ok(())
    }

    /// Adds a job's version to an edit and, if it is to be served, teaches it what it has missed.
    fn keep(&self, job: &JobRecord, trained: Trained, edit: &mut Edit) -> Result<JobState> {
        let Trained { mut predictor, spec, mut report, training_metrics, validation_metrics } =
            trained;
        predictor.column_order = job.column_order.clone();
        let training = Training {
            job: job.id,
            spec,
            metrics: training_metrics,
            validation: validation_metrics,
        };
        let trained_on = job.learned.as_ref().map_or(0, |log| log.rows);
        let version = edit.add_version(&predictor, Some(training), job.mark.clone())?.number;
        if job.promotes && job.place.turn > edit.record.serving_turn {
            let (mut state, mut missed) =
                (State::new(version, predictor), edit.active_entries(&self.store)?);
            missed.retain(|entry| entry.rows.start >= trained_on);
            match self.replay(edit, &missed, &mut state, Admit::Again) {
                Ok(_) => {
                    edit.serve(State { progress: Progress::default(), ..state }, job.place.turn)?
                }
                Err(error) => {
                    report.message += &format!(
                        "; it is not served, as it cannot take the learned rows: {}",
                        error.disclose()
                    )
                }
            }
        }
        Ok(JobState::Succeeded { version, promoted: edit.to_serve.is_some(), report })
    }

    fn mark(&self, job: &ActiveJob, state: JobState) -> Result<()> {
        let mut edit = job.model.edit_ignoring_log()?;
        let before = job.record();
        if before.state.is_finished() {
            return Err(Error::Cancelled);
        }
        let started = Some(SystemTime::now());
        let after = JobRecord { state, started, ..JobRecord::clone(&before) };
        edit.change.put(job.model.tables.jobs().at(job.turn), &after)?;
        edit.commit(&self.store)?;
        job.publish(after);
        Ok(())
    }

    fn train(&self, job: &ActiveJob) -> Result<Trained> {
        let record = job.record();
        let uploads = self.uploads(&job.model, &record.uploads)?;
        let mut summary = summarise(&uploads, record.learned.as_ref());
        let earlier = record
            .spec
            .initial_version
            .map(|number| self.predictor(&job.model, number))
            .transpose()?;
        if let Some(kept) = earlier.as_ref().filter(|_| record.spec.keep_features) {
            summary.add(&kept.shape());
        }
        let reporter =
            Reporter { service: self, job, rows: record.rows, epoch: 0.into(), done: 0.into() };
        let open = || {
            Ok(Reported {
                samples: self.samples(&uploads, record.learned.as_ref())?,
                reporter: &reporter,
            })
        };
        let room = Room::new(limits::JOB_MEMORY.most(), self.store.scratch());
        let choice = choose(open, &summary, &record.spec, &room, &reporter)?;
        let prepared = match self
            .prepared
            .get(&record)
            .filter(|cached| cached.suits(&summary, &choice.spec, earlier.as_ref()))
        {
            Some(prepared) => prepared,
            None => {
                // The old rows go first, so that both are never in memory at once.
                self.prepared.clear();
                Arc::new(Prepared::new(
                    &open()?,
                    &summary,
                    &choice.spec,
                    earlier.as_ref(),
                    &room,
                    &reporter,
                )?)
            }
        };
        // Keeping the others would hold on to disk space.
        if prepared.is_in_memory() {
            self.prepared.keep(&record, &prepared);
        }
        prepared.train(choice, earlier.as_ref(), &reporter)
    }

    pub(super) fn samples(
        &self,
        uploads: &[UploadRecord],
        learned: Option<&LogRecord>,
    ) -> Result<StoredSamples> {
        let mut samples = self.store.samples(uploads)?;
        if let Some(record @ &LogRecord { segment: Some(segment), bytes, .. }) = learned {
            let log = self.store.log(segment)?;
            samples.extend(
                &log,
                log.entries(0..bytes)?
                    .into_iter()
                    .filter(|entry| !record.is_set_aside(entry))
                    .collect(),
            );
        }
        Ok(samples)
    }
}

/// Lets calls have a core before this thread does. At the lowest priority, any busy process would
/// starve it. Elsewhere than on Linux, priority belongs to the whole process.
fn give_way() {
    #[cfg(target_os = "linux")]
    rustix::process::nice(5).ok();
}

/// Turns a job's progress into events, and tells it when to stop.
struct Reporter<'a> {
    service: &'a Service,
    job: &'a ActiveJob,
    rows: u64,
    /// 0 outside the epochs.
    epoch: AtomicU32,
    done: AtomicUsize,
}

impl Observer for Reporter<'_> {
    fn begin_pass(&self, epoch: Option<u32>) {
        self.epoch.store(epoch.unwrap_or(0), Relaxed);
        self.done.store(0, Relaxed);
    }

    fn advance(&self, rows: usize) -> Result<()> {
        if self.service.stopping.is_cancelled() {
            return Err(Error::ShuttingDown);
        }
        // A call that is waiting for this core would otherwise wait out the whole time slice. But a
        // busy process would take the rest of that slice too, so it is not given up needlessly.
        if self.service.monitor.is_serving() && LAST_YIELD.get().elapsed() >= YIELD_INTERVAL {
            std::thread::yield_now();
            LAST_YIELD.set(Instant::now());
        }
        let done = self.done.fetch_add(rows, Relaxed);
        if self.job.last_event().ok_or(Error::Cancelled)?.elapsed() >= PROGRESS_INTERVAL {
            let epoch = Some(self.epoch.load(Relaxed)).filter(|&epoch| epoch > 0);
            let fraction = (done as f64 / self.rows as f64).min(1.0);
            self.job.emit(&self.service.store, Event::Progress { epoch, fraction });
        }
        Ok(())
    }

    fn record(&self, epoch: Epoch) {
        self.job.emit(&self.service.store, Event::Epoch(epoch));
    }

    fn note(&self, note: String) {
        self.job.emit(&self.service.store, Event::Note(note));
    }

    fn tried(&self, trial: Trial) {
        self.job.emit(&self.service.store, Event::Trial(trial));
    }
}

/// Samples whose reading counts as progress.
struct Reported<'a, S> {
    samples: S,
    reporter: &'a Reporter<'a>,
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
