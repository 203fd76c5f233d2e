//! The one writer of a model, and the edits through which it changes it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::SystemTime;

use parking_lot::RwLockWriteGuard;
use uuid::Uuid;

use super::loaded::Loaded;
use super::published::{Published, no_such_model};
use crate::data::Summary;
use crate::error::{Error, Result};
use crate::store::{Change, ModelRecord, Receipt, SegmentState, Staged, Table};

pub struct Writer {
    pub model: Arc<Published>,
    /// Why it takes no more changes, once it does not.
    pub refusal: Option<Error>,
    /// Receipts that are in the log but not yet in the store, by their request.
    pub receipts: HashMap<u128, (Receipt, SystemTime)>,
    /// About how many multiplications it would take to rebuild the live state.
    pub replay_work: usize,
}

/// A change in the making. Nobody sees it until it is on disk.
pub struct Edit<'a> {
    pub record: ModelRecord,
    pub change: Change,
    /// Versions that the change deletes.
    pub to_forget: Vec<u32>,
    pub model: Arc<Published>,
    pub writer: &'a mut Writer,
    /// A new live state, and the work of rebuilding it.
    to_serve: Option<(Loaded, usize)>,
}

/// What the live state is to be rebuilt from.
pub struct Base {
    /// Without one, the served version.
    pub checkpoint: Option<(Uuid, Staged)>,
    pub replay_from: u64,
}

impl Writer {
    pub fn new(model: Arc<Published>) -> Self {
        Self { model, refusal: None, receipts: HashMap::new(), replay_work: 0 }
    }

    /// The first edit catches the record up with the log.
    pub fn edit(&mut self) -> Result<Edit<'_>> {
        let mut edit = self.edit_ignoring_log()?;
        if !edit.model.is_recovered.load(SeqCst) {
            edit.recover_log()?;
        }
        Ok(edit)
    }

    /// For what must work even if the log is damaged.
    pub fn edit_ignoring_log(&mut self) -> Result<Edit<'_>> {
        self.check_open()?;
        Ok(Edit {
            record: ModelRecord::clone(&self.model.record()),
            change: Change::default(),
            to_forget: Vec::new(),
            model: self.model.clone(),
            writer: self,
            to_serve: None,
        })
    }

    pub fn check_open(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    pub fn unload(&mut self) {
        let model = self.model.clone();
        drop(self.take_states(model.live.write()));
    }

    /// Unloads it unless it is being read. Returns its states, to be freed once nothing is locked.
    pub fn try_unload(&mut self) -> Option<[Option<Arc<Loaded>>; 2]> {
        let model = self.model.clone();
        Some(self.take_states(model.live.try_write()?))
    }

    fn take_states(
        &self,
        mut live: RwLockWriteGuard<Option<Arc<Loaded>>>,
    ) -> [Option<Arc<Loaded>>; 2] {
        self.model.context.residents.forget(self.model.tables.0);
        [live.take(), self.model.other.swap(None)]
    }
}

impl Edit<'_> {
    fn recover_log(&mut self) -> Result<()> {
        let ModelRecord { log: record, declared, .. } = &mut self.record;
        if let Some(segment) = record.segment {
            let log = self.model.context.store.log(segment)?;
            for entry in log.recover(record.bytes)? {
                record.count(&entry, &Summary::of(&log.batch(&entry)?)?);
                if let Some(receipt) = entry.receipt {
                    self.writer.receipts.insert(receipt.request, (receipt, entry.time));
                }
            }
        }
        declared.task = declared.task.or(record.summary.task);
        self.publish();
        self.model.is_recovered.store(true, SeqCst);
        Ok(())
    }

    pub fn next_turn(&mut self) -> u64 {
        self.record.last_turn += 1;
        self.record.last_turn
    }

    pub fn rebase(&mut self, Base { checkpoint, replay_from }: Base) {
        let id = checkpoint.as_ref().map(|(id, _)| *id);
        if let Some(unused) = self.record.log.rebase(id, replay_from) {
            self.change.remove(self.model.tables.checkpoints().at(unused));
        }
        if let Some((_, staged)) = checkpoint {
            self.change.complete(staged);
        }
    }

    /// Serves a state from now on, unless it is displaced by a later turn.
    pub fn serve(&mut self, loaded: Loaded, base: Base, replay_work: usize, turn: u64) {
        self.rebase(base);
        if std::mem::take(&mut self.record.log.is_taught_deleted_rows) {
            self.change.erase();
        }
        self.record.serving = Some(loaded.state.version);
        self.record.serving_turn = turn;
        self.to_serve = Some((loaded, replay_work));
    }

    /// Serves a version that has learned nothing, whatever the log holds.
    pub fn serve_exactly(&mut self, loaded: Loaded, turn: u64) {
        let base = Base { checkpoint: None, replay_from: self.record.log.bytes };
        self.serve(loaded, base, 0, turn);
    }

    /// Forgets all that has not been committed.
    pub fn undo(&mut self) {
        self.record = ModelRecord::clone(&self.model.record());
        self.change = Change::default();
        self.to_serve = None;
        self.to_forget.clear();
    }

    pub fn commit(&mut self) -> Result<()> {
        let model = &self.model;
        for &(receipt, time) in self.writer.receipts.values() {
            self.change.put_receipt(model.tables, receipt, time)?;
        }
        self.change.put(Table::models().at(self.record.id), &self.record)?;
        model.context.store.records.commit(std::mem::take(&mut self.change))?;
        self.writer.receipts = HashMap::new();
        self.to_forget.drain(..).for_each(|number| model.forget_version(number));
        let Some((loaded, replay_work)) = self.to_serve.take() else {
            self.publish();
            return Ok(());
        };
        self.writer.replay_work = replay_work;
        let mut live = model.live.write();
        let replaced = live.replace(Arc::new(loaded));
        // Whoever sees the new state must also find the new record.
        self.publish();
        drop(live);
        drop(replaced);
        Ok(())
    }

    /// Commits a new segment too, or else removes its file.
    pub fn commit_with_segment(&mut self, segment: Uuid) -> Result<()> {
        self.change.put(Table::segments().at(segment), &SegmentState::Live)?;
        let committed = self.commit();
        // After another error, the commit may yet turn out to be on disk.
        if let Err(Error::DiskFull) = committed {
            self.model.context.store.discard(segment)?;
        }
        committed
    }

    /// Shows a record whose changes are on disk already, in the store or in the log.
    pub fn publish(&self) {
        self.model.record.store(Arc::new(self.record.clone()));
    }

    pub fn commit_deletion(&mut self) -> Result<()> {
        self.change.remove(Table::models().at(self.record.id));
        self.model.tables.all().into_iter().for_each(|table| self.change.clear(table));
        self.change.erase();
        self.model.context.store.records.commit(std::mem::take(&mut self.change))?;
        self.writer.refusal = Some(no_such_model(&self.record.name));
        self.writer.unload();
        Ok(())
    }
}
