//! Checkpoints that Learn hardly waits for.
//!
//! A state cannot learn while it is written, and a copy of it might not fit in memory. So the writer
//! spools it to a scratch file, which is quick, and the file goes into the store beside the writer.

use std::sync::Arc;

use uuid::Uuid;

use super::live;
use super::model::Model;
use super::version_turn::{self, VersionTurn};
use super::writer::{Base, Writer};
use crate::error::{Error, Result};

/// A checkpoint is due once a replay would take about this many multiplications, or 20 to 200 ms. For a
/// large model it waits until the work is worth the writing.
const MOST_REPLAY_WORK: usize = 1 << 27;
/// The writer stores a smaller state itself.
const LEAST_SPOOLED_BYTES: usize = 1 << 20;

pub fn take_if_due(model: &Arc<Model>, writer: &mut Writer) {
    let bytes = model.live.read().as_ref().map_or(0, |loaded| loaded.bytes());
    if writer.replay_work <= MOST_REPLAY_WORK.max(4 * bytes) {
        return;
    }
    if bytes < LEAST_SPOOLED_BYTES {
        return live::try_checkpoint(writer);
    }
    writer.replay_work = 0;
    let (its_model, base) = (model.clone(), model.record().log.replay_from);
    let unless_rebased = move |turn: &VersionTurn| {
        if turn.model.record().log.replay_from == base { take(turn).map(drop) } else { Ok(()) }
    };
    model.context.runtime.spawn(async move {
        if let Err(error @ Error::Internal(_)) =
            version_turn::take(&its_model, unless_rebased).await
        {
            tracing::warn!(%error, "a checkpoint failed");
        }
    });
}

/// Returns the length of the log when it began. No replay needs any of that afterwards.
pub fn take(turn: &VersionTurn) -> Result<u64> {
    let (spooled, replay_from) = turn.on_writer(|edit| {
        edit.model.context.check_running()?;
        let mut spooled = None;
        if !edit.record.log.to_replay().is_empty()
            && let Some(loaded) = live::load(edit)?
        {
            edit.writer.replay_work = 0;
            spooled = Some(edit.model.context.store.spool(&loaded.state, loaded.bytes())?);
        }
        Ok((spooled, edit.record.log.bytes))
    })?;
    let Some(spooled) = spooled else { return Ok(replay_from) };
    let (id, model) = (Uuid::new_v4(), &turn.model);
    let staged =
        model.context.store.records.stage_spooled(model.tables.checkpoints().at(id), spooled)?;
    turn.on_writer(move |edit| {
        // The model may have been evicted meanwhile, with a later checkpoint.
        if edit.record.log.replay_from < replay_from {
            edit.rebase(Base { checkpoint: Some((id, staged)), replay_from });
            edit.commit()?;
        }
        Ok(replay_from)
    })
}
