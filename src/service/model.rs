//! One model in memory, and the way that it is changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::{Mutex, MutexGuard, RwLock};
use uuid::Uuid;

use super::learn_call::WaitingCalls;
use crate::data::Summary;
use crate::error::{Error, Result, quote};
use crate::live::State;
use crate::store::{Change, ModelRecord, ModelTables, SegmentState, Store, Table};

/// Writers take turns, through [`Model::edit`]. Readers never wait for them to reach the disk.
pub struct Model {
    pub tables: ModelTables,
    record: ArcSwap<ModelRecord>,
    /// What Predict uses, once it has been needed. Learn changes it in place, unless a long reader
    /// has kept a clone of the `Arc`.
    pub live: Live,
    /// The last state that was wanted apart from the live one.
    pub other: ArcSwapOption<State>,
    pub waiting: Mutex<WaitingCalls>,
    pub last_used: AtomicU64,
    /// How many jobs the queue had started once it had started this model's latest.
    pub last_job_start: AtomicU64,
    writer: Mutex<Writer>,
}

pub type Live = RwLock<Option<Arc<State>>>;

/// What only the holder of the turn may touch.
#[derive(Default)]
pub struct Writer {
    is_deleted: bool,
    /// After the last checkpoint, which the published record does not know of.
    pub is_closed: bool,
    is_recovered: bool,
    /// Receipts that are in the log but not yet in the store.
    pub receipts: HashMap<u128, u64>,
    /// About how many multiplications it would take to rebuild the live state.
    pub replay_work: usize,
}

/// A change in the making. Nobody sees it until it is on disk.
pub struct Edit<'a> {
    pub record: ModelRecord,
    pub change: Change,
    pub to_serve: Option<Arc<State>>,
    /// Versions that the change deletes.
    pub to_forget: Vec<u32>,
    pub model: &'a Model,
    pub writer: MutexGuard<'a, Writer>,
}

impl Model {
    pub fn new(record: ModelRecord) -> Arc<Self> {
        Arc::new(Self {
            tables: ModelTables(record.id),
            record: ArcSwap::from_pointee(record),
            live: Live::default(),
            other: ArcSwapOption::default(),
            waiting: Mutex::default(),
            last_used: AtomicU64::default(),
            last_job_start: AtomicU64::default(),
            writer: Mutex::default(),
        })
    }

    pub fn record(&self) -> Arc<ModelRecord> {
        self.record.load_full()
    }

    /// Learn does not store the model's record, so the first edit catches it up with the log.
    pub fn edit(&self, store: &Store) -> Result<Edit<'_>> {
        let mut edit = self.edit_ignoring_log()?;
        if let Some(segment) = edit.record.log.segment.filter(|_| !edit.writer.is_recovered) {
            let log = store.log(segment)?;
            for entry in log.recover(edit.record.log.bytes)? {
                edit.record.log.count(&entry, &Summary::of(&log.batch(&entry)?)?);
                edit.writer.receipts.extend(entry.receipt);
            }
            edit.record.declared.task = edit.record.declared.task.or(edit.record.log.summary.task);
            edit.publish();
        }
        edit.writer.is_recovered = true;
        Ok(edit)
    }

    /// For what must work even if the log is damaged.
    pub fn edit_ignoring_log(&self) -> Result<Edit<'_>> {
        self.begin(self.writer.lock())
    }

    /// `None` if another writer has the turn.
    pub fn try_edit(&self) -> Option<Edit<'_>> {
        self.begin(self.writer.try_lock()?).ok()
    }

    fn begin<'a>(&'a self, writer: MutexGuard<'a, Writer>) -> Result<Edit<'a>> {
        let record = ModelRecord::clone(&self.record.load());
        if writer.is_closed {
            return Err(Error::ShuttingDown);
        }
        if writer.is_deleted {
            return Err(no_such_model(&record.name));
        }
        Ok(Edit {
            record,
            change: Change::default(),
            to_serve: None,
            to_forget: Vec::new(),
            model: self,
            writer,
        })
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

    /// Forgets all that has not been committed.
    pub fn undo(&mut self) {
        self.record = ModelRecord::clone(&self.model.record());
        (self.change, self.to_serve, self.to_forget) = Default::default();
    }

    pub fn take_change(&mut self) -> Result<Change> {
        for (&request, content) in &self.writer.receipts {
            self.change.put(self.model.tables.learn_receipts().at(request), content)?;
        }
        self.change.put(Table::models().at(self.record.id), &self.record)?;
        Ok(std::mem::take(&mut self.change))
    }

    /// Other writers wait until the edit is dropped.
    pub fn commit(&mut self, store: &Store) -> Result<()> {
        store.records.commit(self.take_change()?)?;
        self.writer.receipts = HashMap::new();
        for number in self.to_forget.drain(..) {
            self.model.other.rcu(|other| other.clone().filter(|state| state.version != number));
        }
        if let Some(state) = self.to_serve.take() {
            self.writer.replay_work = 0;
            let _freed_after_unlocking = self.model.live.write().replace(state);
        }
        self.publish();
        Ok(())
    }

    /// Commits a new segment too, or else removes its file.
    pub fn commit_with_segment(&mut self, store: &Store, segment: Uuid) -> Result<()> {
        self.change.put(Table::segments().at(segment), &SegmentState::Live)?;
        let committed = self.commit(store);
        // After another error, the commit may yet turn out to be on disk.
        if let Err(Error::DiskFull) = committed {
            store.discard(segment)?;
        }
        committed
    }

    /// Shows a record whose changes are on disk already, in the store or in the log.
    pub fn publish(&self) {
        self.model.record.store(Arc::new(self.record.clone()));
    }

    pub fn commit_deletion(&mut self, store: &Store) -> Result<()> {
        self.change.remove(Table::models().at(self.record.id));
        self.model.tables.all().into_iter().for_each(|table| self.change.clear(table));
        self.change.erase();
        store.records.commit(std::mem::take(&mut self.change))?;
        self.writer.is_deleted = true;
        Ok(())
    }
}

pub fn no_such_model(name: &str) -> Error {
    Error::NotFound(format!("there is no model named {}", quote(name)))
}
