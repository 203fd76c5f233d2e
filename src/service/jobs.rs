//! Accepting, finding, finishing and deleting jobs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use uuid::Uuid;

use super::active_job::ActiveJob;
use super::merging::suit_to_version;
use super::model::{Edit, Model};
use super::{Page, PageRequest, Service};
use crate::data::{Summary, limits};
use crate::error::{Error, Result, quote, refuse};
use crate::search::Spec;
use crate::store::{
    Change, Event, Failure, JobOrder, JobPlace, JobReceipt, JobRecord, JobState, LogRecord,
    ModelTables, RequestId, Table, UploadRecord,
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

impl Service {
    pub fn start_job(&self, request: JobRequest) -> Result<Arc<JobRecord>> {
        let JobRequest { model, order, request_id } = request;
        let id = Uuid::new_v4();
        let model = self.model(&model)?;
        let mut edit = model.edit(&self.store)?;
        if let Some(request_id) = &request_id {
            let key = model.tables.job_receipts().at(request_id);
            match self.store.records.get(&key)? {
                None => edit.change.put(key, &JobReceipt { job: id, order: order.clone() })?,
                Some(first) if first.order == order => return self.job(first.job),
                Some(first) => refuse!(Error::AlreadyExists(format!(
                    "the request id {} belongs to job {}, which has other settings; use a new id",
                    quote(request_id.as_str()),
                    first.job
                ))),
            }
        }
        limits::JOBS.check(self.active_jobs.lock().len() + 1)?;
        limits::MODEL_JOBS.check(self.active_jobs_of(&model).len() + 1)?;

        let JobOrder { spec, uploads, includes_learned_rows, promotes } = order;
        let learned = (includes_learned_rows && edit.record.log.summary.rows > 0)
            .then(|| edit.record.log.clone());
        let uploads: Vec<_> = match &uploads[..] {
            [] => {
                self.store.records.forwards(model.tables.uploads(), None).collect::<Result<_>>()?
            }
            ids => self.uploads(&model, ids)?,
        };
        let mut samples = summarise(&uploads, learned.as_ref());
        samples.check_size()?;
        let spec =
            match spec.initial_version().map(|number| self.version(&model, number)).transpose()? {
                Some(earlier) if spec.keeps_features() => {
                    suit_to_version(spec, earlier, &mut samples)?
                }
                _ => suit_to_model(spec, &edit, &samples),
            };
        spec.check(&samples)?;
        let place = JobPlace { model: edit.record.id, turn: edit.next_turn() };
        let newest_first = uploads.iter().rev().map(|upload| upload.column_order.clone());
        let of_model =
            edit.record.file_layout.iter().map(|layout| Arc::new(layout.columns.clone()));
        let record = JobRecord {
            id,
            place,
            model_name: edit.record.name.clone(),
            request_id,
            spec,
            uploads: uploads.iter().map(|upload| upload.id).collect(),
            learned,
            mark: edit.record.log.mark(),
            column_order: newest_first
                .chain(of_model)
                .find(|order| !order.is_empty())
                .unwrap_or_default(),
            promotes,
            rows: samples.rows,
            state: JobState::Queued,
            created: SystemTime::now(),
            started: None,
            ended: None,
            crashes: 0,
            last_sequence: 0,
        };
        edit.change.put(model.tables.jobs().at(place.turn), &record)?;
        edit.change.put(Table::job_places().at(id), &place)?;
        edit.change.put(Table::unfinished_jobs().at(id), &place)?;
        edit.commit(&self.store)?;
        let job = ActiveJob::new(model.clone(), record, 0);
        let accepted = job.record();
        self.enqueue(job);
        Ok(accepted)
    }

    pub(super) fn uploads(&self, model: &Model, ids: &[u32]) -> Result<Vec<UploadRecord>> {
        ids.iter().map(|&id| self.upload(model, id)).collect()
    }

    fn enqueue(&self, job: Arc<ActiveJob>) {
        self.active_jobs.lock().insert(job.record().id, job.clone());
        self.queue.push(job);
    }

    /// Queues again, in their first order, the jobs that the last process left unfinished.
    pub(super) fn resume_jobs(&self) -> Result<()> {
        let models: HashMap<_, _> =
            self.models.read().values().map(|m| (m.tables.0, m.clone())).collect();
        let mut records = Vec::new();
        for place in self.store.records.forwards(Table::unfinished_jobs(), None) {
            let JobPlace { model, turn } = place?;
            records.extend(self.store.records.get(&ModelTables(model).jobs().at(turn))?);
        }
        records.sort_by_key(|record| record.created);
        for record in records {
            let Some(model) = models.get(&record.place.model) else { continue };
            let last_event =
                self.store.records.backwards(model.tables.events(record.place.turn), None).next();
            let last_sequence = last_event.transpose()?.map_or(0, |event| event.sequence);
            let crashes = record.crashes + u32::from(matches!(record.state, JobState::Running));
            let was_running = record.started.is_some();
            let job = ActiveJob::new(
                model.clone(),
                JobRecord { state: JobState::Queued, crashes, ..record },
                last_sequence,
            );
            if crashes >= MOST_CRASHES {
                let message = format!(
                    "the server died {crashes} times while this job ran; it may need more memory than there is"
                );
                let failed = JobState::Failed { message, cause: Failure::Other };
                self.finish_job(&job, &mut model.edit_ignoring_log()?, failed).ok();
                continue;
            }
            if was_running {
                job.emit(
                    &self.store,
                    Event::Note("the server restarted, so the job begins again".into()),
                );
            }
            self.enqueue(job);
        }
        Ok(())
    }

    pub(super) fn active_job(&self, id: Uuid) -> Option<Arc<ActiveJob>> {
        self.active_jobs.lock().get(&id).cloned()
    }

    pub(super) fn active_jobs_of(&self, model: &Model) -> Vec<Arc<ActiveJob>> {
        let jobs = self.active_jobs.lock();
        jobs.values().filter(|job| job.model.tables.0 == model.tables.0).cloned().collect()
    }

    pub fn get_job(&self, job: &JobRef) -> Result<Arc<JobRecord>> {
        match job {
            JobRef::Id(id) => self.job(*id),
            JobRef::LatestOf(model) => {
                let latest = self
                    .list_jobs(model, &PageRequest { size: 1, token: String::new() })?
                    .items
                    .pop();
                latest.ok_or_else(|| Error::NotFound(format!("{} has no jobs", quote(model))))
            }
        }
    }

    fn job(&self, id: Uuid) -> Result<Arc<JobRecord>> {
        if let Some(job) = self.active_job(id) {
            return Ok(job.record());
        }
        let place = self.store.records.get(&Table::job_places().at(id))?;
        let key = place.map(|place| ModelTables(place.model).jobs().at(place.turn));
        let record = key.map(|key| self.store.records.get(&key)).transpose()?.flatten();
        record.map(Arc::new).ok_or_else(|| Error::NotFound(format!("there is no job {id}")))
    }

    pub fn list_jobs(&self, model: &str, page: &PageRequest) -> Result<Page<Arc<JobRecord>>> {
        let model = self.model(model)?;
        // Waits out any commit, so that what is listed is on disk.
        let _edit = model.edit_ignoring_log()?;
        let current = |job: JobRecord| {
            self.active_job(job.id).map_or_else(|| Arc::new(job), |job| job.record())
        };
        let stored = self.store.records.backwards(model.tables.jobs(), page.previous()?);
        page.collect(stored.map(|job| job.map(current)), |job| job.place.turn)
    }

    pub fn cancel_job(&self, id: Uuid) -> Result<Arc<JobRecord>> {
        let Some(job) = self.active_job(id) else { return self.job(id) };
        let mut edit = job.model.edit_ignoring_log()?;
        if !job.record().state.is_finished() {
            self.finish_job(&job, &mut edit, JobState::Cancelled)?;
        }
        Ok(job.record())
    }

    /// Commits an edit together with the job's end.
    pub(super) fn finish_job(
        &self,
        job: &ActiveJob,
        edit: &mut Edit,
        state: JobState,
    ) -> Result<()> {
        let mut record = job.close(state);
        let mut stored = self.store_end(&record, edit);
        if let (Err(error), JobState::Succeeded { .. }) = (&stored, &record.state) {
            record.state = JobState::failed(error);
            edit.undo();
            stored = self.store_end(&record, edit);
        }
        if stored.is_ok() {
            self.retire(job, record)
        } else {
            job.publish(record)
        }
        stored
    }

    /// Shows the end of a job, which is on disk.
    pub(super) fn retire(&self, job: &ActiveJob, record: JobRecord) {
        self.queue.remove(job);
        self.active_jobs.lock().remove(&record.id);
        self.monitor.job_ended(&record);
        job.publish(record);
    }

    fn store_end(&self, job: &JobRecord, edit: &mut Edit) -> Result<()> {
        edit.change.is_urgent = !matches!(job.state, JobState::Succeeded { .. });
        edit.change.remove(Table::unfinished_jobs().at(job.id));
        edit.change.put(edit.tables().jobs().at(job.place.turn), job)?;
        self.prune(edit)?;
        edit.commit(&self.store)
    }

    /// A job whose end could not be stored stays active, and shows that end, until it can be.
    pub(super) fn store_late_ends(&self) {
        let jobs: Vec<_> = self.active_jobs.lock().values().cloned().collect();
        for job in jobs.iter().filter(|job| job.record().state.is_finished()) {
            let (edit, record) = (job.model.edit_ignoring_log(), job.record());
            if let (Ok(mut edit), Some(_)) = (edit, self.active_job(record.id)) {
                self.finish_job(job, &mut edit, record.state.clone()).ok();
            }
        }
    }

    pub fn delete_job(&self, id: Uuid) -> Result<()> {
        let job = self.job(id)?;
        if self.active_job(id).is_some() || !job.state.is_finished() {
            refuse!(Error::NotReady(format!(
                "job {id} has not finished; wait for it or cancel it"
            )));
        }
        let mut change = Change::default();
        change.erase();
        remove(&job, &mut change);
        self.store.records.commit(change)
    }
}

/// Adds the removal of a finished job to a change.
pub fn remove(job: &JobRecord, change: &mut Change) {
    let tables = ModelTables(job.place.model);
    change.remove(Table::job_places().at(job.id));
    change.remove(tables.jobs().at(job.place.turn));
    change.clear(tables.events(job.place.turn));
    if let Some(request_id) = &job.request_id {
        change.remove(tables.job_receipts().at(request_id));
    }
}

/// What some uploads and learned rows hold together.
pub fn summarise(uploads: &[UploadRecord], learned: Option<&LogRecord>) -> Summary {
    let mut summary = Summary::default();
    uploads
        .iter()
        .map(|upload| &upload.summary)
        .chain(learned.map(|log| &log.summary))
        .for_each(|part| summary.add(part));
    summary
}

/// Brings in the roles that the model declares, and forgives ignoring a column that the model has
/// but these samples lack.
fn suit_to_model(mut spec: Spec, edit: &Edit, samples: &Summary) -> Spec {
    let schema = edit.record.schema();
    let is_present = |name: &String| samples.schema.contains_key(name);
    for (name, &role) in edit.record.declared.roles.iter().filter(|(name, _)| is_present(name)) {
        spec.features.roles.entry(name.clone()).or_insert(role);
    }
    spec.features.ignored.retain(|name| is_present(name) || !schema.contains_key(name));
    spec
}
