//! One model in memory, and the way that it is changed.

use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::{Mutex, MutexGuard};

use super::versions::Loaded;
use crate::error::{Error, Result, quote};
use crate::store::{Change, ModelRecord, ModelTables, Store, Table};

/// Readers take no lock. Writers take turns, through [`Model::edit`].
pub struct Model {
    pub tables: ModelTables,
    record: ArcSwap<ModelRecord>,
    /// The served version, once it has been needed.
    pub served: ArcSwapOption<Loaded>,
    /// The version that was last asked for by number.
    pub other: ArcSwapOption<Loaded>,
    /// Held while a version is read, so that a rush of first calls reads it once.
    pub loading: Mutex<()>,
    is_deleted: Mutex<bool>,
}

/// A change in the making. Nobody sees it until it is on disk.
pub struct Edit<'a> {
    pub record: ModelRecord,
    pub change: Change,
    pub to_serve: Option<Arc<Loaded>>,
    model: &'a Model,
    is_deleted: MutexGuard<'a, bool>,
}

impl Model {
    pub fn new(record: ModelRecord) -> Arc<Self> {
        Arc::new(Self {
            tables: ModelTables(record.id),
            record: ArcSwap::from_pointee(record),
            served: ArcSwapOption::empty(),
            other: ArcSwapOption::empty(),
            loading: Mutex::default(),
            is_deleted: Mutex::new(false),
        })
    }

    pub fn record(&self) -> Arc<ModelRecord> {
        self.record.load_full()
    }

    pub fn edit(&self) -> Result<Edit<'_>> {
        let is_deleted = self.is_deleted.lock();
        let record = ModelRecord::clone(&self.record.load());
        if *is_deleted {
            return Err(no_such_model(&record.name));
        }
        Ok(Edit { record, change: Change::default(), to_serve: None, model: self, is_deleted })
    }
}

impl Edit<'_> {
    pub fn tables(&self) -> ModelTables {
        self.model.tables
    }

    pub fn next_turn(&mut self) -> u64 {
        self.record.last_turn += 1;
        self.record.last_turn
    }

    /// Other writers wait until the edit is dropped.
    pub fn commit(&mut self, store: &Store) -> Result<()> {
        self.change.put(Table::models().at(self.record.id), &self.record)?;
        store.records.commit(std::mem::take(&mut self.change))?;
        if let Some(version) = self.to_serve.take() {
            self.model.served.store(Some(version));
        }
        self.model.record.store(Arc::new(self.record.clone()));
        Ok(())
    }

    pub fn commit_deletion(&mut self, store: &Store) -> Result<()> {
        self.change.remove(Table::models().at(self.record.id));
        self.change.clear(self.model.tables.all());
        store.records.commit(std::mem::take(&mut self.change))?;
        *self.is_deleted = true;
        Ok(())
    }
}

pub fn no_such_model(name: &str) -> Error {
    Error::NotFound(format!("there is no model named {}", quote(name)))
}
