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
use crate::live::State;
use crate::search::{Prepared, Trained, Workspace, choose, train};
use crate::store::{JobRecord, JobState, Replay, Training, UploadRecord};
use crate::train::{MemoryBudget, Observer};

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
        let outcome = self.set_state(job, JobState::Running).and_then(|()| {
            let panicked = |_| Error::Internal("a job panicked".into());
            catch_unwind(AssertUnwindSafe(|| pool.install(|| self.train(job)))).map_err(panicked)?
        });
        match outcome {
            Err(Error::Cancelled) => return Ok(()),
            // A job that is found running at start-up is suspected of having killed the server.
            Err(Error::ShuttingDown) => return self.set_state(job, JobState::Queued),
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
        self.residents.make_room(&job.model, &self.store);
        Ok(())
    }

    /// Adds a job's version to an edit and, if it is to be served, teaches it what it has missed.
    fn keep(&self, job: &JobRecord, trained: Trained, edit: &mut Edit) -> Result<JobState> {
        let Trained { fitted, spec, mut report, training_metrics, validation_metrics } = trained;
        // Callers who send numbers by position must not be misread because a file's columns moved.
        let known: HashSet<_> = edit.record.column_order.iter().collect();
        let is_unchanged =
            fitted.predictor.encoder.schema().keys().all(|name| known.contains(name));
        let column_order = if is_unchanged { &edit.record.column_order } else { &job.column_order };
        let mut state = State::new(0, column_order.clone(), fitted.into());
        let training = Training {
            job: job.id,
            spec,
            metrics: training_metrics,
            validation: validation_metrics,
        };
        let first_row = job.first_row_to_replay(&self.uploads(edit.model, &job.uploads)?);
        let version =
            edit.add_version(&mut state, Some(training), job.mark.clone(), first_row)?.number;
        let mut replay = Replay::default();
        if job.promotes && job.place.turn > edit.record.serving_turn {
            match self.catch_up(edit, &mut state, first_row) {
                Ok(replayed_rows) => {
                    replay.replayed_rows = replayed_rows;
                    if job.learned.is_none() {
                        replay.skipped_rows = edit.record.log.summary.rows - replayed_rows;
                    }
                    report.message += &describe(replay);
                    edit.serve(state, job.place.turn)?;
                }
                Err(error) => {
                    report.message += &format!(
                        "; it is not served, as it cannot take the learned rows: {}",
                        error.disclose()
                    )
                }
            }
        }
        Ok(JobState::Succeeded { version, promoted: edit.to_serve.is_some(), report, replay })
    }

    fn set_state(&self, job: &ActiveJob, state: JobState) -> Result<()> {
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
        let mut earlier = None;
        if let Some(number) = record.spec.initial_version() {
            let predictor = self.learner(&job.model, number)?.fitted.predictor;
            if record.spec.keeps_features() {
                summary.add(&predictor.shape());
            }
            earlier = Some(predictor);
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
        let budget = MemoryBudget::new(limits::JOB_MEMORY.most(), self.store.scratch());
        let workspace = Workspace { summary: &summary, budget: &budget, observer: &reporter };
        let choice = choose(open, &record.spec, workspace)?;
        let prepared = match self
            .prepared
            .get(&record)
            .filter(|cached| cached.suits(&summary, &choice.spec, earlier.as_ref()))
        {
            Some(prepared) => prepared,
            None => {
                // The old rows go first, so that both are never in memory at once.
                self.prepared.clear();
                Arc::new(Prepared::new(&open()?, &choice.spec, earlier.as_ref(), workspace)?)
            }
        };
        // Keeping the others would hold on to disk space.
        if prepared.is_in_memory() {
            self.prepared.keep(&record, &prepared);
        }
        train(&prepared, choice, earlier.as_ref(), &reporter)
    }
}

/// The end of a job's message.
fn describe(Replay { replayed_rows, skipped_rows }: Replay) -> String {
    match (replayed_rows, skipped_rows) {
        (0, 0) => String::new(),
        (_, 0) => format!("; learned rows replayed on it: {replayed_rows}"),
        _ => format!(
            "; learned rows replayed on it: {replayed_rows}, and not replayed as they are older \
             than its newest upload: {skipped_rows}"
        ),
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
