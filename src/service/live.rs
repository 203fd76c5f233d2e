//! The live state: a checkpoint, or else the served version, plus the log after it.

use std::sync::Arc;

use uuid::Uuid;

use super::Service;
use super::model::{Edit, Model};
use crate::data::Summary;
use crate::error::{Error, Result, quote};
use crate::live::{Learner, Progress, REVISION, State};
use crate::store::{Change, LogEntry, Store};

/// A checkpoint is due once a replay would take about this many multiplications, or 20 to 200 ms. For a
/// large model it waits until the work is worth the writing.
const MOST_REPLAY_WORK: usize = 1 << 27;

/// Whether replayed rows need checking. A state that has accepted them once must never refuse them.
#[derive(Clone, Copy, PartialEq)]
enum Admit {
    Already,
    Again,
}

impl Edit<'_> {
    pub fn is_checkpoint_due(&self, state: &State) -> bool {
        self.writer.replay_work > MOST_REPLAY_WORK.max(4 * state.predictor().bytes())
    }

    /// Makes the log so far unnecessary for rebuilding the live state, if that is in memory.
    /// Says whether there is anything to commit.
    pub fn checkpoint(&mut self) -> Result<bool> {
        let is_behind = self.record.log.replay_from < self.record.log.bytes;
        let Some(state) = self.model.live.read().clone().filter(|_| is_behind) else {
            return Ok(false);
        };
        self.base_on(&state)?;
        self.writer.replay_work = 0;
        Ok(true)
    }

    pub fn commit_checkpoint(&mut self, store: &Store) -> Result<()> {
        if self.checkpoint()? { self.commit(store) } else { Ok(()) }
    }

    /// Lets today's arithmetic add to the log. Rows that another took are checkpointed first, as they
    /// have been replayed, so that what they come to is settled once.
    pub fn adopt_revision(&mut self, store: &Store) -> Result<()> {
        let log = &mut self.record.log;
        if log.revision == REVISION {
            return Ok(());
        }
        log.revision = REVISION;
        // A first Learn stores the record when it creates the log.
        if log.segment.is_none() {
            return Ok(());
        }
        let adopted = self.checkpoint().and_then(|_| self.commit(store));
        adopted.inspect_err(|_| self.undo())
    }

    /// Serves a state from now on, unless it is displaced by a later turn.
    pub fn serve(&mut self, state: State, turn: u64) -> Result<()> {
        self.base_on(&state)?;
        (self.record.serving, self.record.serving_turn) = (Some(state.version), turn);
        self.to_serve = Some(Arc::new(state));
        Ok(())
    }

    fn base_on(&mut self, state: &State) -> Result<()> {
        let (log, table) = (&mut self.record.log, self.model.tables.checkpoints());
        (log.replay_from, log.checkpoint) =
            (log.bytes, (state.learned_rows > 0).then(Uuid::new_v4));
        log.revision = REVISION;
        self.change.clear(self.model.tables.checkpoints());
        log.checkpoint.map_or(Ok(()), |id| self.change.put(table.at(id), state))
    }
}

impl Service {
    /// The live state, or with a number that version exactly. It stays as it is while it is held.
    pub(super) fn state(&self, model: &Arc<Model>, number: Option<u32>) -> Result<Arc<State>> {
        let is_wanted = |state: &Arc<State>| state.is(number);
        let other = || model.other.load_full().filter(|_| number.is_some());
        if let Some(state) =
            model.live.read().clone().filter(is_wanted).or_else(|| other().filter(is_wanted))
        {
            self.residents.touch(model);
            return Ok(state);
        }
        let state = match number {
            Some(number) => {
                let state = Arc::new(self.version_state(model, number)?);
                model.other.store(Some(state.clone()));
                // It may have been deleted meanwhile.
                self.version(model, number).inspect_err(|_| model.other.store(None))?;
                state
            }
            None => self.load_live(&mut model.edit(&self.store)?)?.ok_or_else(|| {
                let name = quote(&model.record().name);
                Error::NotReady(format!(
                    "{name} has no version yet; train it, teach it or set its weights"
                ))
            })?,
        };
        self.residents.make_room(model, &self.store);
        Ok(state)
    }

    /// A version that has learned nothing.
    pub(super) fn version_state(&self, model: &Model, number: u32) -> Result<State> {
        let learner = self.learner(model, number)?;
        Ok(State::new(number, self.version(model, number)?.column_order, learner))
    }

