//! The threads that run jobs.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::active_job::ActiveJob;
use super::config::Config;
use super::job_memory::train_within_budget;
use super::job_queue::Next;
use super::jobs::summarise;
use super::model::Model;
use super::registry::Registry;
use super::reporter::{Reported, Reporter};
use super::{job_end, job_version, version_turn};
use crate::error::{Error, Result, list_quoted};
use crate::search::{self, Prepared, Trained, Workspace};
use crate::store::{JobRecord, JobState, UploadRecord};
use crate::train::{MemoryBudget, Observer};

const EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);

pub fn start(registry: &Arc<Registry>, config: &Config) -> Result<()> {
    for number in 0..config.jobs.get() {
        // In a shared pool, one job's long tasks would keep another from seeing that it is cancelled.
        let pool = ThreadPoolBuilder::new()
            .num_threads(config.threads.map_or(0, NonZeroUsize::get))
            .thread_name(|_| "trainer".into())
            .start_handler(|_| lower_priority())
            .build()
            .map_err(|error| Error::Internal(error.to_string()))?;
        let registry = registry.clone();
        let work = move || work(&registry, &pool, number == 0);
        std::thread::Builder::new().name("worker".into()).spawn(work)?;
    }
    Ok(())
}

fn work(registry: &Registry, pool: &ThreadPool, expires_receipts: bool) {
    let mut next_expiry = Instant::now();
    loop {
        if expires_receipts && next_expiry <= Instant::now() {
            expire_receipts(registry).ok();
            next_expiry = Instant::now() + EXPIRY_INTERVAL;
        }
        match registry.context.jobs.next(Duration::from_secs(5)) {
            Next::Job(job) => {
                // A job whose model has been deleted was finished with it.
                let outcome =
                    registry.model_of(&job.record()).and_then(|model| run(&model, &job, pool));
                if let Err(error @ (Error::Internal(_) | Error::Damaged(_))) = outcome {
                    tracing::warn!(job = %job.id, %error, "a job could not be finished");
                }
            }
            Next::Idle => {
                registry.context.prepared.expire();
                store_late_ends(registry);
            }
            Next::Closed => return,
        }
    }
}

fn expire_receipts(registry: &Registry) -> Result<()> {
    for model in registry.all().iter().filter(|model| model.record().log.segment.is_some()) {
        registry.context.check_running()?;
        registry.context.store.records.expire_receipts(model.tables, SystemTime::now()).ok();
    }
    Ok(())
}

fn store_late_ends(registry: &Registry) {
    for job in registry.context.jobs.all().into_iter().filter(|job| job.is_finished()) {
        let Ok(model) = registry.model_of(&job.record()) else { continue };
        let stored = model.write_blocking(move |writer| {
            let mut edit = writer.edit_ignoring_log()?;
            if edit.model.context.jobs.get(job.id).is_none() {
                return Ok(());
            }
            job_end::finish(&mut edit, &job, job.record().state.clone())
        });
        stored.ok();
    }
}

fn run(model: &Arc<Model>, job: &Arc<ActiveJob>, pool: &ThreadPool) -> Result<()> {
    let kept = set_state(model, job, JobState::Running).and_then(|()| {
        let trained = train_within_budget(&model.context, job, |budget| {
            // After a restart, this opens a file.
            model.context.runtime.block_on(model.recovered_record())?;
            let attempt = AssertUnwindSafe(|| pool.install(|| train(model, job, budget)));
            catch_unwind(attempt).map_err(|_| Error::Internal("a job panicked".into()))?
        })?;
        let job = job.clone();
        let keeping = version_turn::take(model, |turn| job_version::keep(turn, job, trained));
        model.context.runtime.block_on(keeping)
    });
    match kept {
        Ok(()) | Err(Error::Cancelled) => Ok(()),
        // A job that is found running at start-up is suspected of having killed the server.
        Err(Error::ShuttingDown) => set_state(model, job, JobState::Queued),
        Err(error) => {
            let job = job.clone();
            model.write_blocking(move |writer| {
                let mut edit = writer.edit_ignoring_log()?;
                if job.is_finished() {
                    return Ok(());
                }
                job_end::finish(&mut edit, &job, JobState::failed(&error))
            })
        }
    }
}

fn set_state(model: &Arc<Model>, job: &Arc<ActiveJob>, state: JobState) -> Result<()> {
    let job = job.clone();
    model.write_blocking(move |writer| {
        let mut edit = writer.edit_ignoring_log()?;
        if job.is_finished() {
            return Err(Error::Cancelled);
        }
        let started = Some(SystemTime::now());
        let record = JobRecord { state, started, ..JobRecord::clone(&job.record()) };
        edit.change.put(edit.model.tables.jobs().at(job.place.turn), &record)?;
        edit.commit()?;
        job.publish(record);
        Ok(())
    })
}

fn train(model: &Model, job: &ActiveJob, budget: &MemoryBudget) -> Result<Trained> {
    let (context, record) = (&*model.context, job.record());
    let uploads = model.uploads(&record.uploads)?;
    let mut summary = summarise(&uploads, record.learned.as_ref());
    let initial =
        record.spec.initial_version().map(|number| model.load_version(number)).transpose()?;
    let earlier = initial.as_ref().map(|loaded| loaded.state.predictor());
    if let Some(earlier) = earlier
        && record.spec.keeps_features()
    {
        summary.add(&earlier.shape());
    }
    let reporter = Reporter::new(context, job);
    let absent = columns_of_only_some(&uploads);
    if !absent.is_empty() && !budget.is_frugal {
        let absent = list_quoted(absent);
        reporter.note(format!("some uploads lack {absent}, which their rows read as missing"));
    }
    let open = || {
        let samples = context.store.samples(&uploads, record.learned.as_ref())?;
        Ok(Reported { samples, reporter: &reporter })
    };
    let workspace = Workspace { summary: &summary, budget, observer: &reporter };
    let choice = search::choose(open, &record.spec, workspace)?;
    let prepared = match context.prepared.get(&record) {
        Some(cached) if !budget.is_frugal && cached.suits(&summary, &choice.spec, earlier) => {
            cached
        }
        unsuitable => {
            // The old rows go first, so that both are never in memory at once.
            drop(unsuitable);
            context.prepared.clear();
            Arc::new(Prepared::new(&open()?, &choice.spec, earlier, workspace)?)
        }
    };
    // Keeping the others would hold on to disk space.
    if prepared.is_in_memory() {
        context.prepared.keep(&record, &prepared);
    }
    search::train(open, &prepared, choice, earlier, workspace)
}

fn columns_of_only_some(uploads: &[UploadRecord]) -> Vec<&String> {
    let mut counts = BTreeMap::new();
    for name in uploads.iter().flat_map(|upload| upload.summary.schema.keys()) {
        *counts.entry(name).or_insert(0) += 1;
    }
    counts.into_iter().filter(|&(_, count)| count < uploads.len()).map(|(name, _)| name).collect()
}

/// Lets calls have a core before this thread does. At the lowest priority, any busy process would
/// starve it. Elsewhere than on Linux, priority belongs to the whole process.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    rustix::process::nice(5).ok();
}
