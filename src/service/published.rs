//! What readers see of a model. All of it is on disk, and only the model's writer replaces it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;

use super::context::Context;
use super::loaded::Loaded;
use crate::data::Purpose;
use crate::error::{Error, Result, quote};
use crate::live::State;
use crate::store::{Key, ModelRecord, ModelTables, UploadRecord, VersionRecord};

pub type Live = RwLock<Option<Arc<Loaded>>>;

pub struct Published {
    pub context: Arc<Context>,
    pub(super) tables: ModelTables,
    pub(super) record: ArcSwap<ModelRecord>,
    /// Learn does not store the record, so until the log has been read it may lag.
    pub(super) is_recovered: AtomicBool,
    /// What Predict uses, once it has been needed. Learn changes it in place, unless a long reader
    /// has kept a clone of the `Arc`.
    pub(super) live: Live,
    /// The last state that a reader wanted apart from the live one.
    pub(super) other: ArcSwapOption<Loaded>,
}

impl Published {
    pub(super) fn new(context: Arc<Context>, record: ModelRecord) -> Self {
        Self {
            context,
            tables: ModelTables(record.id),
            is_recovered: record.log.segment.is_none().into(),
            record: ArcSwap::from_pointee(record),
            live: Live::default(),
            other: ArcSwapOption::default(),
        }
    }

    pub fn record(&self) -> Arc<ModelRecord> {
        self.record.load_full()
    }

    pub(super) fn quoted_name(&self) -> String {
        quote(&self.record.load().name)
    }

    /// The store shows a new record before it is on disk, so the model's own has the last word.
    pub(super) fn version(&self, number: u32) -> Result<VersionRecord> {
        let stored = self.context.store.records.get(&self.tables.versions().at(number))?;
        match stored {
            Some(version) if number <= self.record.load().last_version => Ok(version),
            _ => Err(Error::NotFound(format!("{} has no version {number}", self.quoted_name()))),
        }
    }

    pub(super) fn upload(&self, id: u32) -> Result<UploadRecord> {
        match self.context.store.records.get(&self.tables.uploads().at(id))? {
            Some(upload) if id <= self.record.load().last_upload => Ok(upload),
            _ => Err(Error::NotFound(format!("{} has no upload {id}", self.quoted_name()))),
        }
    }

    pub(super) fn uploads(&self, ids: &[u32]) -> Result<Vec<UploadRecord>> {
        ids.iter().map(|&id| self.upload(id)).collect()
    }

    /// A version that has learned nothing.
    pub(super) fn load_version(&self, number: u32) -> Result<Loaded> {
        let column_order = self.version(number)?.column_order;
        let key = self.tables.weights().at(number);
        match self.load(&key, |learner| State::new(number, column_order, learner)) {
            Err(Error::Damaged(cause)) => {
                // It may have been deleted meanwhile.
                self.version(number)?;
                let name = self.quoted_name();
                let remedy = "serve another, or train again";
                Err(Error::Damaged(format!("version {number} of {name}: {cause}; {remedy}")))
            }
            loaded => loaded,
        }
    }

    pub(super) fn load<T: DeserializeOwned>(
        &self,
        key: &Key<T>,
        into_state: impl FnOnce(T) -> State,
    ) -> Result<Loaded> {
        let Context { store, memory, .. } = &*self.context;
        // One that is larger than the limit is still loaded, if nothing else is.
        let bytes = store.records.length(key)?.min(memory.most_for_models());
        let _room = self.context.reserve(Purpose::Model, bytes)?;
        Ok(Loaded::new(&self.context, into_state(store.records.load(key)?)))
    }

    pub(super) fn forget_version(&self, number: u32) {
        self.other.rcu(|other| other.clone().filter(|other| other.state.version != number));
    }
}

pub fn no_such_model(name: &str) -> Error {
    Error::NotFound(format!("there is no model named {}", quote(name)))
}
