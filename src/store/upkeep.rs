//! The store's thread. Between commits it collects garbage and sees to rewrites.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Change;
use super::writer::Writer;
use crate::error::Result;

/// Less waste than this is not worth a rewrite.
const LEAST_WASTE: u64 = 32 << 20;
/// After a rewrite that failed or gained little.
const COMPACTION_DELAY: Duration = Duration::from_secs(3600);
const IDLE_TICK: Duration = Duration::from_secs(1);
const REWRITE_TICK: Duration = Duration::from_millis(5);

pub type Submission = (Change, Box<dyn FnOnce(Result<()>) + Send>);

/// Whatever has been submitted by the time of a sync shares it.
pub fn serve(writer: &Mutex<Writer>, submissions: &Receiver<Submission>) {
    let mut next_compaction = Instant::now();
    let mut patience = Duration::ZERO;
    loop {
        let first = match submissions.recv_timeout(patience) {
            Err(RecvTimeoutError::Disconnected) => break,
            first => first.ok(),
        };
        let (mut changes, replies): (Vec<_>, Vec<_>) =
            first.into_iter().chain(submissions.try_iter()).unzip();
        let mut writer = writer.lock();
        writer.reopen_after_shortage();
        // It goes first, so that it cannot take a value that the others begin to stage.
        let garbage = next_garbage(&writer);
        let is_collecting = garbage.is_some();
        changes.splice(..0, garbage);
        let mut outcomes = writer.commit(changes).into_iter();
        let has_collected = is_collecting && matches!(outcomes.next(), Some(Ok(())));
        replies.into_iter().zip(outcomes).for_each(|(reply, outcome)| reply(outcome));

        writer.reserve.replenish();
        tend_rewrites(&mut writer, &mut next_compaction);
        patience = match (has_collected, writer.is_rewriting()) {
            (true, _) => Duration::ZERO,
            (false, true) => REWRITE_TICK,
            (false, false) => IDLE_TICK,
        };
    }
    warn_of(tidy_before_closing(&mut writer.lock()));
}

/// A snapshot would keep in memory all that is collected while it lives.
fn next_garbage(writer: &Writer) -> Option<Change> {
    if writer.shared.has_snapshots() {
        return None;
    }
    writer.shared.garbage().ok()?.map(Change::collecting)
}

fn tend_rewrites(writer: &mut Writer, next_compaction: &mut Instant) {
    if writer.is_rewriting() {
        warn_of(writer.advance_rewrite());
        if !is_wasteful(writer) {
            *next_compaction = Instant::now();
        }
        return;
    }
    let is_worth_compacting = *next_compaction <= Instant::now() && is_wasteful(writer);
    // The copy must not take garbage with it.
    if (writer.erasure.is_due() || is_worth_compacting) && !writer.shared.has_garbage_markers() {
        *next_compaction = Instant::now() + COMPACTION_DELAY;
        warn_of(writer.start_rewrite());
    }
}

/// A command may hold the directory too briefly for any of this to happen between its commits.
fn tidy_before_closing(writer: &mut Writer) -> Result<()> {
    warn_of(writer.finish_rewrite());
    while writer.collect_batch()? {}
    if writer.erasure.is_owed() || is_wasteful(writer) {
        writer.start_rewrite()?;
    }
    writer.finish_rewrite()
}

fn is_wasteful(writer: &Writer) -> bool {
    writer.waste() > LEAST_WASTE && writer.has_room_for_copy()
}

fn warn_of(rewritten: Result<()>) {
    if let Err(error) = rewritten {
        tracing::warn!(%error, "the database could not be rewritten yet");
    }
}
