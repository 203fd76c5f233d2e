//! Accepting, finding, cancelling and deleting jobs.

use std::sync::Arc;
use std::time::SystemTime;

use uuid::Uuid;

use super::active_job::ActiveJob;
use super::context::{Context, offload};
use super::merging::suit_to_version;
use super::model::Model;
use super::page::{Page, PageRequest};
use super::registry::Registry;
use super::writer::Edit;
use super::{job_end, retention};
use crate::data::Summary;
use crate::error::{Error, Result, quote, refuse};
use crate::search::Spec;
use crate::store::{
    Change, Event, Failure, JobOrder, JobPlace, JobReceipt, JobRecord, JobState, LogRecord,
    ModelRecord, ModelTables, RequestId, Table, UploadRecord, VersionRecord,
};

/// A job that kills the server must not do so at every start.
const MOST_CRASHES: u32 = 5;

pub struct JobRequest {
    pub model: String,
    pub order: JobOrder,
    pub request_id: Option<RequestId>,
}

pub enum JobRef {
    Id(Uuid),
    LatestOf(String),
}

pub async fn start(registry: &Registry, request: JobRequest) -> Result<Arc<JobRecord>> {
    let JobRequest { model, order, request_id } = request;
    registry.find(&model)?.write(|writer| accept(&mut writer.edit()?, order, request_id)).await
}

fn accept(
    edit: &mut Edit,
    order: JobOrder,
    request_id: Option<RequestId>,
) -> Result<Arc<JobRecord>> {
    let (id, model) = (Uuid::new_v4(), edit.model.clone());
    let Context { store, jobs, limits, .. } = &*model.context;
    if let Some(request_id) = &request_id {
        let key = model.tables.job_receipts().at(request_id);
        match store.records.get(&key)? {
            None => edit.change.put(key, &JobReceipt { job: id, order: order.clone() })?,
            Some(first) if first.order == order => return find(&model.context, first.job),
            Some(first) => refuse!(Error::AlreadyExists(format!(
                "the request id {} belongs to job {}, which has other settings; use a new id",
                quote(request_id.as_str()),
                first.job
            ))),
        }
    }
    limits.jobs.check(jobs.count() + 1)?;
    limits.model_jobs.check(jobs.of(edit.record.id).len() + 1)?;

    let record = plan(edit, id, order, request_id)?;
    edit.change.put(model.tables.jobs().at(record.place.turn), &record)?;
    edit.change.put(Table::job_places().at(id), &record.place)?;
    edit.change.put(Table::unfinished_jobs().at(id), &record.place)?;
    edit.commit()?;
    let job = ActiveJob::new(record, 0);
    let accepted = job.record();
    jobs.push(job);
    Ok(accepted)
}

/// Settles which rows a job reads, and checks its spec against them.
fn plan(
    edit: &mut Edit,
    id: Uuid,
    order: JobOrder,
    request_id: Option<RequestId>,
) -> Result<JobRecord> {
    let JobOrder { spec, uploads, includes_learned_rows, promotes } = order;
    let place = JobPlace { model: edit.record.id, turn: edit.next_turn() };
    let Edit { model, record, .. } = edit;
    let has_learned = includes_learned_rows && record.log.summary.rows > 0;
    let learned = has_learned.then(|| record.log.clone());
    let uploads: Vec<_> = match &uploads[..] {
        [] => model.context.store.records.forwards(model.tables.uploads(), None).collect(),
        ids => model.uploads(ids),
    }?;
    let mut samples = summarise(&uploads, learned.as_ref());
    samples.check_size(&model.context.limits)?;
    let spec = match spec.initial_version().map(|number| model.version(number)).transpose()? {
        Some(earlier) if spec.keeps_features() => suit_to_version(spec, earlier, &mut samples)?,
        _ => {
            let served = record.serving.map(|number| model.version(number)).transpose()?;
            suit_to_model(spec, record, served, &samples)
        }
    };
    spec.check(&samples)?;
    let newest_first = uploads.iter().rev().map(|upload| upload.column_order.clone());
    let of_model = record.file_layout.iter().map(|layout| Arc::new(layout.columns.clone()));
    let column_order = newest_first.chain(of_model).find(|order| !order.is_empty());
    Ok(JobRecord {
        id,
        place,
        model_name: record.name.clone(),
        request_id,
        spec,
        uploads: uploads.iter().map(|upload| upload.id).collect(),
        learned,
        mark: record.log.mark(),
        column_order: column_order.unwrap_or_default(),
        promotes,
        rows: samples.rows,
        state: JobState::Queued,
        created: SystemTime::now(),
        started: None,
        ended: None,
        crashes: 0,
        last_sequence: 0,
    })
}

