//! Creating, describing and deleting models.

use std::sync::Arc;
use std::time::SystemTime;

use uuid::Uuid;

use super::context::Context;
use super::model::Model;
use super::registry::Registry;
use super::version_turn::describe;
use super::writer::Edit;
use super::{job_end, versions};
use crate::data::{Declaration, FileLayout, Summary, check_name};
use crate::error::{Error, Invalid, Result, quote, refuse};
use crate::live::{LearnSpec, ProgressFigures, State};
use crate::store::{
    JobState, LogRecord, ModelRecord, Retention, SegmentState, Table, VersionRecord,
};

pub struct NewModel {
    pub name: String,
    pub declared: Declaration,
    pub learn_spec: LearnSpec,
    pub retention: Retention,
    pub file_layout: Option<FileLayout>,
}

pub struct ModelView {
    pub record: Arc<ModelRecord>,
    pub serving: Option<VersionRecord>,
    /// If it has learned since.
    pub live: Option<LiveView>,
}

pub struct LiveView {
    pub shape: VersionRecord,
    pub figures: ProgressFigures,
    pub learned_rows: u64,
}

/// An empty model that nobody can see yet.
pub(super) fn unsaved(context: &Arc<Context>, new: NewModel) -> Result<Arc<Model>> {
    let NewModel { name, declared, learn_spec, retention, file_layout } = new;
    if let Some(layout) = &file_layout {
        layout.check(&context.limits)?;
    }
    check_name(&name).map_err(|problem| Invalid::field("name", problem))?;
    if name.trim() != name || name.contains(char::is_control) {
        refuse!(Invalid::field("name", "has a control character or a space at one end; remove it"));
    }
    let record = ModelRecord {
        id: Uuid::new_v4(),
        name,
        created: SystemTime::now(),
        declared,
        samples: Summary::default(),
        file_layout,
        column_order: Arc::default(),
        serving: None,
        serving_turn: 0,
        last_turn: 0,
        last_upload: 0,
        last_version: 0,
        learn_spec: learn_spec.check()?,
        retention,
        log: LogRecord::default(),
    };
    Ok(Model::new(context, record))
}

pub async fn create(registry: &Arc<Registry>, new: NewModel) -> Result<Arc<ModelRecord>> {
    let name = new.name.clone();
    let model = unsaved(&registry.context, new)?;
    let claim = registry.claim(&name).await;
    if registry.find(&name).is_ok() {
        refuse!(Error::AlreadyExists(format!("there is already a model named {}", quote(&name))));
    }
    let created = model.clone();
    model
        .write(move |writer| {
            writer.edit()?.commit()?;
            claim.add(created);
            Ok(writer.model.record())
        })
        .await
}

pub async fn get(model: &Arc<Model>) -> Result<ModelView> {
    // Its parts are read one by one, so they are read again if another version is served meanwhile.
    loop {
        let before = model.recovered_record().await?;
        let view = view(model, &before).await;
        if let Err(Error::NotFound(_)) = view {
            // The served version has gone with a commit that is about to be published.
            model.write(|writer| writer.check_open()).await?;
        }
        if model.record().serving_turn == before.serving_turn {
            return view;
        }
    }
}

async fn view(model: &Arc<Model>, record: &ModelRecord) -> Result<ModelView> {
    let mut serving = None;
    if let Some(number) = record.serving {
        serving = Some(versions::get(model, number).await?);
    }
    let mut live = None;
    if record.log.has_taught_live_state() {
        live = match model.read_now(None, live_view) {
            None => Some(model.read(None, |_, reading| Ok(live_view(reading.state()))).await?),
            view => view,
        };
    }
    Ok(ModelView { record: model.record(), serving, live })
}

fn live_view(state: &State) -> LiveView {
    LiveView {
        shape: describe(state),
        figures: state.progress.figures(state.predictor().head.task()),
        learned_rows: state.learned_rows,
    }
}

pub async fn delete(registry: &Arc<Registry>, name: &str, only_if_empty: bool) -> Result<()> {
    let (model, registry) = (registry.find(name)?, registry.clone());
    model
        .write(move |writer| {
            let mut edit = if only_if_empty { writer.edit() } else { writer.edit_ignoring_log() }?;
            let ModelRecord { name, samples, log, last_version, .. } = &edit.record;
            if only_if_empty && (samples.rows > 0 || log.rows > 0 || *last_version > 0) {
                refuse!(Error::NotReady(format!("the model {} is not empty", quote(name))));
            }
            let segments = commit_deletion(&mut edit)?;
            tracing::info!(model = edit.record.name, "model deleted");
            registry.remove(&edit.record.name);
            registry.context.prepared.forget(edit.record.id);
            registry.context.jobs.forget_model(edit.record.id);
            registry.context.store.erase_segments(&segments)
        })
        .await
}

/// Cancels its jobs too. Returns the segments whose files are to go.
fn commit_deletion(edit: &mut Edit) -> Result<Vec<Uuid>> {
    let model = edit.model.clone();
    let records = &model.context.store.records;
    let unfinished = model.context.jobs.of(edit.record.id);
    for job in &unfinished {
        edit.change.remove(Table::unfinished_jobs().at(job.id));
    }
    for job in records.forwards(model.tables.jobs(), None) {
        edit.change.remove(Table::job_places().at(job?.id));
    }
    let mut segments = Vec::from_iter(edit.record.log.segment);
    for upload in records.forwards(model.tables.uploads(), None) {
        segments.push(upload?.segment.id);
    }
    for &segment in &segments {
        edit.change.put(Table::segments().at(segment), &SegmentState::Deleted)?;
    }
    // An event that came later would outlive its model.
    unfinished.iter().for_each(|job| job.mute(true));
    edit.commit_deletion().inspect_err(|_| unfinished.iter().for_each(|job| job.mute(false)))?;
    for job in &unfinished {
        job_end::retire(&model.context, job, job.close(JobState::Cancelled));
    }
    Ok(segments)
}
