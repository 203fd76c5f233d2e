//! Creating, finding and deleting models.

use std::ops::Bound;
use std::sync::Arc;
use std::time::SystemTime;

use uuid::Uuid;

use super::model::{Model, no_such_model};
use super::versions::describe;
use super::{Page, PageRequest, Service};
use crate::data::{Declaration, FileLayout, Summary, check_name};
use crate::error::{Error, Invalid, Result, quote, refuse};
use crate::live::{LearnSpec, ProgressFigures};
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
pub(super) fn unsaved(name: &str, declared: Declaration) -> Result<Arc<Model>> {
    check_name(name).map_err(|problem| Invalid::field("name", problem))?;
    if name.trim() != name || name.contains(char::is_control) {
        refuse!(Invalid::field("name", "has a control character or a space at one end; remove it"));
    }
    Ok(Model::new(ModelRecord {
        id: Uuid::new_v4(),
        name: name.into(),
        created: SystemTime::now(),
        declared,
        samples: Summary::default(),
        file_layout: None,
        column_order: Arc::default(),
        serving: None,
        serving_turn: 0,
        last_turn: 0,
        last_upload: 0,
        last_version: 0,
        learn_spec: LearnSpec::default(),
        retention: Retention::default(),
        log: LogRecord::default(),
    }))
}

impl Service {
    pub(super) fn model(&self, name: &str) -> Result<Arc<Model>> {
        if name.is_empty() {
            refuse!(Invalid::field("model", "is missing; send the model's name"));
        }
        self.models.read().get(name).cloned().ok_or_else(|| no_such_model(name))
    }

    pub fn create_model(&self, new: NewModel) -> Result<Arc<ModelRecord>> {
        let NewModel { name, declared, learn_spec, retention, file_layout } = new;
        file_layout.iter().try_for_each(FileLayout::check)?;
        let (model, _naming) = (unsaved(&name, declared)?, self.naming.lock());
        if self.models.read().contains_key(&name) {
            refuse!(Error::AlreadyExists(format!(
                "there is already a model named {}",
                quote(&name)
            )));
        }
        let mut edit = model.edit(&self.store)?;
        (edit.record.learn_spec, edit.record.retention, edit.record.file_layout) =
            (learn_spec.check()?, retention, file_layout);
        edit.commit(&self.store)?;
        tracing::info!(model = name, "model created");
        self.models.write().insert(name, model.clone());
        Ok(model.record())
    }

    pub fn get_model(&self, name: &str) -> Result<ModelView> {
        let model = self.model(name)?;
        let mut edit = model.edit(&self.store)?;
        let serving = edit.record.serving.map(|number| self.version(&model, number)).transpose()?;
        let log = &edit.record.log;
        let state = if log.checkpoint.is_some() || log.replay_from < log.bytes {
            self.load_live(&mut edit)?
        } else {
            None
        };
        let live = state.map(|state| LiveView {
            shape: describe(&state),
            figures: state.progress.figures(state.predictor().head.task()),
            learned_rows: state.learned_rows,
        });
        let record = model.record();
        drop(edit);
        self.residents.make_room(&model, &self.store);
        Ok(ModelView { record, serving, live })
    }

    pub fn list_models(&self, prefix: &str, page: &PageRequest) -> Result<Page<Arc<ModelRecord>>> {
        let models = self.models.read();
        let start = if *page.token < *prefix {
            Bound::Included(prefix)
        } else {
            Bound::Excluded(page.token.as_str())
        };
        let later = models
            .range::<str, _>((start, Bound::Unbounded))
            .take_while(|(name, _)| name.starts_with(prefix));
        page.collect(later.map(|(_, model)| Ok(model.record())), |record| record.name.clone())
    }

    pub fn delete_model(&self, name: &str, only_if_empty: bool) -> Result<()> {
        let model = self.model(name)?;
        let mut edit =
            if only_if_empty { model.edit(&self.store) } else { model.edit_ignoring_log() }?;
        if only_if_empty
            && (edit.record.samples.rows > 0
                || edit.record.log.rows > 0
                || edit.record.last_version > 0)
        {
            refuse!(Error::NotReady(format!("the model {} is not empty", quote(name))));
        }
        let unfinished = self.active_jobs_of(&model);
        for job in &unfinished {
            edit.change.remove(Table::unfinished_jobs().at(job.record().id));
        }
        for job in self.store.records.forwards(model.tables.jobs(), None) {
            edit.change.remove(Table::job_places().at(job?.id));
        }
        let uploads = self
            .store
            .records
            .forwards(model.tables.uploads(), None)
            .map(|upload| Ok(upload?.segment.id));
        let segments =
            uploads.chain(edit.record.log.segment.map(Ok)).collect::<Result<Vec<_>>>()?;
        for &segment in &segments {
            edit.change.put(Table::segments().at(segment), &SegmentState::Deleted)?;
        }
        // An event that came later would outlive its model.
        unfinished.iter().for_each(|job| job.mute(true));
        edit.commit_deletion(&self.store)
            .inspect_err(|_| unfinished.iter().for_each(|job| job.mute(false)))?;
        for job in &unfinished {
            self.retire(job, job.close(JobState::Cancelled));
        }
        tracing::info!(model = name, "model deleted");
        self.models.write().remove(name);
        self.prepared.forget(model.tables.0);
        self.residents.unload(&model);
        self.store.erase_segments(&segments)
    }
}
