//! The models, by name.

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use super::context::Context;
use super::model::Model;
use super::page::{Page, PageRequest};
use super::published::no_such_model;
use crate::error::{Invalid, Result, refuse};
use crate::store::{JobRecord, ModelRecord, Table};

pub struct Registry {
    pub context: Arc<Context>,
    models: RwLock<BTreeMap<String, Arc<Model>>>,
    /// The names under which a model is being created.
    claimed: Mutex<HashSet<String>>,
    released: Notify,
}

/// The sole right to add a model of one name.
pub struct Claim {
    name: String,
    registry: Arc<Registry>,
}

impl Registry {
    pub(super) fn open(context: Arc<Context>) -> Result<Arc<Self>> {
        let mut models = BTreeMap::new();
        for record in context.store.records.forwards(Table::models(), None) {
            let record = record?;
            models.insert(record.name.clone(), Model::new(&context, record));
        }
        let models = RwLock::new(models);
        Ok(Arc::new(Self { context, models, claimed: Mutex::default(), released: Notify::new() }))
    }

    pub fn find(&self, name: &str) -> Result<Arc<Model>> {
        if name.is_empty() {
            refuse!(Invalid::field("model", "is missing; send the model's name"));
        }
        self.models.read().get(name).cloned().ok_or_else(|| no_such_model(name))
    }

    pub(super) fn model_of(&self, job: &JobRecord) -> Result<Arc<Model>> {
        let model = self.find(&job.model_name)?;
        if model.tables.0 == job.place.model {
            Ok(model)
        } else {
            Err(no_such_model(&job.model_name))
        }
    }

    pub(super) fn all(&self) -> Vec<Arc<Model>> {
        self.models.read().values().cloned().collect()
    }

    pub(super) fn count(&self) -> usize {
        self.models.read().len()
    }

    pub fn list(&self, prefix: &str, page: &PageRequest) -> Result<Page<Arc<ModelRecord>>> {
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

    /// Waits for any other claim to the name to end. A model may have it by then.
    pub(super) async fn claim(self: &Arc<Self>, name: &str) -> Claim {
        loop {
            let released = self.released.notified();
            if self.claimed.lock().insert(name.into()) {
                return Claim { name: name.into(), registry: self.clone() };
            }
            released.await;
        }
    }

    pub(super) fn remove(&self, name: &str) {
        self.models.write().remove(name);
    }
}

impl Claim {
    /// Lets calls find a model that is on disk.
    pub fn add(self, model: Arc<Model>) {
        tracing::info!(model = self.name, "model created");
        self.registry.models.write().insert(self.name.clone(), model);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.registry.claimed.lock().remove(&self.name);
        self.registry.released.notify_waiters();
    }
}
