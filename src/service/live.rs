//! The live state: a checkpoint, or else the served version, plus the log after it.

use std::sync::Arc;

use uuid::Uuid;

use super::loaded::Loaded;
use super::published::Published;
use super::writer::{Base, Edit, Writer};
use crate::data::Task;
use crate::error::{Error, Result};
use crate::live::{Learner, REVISION, State};
use crate::store::{ModelRecord, Staged};

/// `None` if the model has neither a version nor a learned row.
pub fn load(edit: &mut Edit) -> Result<Option<Arc<Loaded>>> {
    let model = edit.model.clone();
    if let Some(loaded) = model.live.read().clone() {
        return Ok(Some(loaded));
    }
    let Some(mut loaded) = load_base(&model, &edit.record)? else { return Ok(None) };
    edit.writer.replay_work = replay(&model, &edit.record, &mut loaded.state)?;
    loaded.recount();
    let loaded = Arc::new(loaded);
    *model.live.write() = Some(loaded.clone());
    if !edit.record.log.to_replay().is_empty() {
        // On a full disk predictions go on, and the next Learn tries again.
        adopt_revision(edit).ok();
    }
    Ok(Some(loaded))
}

fn load_base(model: &Published, record: &ModelRecord) -> Result<Option<Loaded>> {
    if let Some(id) = record.log.checkpoint {
        return match model.load(&model.tables.checkpoints().at(id), |state| state) {
            Err(Error::Damaged(cause)) => {
                Err(Error::Damaged(format!("the checkpoint of {}: {cause}", model.quoted_name())))
            }
            loaded => loaded.map(Some),
        };
    }
    match (record.serving, record.task()) {
        (Some(number), _) => model.load_version(number).map(Some),
        (None, Some(task)) if record.log.has_taught_live_state() => {
            Ok(Some(empty(model, record, task)))
        }
        (None, _) => Ok(None),
    }
}

pub fn empty(model: &Published, record: &ModelRecord, task: Task) -> Loaded {
    let learner = Learner::empty(task, record.learn_spec, &record.declared);
    Loaded::new(&model.context, State::new(0, Arc::default(), learner))
}

/// No limit is checked, since the state has taken these rows before. Returns how much work it was.
fn replay(model: &Published, record: &ModelRecord, state: &mut State) -> Result<usize> {
    let bytes = record.log.to_replay();
    let (Some(segment), false) = (record.log.segment, bytes.is_empty()) else { return Ok(0) };
    let log = model.context.store.log(segment)?;
    let mut work = 0;
    for entry in log.entries(bytes)? {
        let batch = log.batch(&entry)?;
        state.learn(&batch, 0..batch.rows(), record.learn_spec, |_, _| ())?;
        work += state.learning_work(&batch);
    }
    Ok(work)
}

/// `None` for a state that has learned nothing, since its version will do.
pub fn stage_checkpoint(model: &Published, loaded: &Loaded) -> Result<Option<(Uuid, Staged)>> {
    if loaded.state.learned_rows == 0 {
        return Ok(None);
    }
    let id = Uuid::new_v4();
    let key = model.tables.checkpoints().at(id);
    Ok(Some((id, model.context.store.records.stage(key, &loaded.state, loaded.bytes())?)))
}

/// Makes the log so far unnecessary for rebuilding the live state, if that is in memory.
/// Says whether there is anything to commit.
fn checkpoint(edit: &mut Edit) -> Result<bool> {
    let Some(loaded) = edit.model.live.read().clone() else { return Ok(false) };
    if edit.record.log.to_replay().is_empty() {
        return Ok(false);
    }
    // One that fails is not tried again at every call.
    edit.writer.replay_work = 0;
    let checkpoint = stage_checkpoint(&edit.model, &loaded)?;
    edit.rebase(Base { checkpoint, replay_from: edit.record.log.bytes });
    Ok(true)
}

/// A failure loses nothing, since the log has every row.
pub fn try_checkpoint(writer: &mut Writer) {
    let stored = writer
        .edit_ignoring_log()
        .and_then(|mut edit| if checkpoint(&mut edit)? { edit.commit() } else { Ok(()) });
    if let Err(error @ Error::Internal(_)) = stored {
        tracing::warn!(%error, "a checkpoint failed");
    }
}

/// Lets today's arithmetic add to the log. Rows that another took are checkpointed first, as they
/// have been replayed, so that what they come to is settled once.
pub fn adopt_revision(edit: &mut Edit) -> Result<()> {
    let log = &mut edit.record.log;
    if log.revision == REVISION {
        return Ok(());
    }
    log.revision = REVISION;
    // A first Learn stores the record when it creates the log.
    if log.segment.is_none() {
        return Ok(());
    }
    let adopted = checkpoint(edit).and_then(|_| edit.commit());
    adopted.inspect_err(|_| edit.undo())
}