    pub(super) fn learner(&self, model: &Model, number: u32) -> Result<Learner> {
        // The store shows a new version before it is on disk.
        if number > model.record().last_version {
            return Err(super::versions::no_such_version(model, number));
        }
        let damaged = |cause: &str| {
            let name = quote(&model.record().name);
            Error::Damaged(format!(
                "version {number} of {name}: {cause}; serve another, or train again"
            ))
        };
        match self.store.records.get(&model.tables.weights().at(number)) {
            Ok(Some(learner)) => Ok(learner),
            Ok(None) => Err(self
                .version(model, number)
                .err()
                .unwrap_or_else(|| damaged("its weights are gone"))),
            Err(Error::Damaged(cause)) => Err(damaged(&cause)),
            Err(other) => Err(other),
        }
    }

    /// `None` if the model has neither a version nor a learned row.
    pub(super) fn load_live(&self, edit: &mut Edit) -> Result<Option<Arc<State>>> {
        if let Some(state) = edit.model.live.read().clone() {
            return Ok(Some(state));
        }
        let (record, log) = (&edit.record, &edit.record.log);
        let mut state = match (record.serving, record.task()) {
            _ if let Some(id) = log.checkpoint => {
                let checkpoint = self.store.records.get(&edit.tables().checkpoints().at(id))?;
                checkpoint.ok_or_else(|| Error::Damaged("the model's checkpoint is gone".into()))?
            }
            (Some(number), _) => self.version_state(edit.model, number)?,
            (None, Some(task)) if log.replay_from < log.bytes => State::new(
                0,
                Arc::default(),
                Learner::empty(task, record.learn_spec, &record.declared),
            ),
            (None, _) => return Ok(None),
        };
        if let Some(segment) = log.segment.filter(|_| log.replay_from < log.bytes) {
            let entries = self.store.log(segment)?.entries(log.replay_from..log.bytes)?;
            edit.writer.replay_work = self.replay(edit, &entries, &mut state, Admit::Already)?;
        }
        let state = Arc::new(state);
        *edit.model.live.write() = Some(state.clone());
        if edit.record.log.replay_from < edit.record.log.bytes {
            // On a full disk predictions go on, and the next Learn tries again.
            edit.adopt_revision(&self.store).ok();
        }
        Ok(Some(state))
    }

    /// Teaches a version the learned rows that are in use, from one of them on. Returns how many.
    pub(super) fn catch_up(&self, edit: &Edit, state: &mut State, first_row: u64) -> Result<u64> {
        let mut missed = self.store.active_entries(&edit.record.log)?;
        missed.retain(|entry| entry.rows.start >= first_row);
        self.replay(edit, &missed, state, Admit::Again)?;
        state.progress = Progress::default();
        Ok(state.learned_rows)
    }

    /// Teaches a state some of the log's entries. Returns how much work that was.
    fn replay(
        &self,
        edit: &Edit,
        entries: &[LogEntry],
        state: &mut State,
        admit: Admit,
    ) -> Result<usize> {
        let Some(segment) = edit.record.log.segment else { return Ok(0) };
        let (log, spec, mut work) = (self.store.log(segment)?, edit.record.learn_spec, 0);
        for entry in entries {
            let batch = log.batch(entry)?;
            if admit == Admit::Again {
                let admitted =
                    state.learner.admit(&batch, &Summary::of(&batch)?, spec, &edit.record.declared);
                admitted.map_err(|error| error.after_rows(entry.rows.start as usize))?;
            }
            state.learn(&batch, 0..batch.rows(), spec, |_, _| ())?;
            work += state.learning_work(&batch);
        }
        Ok(work)
    }

    /// Checkpoints every model in memory, so that an upgrade has nothing to replay differently.
    pub fn checkpoint_all(&self) {
        let models: Vec<_> = self.models.read().values().cloned().collect();
        for mut edit in models.iter().filter_map(|model| model.try_edit()) {
            edit.writer.is_closed = true;
            // They share the sync below.
            if let Ok(true) = edit.checkpoint()
                && let Ok(change) = edit.take_change()
            {
                self.store.records.submit(change, drop);
            }
        }
        self.store.records.commit(Change::default()).ok();
    }
}