/// Queues again, in their first order, the jobs that the last process left unfinished.
pub(super) fn resume(registry: &Registry) -> Result<()> {
    let Context { store, jobs, .. } = &*registry.context;
    let mut records = Vec::new();
    for place in store.records.forwards(Table::unfinished_jobs(), None) {
        let JobPlace { model, turn } = place?;
        records.extend(store.records.get(&ModelTables(model).jobs().at(turn))?);
    }
    records.sort_by_key(|record| record.created);
    for record in records {
        let Ok(model) = registry.model_of(&record) else { continue };
        let last_event =
            store.records.backwards(model.tables.events(record.place.turn), None).next();
        let last_sequence = last_event.transpose()?.map_or(0, |event| event.sequence);
        let crashes = record.crashes + u32::from(matches!(record.state, JobState::Running));
        let was_running = record.started.is_some();
        let job =
            ActiveJob::new(JobRecord { state: JobState::Queued, crashes, ..record }, last_sequence);
        if crashes >= MOST_CRASHES {
            let message = format!(
                "the server died {crashes} times while this job ran; it may need more memory than there is"
            );
            let failed = JobState::Failed { message, cause: Failure::Other };
            model
                .write_blocking(move |writer| {
                    job_end::finish(&mut writer.edit_ignoring_log()?, &job, failed)
                })
                .ok();
            continue;
        }
        if was_running {
            job.emit(store, Event::Note("the server restarted, so the job begins again".into()));
        }
        jobs.push(job);
    }
    Ok(())
}

pub async fn get(registry: &Registry, job: JobRef) -> Result<Arc<JobRecord>> {
    match job {
        JobRef::Id(id) => {
            let context = registry.context.clone();
            offload(move || find(&context, id)).await
        }
        JobRef::LatestOf(name) => {
            let page = PageRequest { size: 1, token: String::new() };
            let latest = list(&registry.find(&name)?, page).await?.items.pop();
            latest.ok_or_else(|| Error::NotFound(format!("{} has no jobs", quote(&name))))
        }
    }
}

/// The store shows a change before it is on disk, so it is believed only of a job that the queue
/// has let go of.
pub(super) fn find(context: &Context, id: Uuid) -> Result<Arc<JobRecord>> {
    if let Some(job) = context.jobs.get(id) {
        return Ok(job.record());
    }
    let records = &context.store.records;
    if let Some(place) = records.get(&Table::job_places().at(id))?
        && let Some(record) = records.get(&ModelTables(place.model).jobs().at(place.turn))?
        && record.state.is_finished()
    {
        return Ok(Arc::new(record));
    }
    Err(Error::NotFound(format!("there is no job {id}")))
}

pub async fn list(model: &Arc<Model>, page: PageRequest) -> Result<Page<Arc<JobRecord>>> {
    model
        .offload(move |model| {
            let context = &model.context;
            let current = |stored: Result<JobRecord>| match stored {
                Ok(job) if job.state.is_finished() && context.jobs.get(job.id).is_none() => {
                    Some(Ok(Arc::new(job)))
                }
                Ok(job) => find(context, job.id).ok().map(Ok),
                Err(error) => Some(Err(error)),
            };
            let stored = context.store.records.backwards(model.tables.jobs(), page.previous()?);
            page.collect(stored.filter_map(current), |job| job.place.turn)
        })
        .await
}

pub async fn cancel(registry: &Registry, id: Uuid) -> Result<Arc<JobRecord>> {
    let Some(job) = registry.context.jobs.get(id) else {
        return get(registry, JobRef::Id(id)).await;
    };
    registry
        .model_of(&job.record())?
        .write(move |writer| {
            let mut edit = writer.edit_ignoring_log()?;
            if !job.is_finished() {
                job_end::finish(&mut edit, &job, JobState::Cancelled)?;
            }
            Ok(job.record())
        })
        .await
}

pub async fn delete(registry: &Registry, id: Uuid) -> Result<()> {
    let context = registry.context.clone();
    offload(move || {
        let job = find(&context, id)?;
        if context.jobs.get(id).is_some() || !job.state.is_finished() {
            refuse!(Error::NotReady(format!(
                "job {id} has not finished; wait for it or cancel it"
            )));
        }
        let mut change = Change::default();
        change.erase();
        retention::remove_job(&mut change, &job);
        context.store.records.commit(change)
    })
    .await
}

/// What some uploads and learned rows hold together.
pub(super) fn summarise(uploads: &[UploadRecord], learned: Option<&LogRecord>) -> Summary {
    let mut summary = Summary::default();
    for upload in uploads {
        summary.add(&upload.summary);
    }
    if let Some(log) = learned {
        summary.add(&log.summary);
    }
    summary
}

/// Brings in the roles that the model declares and the order of its dates, and forgives ignoring a column that the model has
/// but these samples lack.
fn suit_to_model(
    mut spec: Spec,
    model: &ModelRecord,
    served: Option<VersionRecord>,
    samples: &Summary,
) -> Spec {
    if let Some(training) = served.and_then(|version| version.training) {
        spec.features.day_first = spec.features.day_first.or(training.spec.features.day_first);
    }
    let schema = model.schema();
    let is_present = |name: &String| samples.schema.contains_key(name);
    for (name, &role) in model.declared.roles.iter().filter(|(name, _)| is_present(name)) {
        spec.features.roles.entry(name.clone()).or_insert(role);
    }
    spec.features.ignored.retain(|name| is_present(name) || !schema.contains_key(name));
    spec
}
