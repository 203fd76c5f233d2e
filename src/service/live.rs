//! The live state: a checkpoint, or else the served version, plus the log after it.

use std::ops::Range;
use std::sync::Arc;

use uuid::Uuid;

use super::Service;
use super::model::{Edit, Model};
use crate::data::{Batch, Summary};
use crate::error::{Error, Result, quote};
use crate::learn::{Answer, LearnSpec, Predictor, Progress};
use crate::store::{Change, LogEntry, State, Store};

/// A checkpoint is due once a replay would take about this many multiplications, or 20 to 200 ms. For a
/// large model it waits until the work is worth the writing.
const MOST_REPLAY_WORK: usize = 1 << 27;

/// Whether replayed rows need checking. A state that has accepted them once must never refuse them.
#[derive(Clone, Copy, PartialEq)]
enum Admit {
    Already,
    Again,
}

impl State {
    /// Whether it is that version exactly. Without a number, any will do.
    pub(super) fn is(&self, number: Option<u32>) -> bool {
        number.is_none_or(|number| (self.version, self.learned_rows) == (number, 0))
    }

    /// Passes on each row's answer and label, from just before it was learned.
    pub(super) fn learn(
        &mut self,
        batch: &Batch,
        rows: Range<usize>,
        spec: LearnSpec,
        mut tell: impl FnMut(Answer, Option<String>),
    ) -> Result<()> {
        let mut block = self.predictor.encoder.block(1);
        for row in rows {
            let (answer, label) = self.predictor.learn(batch, row, spec, &mut block)?;
            self.learned_rows += 1;
            self.progress.see(batch.required_truth()?, row, answer, label.as_deref());
            tell(answer, label);
        }
        Ok(())
    }

    /// About how many multiplications learning a batch takes.
    pub(super) fn learning_work(&self, batch: &Batch) -> usize {
        4 * self.predictor.work(batch) + 1024 * batch.rows()
    }
}

impl Edit<'_> {
    pub fn is_checkpoint_due(&self, state: &State) -> bool {
        self.writer.replay_work > MOST_REPLAY_WORK.max(4 * state.predictor.bytes())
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
                let state = Arc::new(State::new(number, self.predictor(model, number)?));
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
        self.make_room(model);
        Ok(state)
    }

    pub(super) fn predictor(&self, model: &Model, number: u32) -> Result<Predictor> {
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
        match self.store.records.get(&model.tables.predictors().at(number)) {
            Ok(Some(predictor)) => Ok(predictor),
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
            (Some(number), _) => State::new(number, self.predictor(edit.model, number)?),
            (None, Some(task)) if log.replay_from < log.bytes => {
                State::new(0, Predictor::empty(task, record.learn_spec, &record.declared))
            }
            (None, _) => return Ok(None),
        };
        if let Some(segment) = log.segment.filter(|_| log.replay_from < log.bytes) {
            let entries = self.store.log(segment)?.entries(log.replay_from..log.bytes)?;
            edit.writer.replay_work = self.replay(edit, &entries, &mut state, Admit::Already)?;
        }
        let state = Arc::new(state);
        *edit.model.live.write() = Some(state.clone());
        Ok(Some(state))
    }

    /// Teaches a version the learned rows that are in use, from one of them on.
    pub(super) fn catch_up(&self, edit: &Edit, state: &mut State, first_row: u64) -> Result<()> {
        let mut missed = self.store.active_entries(&edit.record.log)?;
        missed.retain(|entry| entry.rows.start >= first_row);
        self.replay(edit, &missed, state, Admit::Again)?;
        state.progress = Progress::default();
        Ok(())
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
                let admitted = state.predictor.admit(
                    &batch,
                    &Summary::of(&batch)?,
                    spec,
                    &edit.record.declared,
                );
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
