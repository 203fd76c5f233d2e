//! The threads that run jobs.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Service;
use super::active_job::ActiveJob;
use super::jobs::summarise;
use super::model::Edit;
use super::queue::Next;
use super::reporter::{Reported, Reporter};
use crate::data::limits;
use crate::error::{Error, Result, list_quoted};
use crate::learn::{Observer, Prepared, Room, Trained, choose};
use crate::store::{JobRecord, JobState, State, Training, UploadRecord};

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
        // Callers who send numbers by position must not be misread because a file's columns moved.
        let known: HashSet<_> = edit.record.column_order.iter().collect();
        let is_unchanged = predictor.encoder.schema().keys().all(|name| known.contains(name));
        predictor.column_order =
            if is_unchanged { &edit.record.column_order } else { &job.column_order }.clone();
        let training = Training {
            job: job.id,
            spec,
            metrics: training_metrics,
            validation: validation_metrics,
        };
        let trained_on = job.learned.as_ref().map_or(0, |log| log.rows);
        let version = edit.add_version(&predictor, Some(training), job.mark.clone())?.number;
        if job.promotes && job.place.turn > edit.record.serving_turn {
            let mut state = State::new(version, predictor);
            match self.catch_up(edit, &mut state, trained_on) {
                Ok(()) => edit.serve(state, job.place.turn)?,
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
        let reporter = Reporter::new(self, job);
        let absent = columns_of_only_some(&uploads);
        if !absent.is_empty() {
            reporter.note(format!(
                "some uploads lack {}, which their rows read as missing",
                list_quoted(absent)
            ));
        }
        let open = || {
            Ok(Reported {
                samples: self.store.samples(&uploads, record.learned.as_ref())?,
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
}

fn columns_of_only_some(uploads: &[UploadRecord]) -> Vec<&String> {
    let mut counts = BTreeMap::new();
    let names = uploads.iter().flat_map(|upload| upload.summary.schema.keys());
    names.for_each(|name| *counts.entry(name).or_insert(0) += 1);
    counts.into_iter().filter(|&(_, count)| count < uploads.len()).map(|(name, _)| name).collect()
}

/// Lets calls have a core before this thread does. At the lowest priority, any busy process would
/// starve it. Elsewhere than on Linux, priority belongs to the whole process.
fn give_way() {
    #[cfg(target_os = "linux")]
    rustix::process::nice(5).ok();
}
