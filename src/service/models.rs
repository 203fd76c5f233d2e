//! Creating, finding and deleting models.

use std::ops::Bound;
use std::sync::Arc;
use std::time::SystemTime;

use uuid::Uuid;

use super::model::{Model, no_such_model};
use super::{Page, PageRequest, Service};
use crate::data::{Declaration, Summary, check_name};
use crate::error::{Error, Invalid, Result, quote, refuse};
use crate::store::{JobState, ModelRecord, SegmentState, Table, VersionRecord};

impl Service {
    pub(super) fn model(&self, name: &str) -> Result<Arc<Model>> {
        if name.is_empty() {
            refuse!(Invalid::field("model", "is missing; send the model's name"));
        }
        self.models.read().get(name).cloned().ok_or_else(|| no_such_model(name))
    }

    pub fn create_model(&self, name: String, declared: Declaration) -> Result<Arc<ModelRecord>> {
        check_name(&name).map_err(|problem| Invalid::field("name", problem))?;
        if name.trim() != name || name.contains(char::is_control) {
            refuse!(Invalid::field(
                "name",
                "has a control character or a space at one end; remove it"
            ));
        }
        let _naming = self.naming.lock();
        if self.models.read().contains_key(&name) {
            refuse!(Error::AlreadyExists(format!(
                "there is already a model named {}",
                quote(&name)
            )));
        }
        let model = Model::new(ModelRecord {
            id: Uuid::new_v4(),
            name: name.clone(),
            created: SystemTime::now(),
            declared,
            samples: Summary::default(),
            file_layout: None,
            serving: None,
            serving_turn: 0,
            last_turn: 0,
            last_upload: 0,
            last_version: 0,
        });
        model.edit()?.commit(&self.store)?;
        self.models.write().insert(name, model.clone());
        Ok(model.record())
    }

    /// A model and the version that it serves.
    pub fn get_model(&self, name: &str) -> Result<(Arc<ModelRecord>, Option<VersionRecord>)> {
        let model = self.model(name)?;
        let record = model.record();
        let key = record.serving.map(|number| model.tables.versions().at(number));
        Ok((record, key.map(|key| self.store.records.get(&key)).transpose()?.flatten()))
    }

    pub fn list_models(&self, page: &PageRequest) -> Result<Page<Arc<ModelRecord>>> {
        let models = self.models.read();
        let later =
            models.range::<str, _>((Bound::Excluded(page.token.as_str()), Bound::Unbounded));
        page.collect(later.map(|(_, model)| Ok(model.record())), |record| record.name.clone())
    }

    pub fn delete_model(&self, name: &str, only_if_empty: bool) -> Result<()> {
        let model = self.model(name)?;
        let mut edit = model.edit()?;
        if only_if_empty && (edit.record.samples.rows > 0 || edit.record.last_version > 0) {
            refuse!(Error::NotReady(format!("the model {} is not empty", quote(name))));
        }
        for job in self.active_jobs_of(&model) {
            self.finish_job(&job, &mut edit, JobState::Cancelled)?;
        }
        for job in self.store.records.forwards(model.tables.jobs(), None) {
            edit.change.remove(Table::job_places().at(job?.id));
        }
        let mut segments = Vec::new();
        for upload in self.store.records.forwards(model.tables.uploads(), None) {
            let segment = upload?.segment.id;
            edit.change.put(Table::segments().at(segment), &SegmentState::Deleted)?;
            segments.push(segment);
        }
        edit.commit_deletion(&self.store)?;
        self.models.write().remove(name);
        self.prepared.forget(model.tables.0);
        self.store.erase_segments(&segments)
    }
}
