//! Learn: log the rows, sync, and only then let them change what is predicted.
//!
//! The writer serves all the calls that are waiting with one sync.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};

use parking_lot::RwLockWriteGuard;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

use super::learn_call::{LearnCall, Learned};
use super::learn_group::{Admission, Group};
use super::loaded::{Headroom, Loaded};
use super::mailbox::Place;
use super::model::Model;
use super::published::{Live, Published};
use super::rows::Rows;
use super::writer::{Edit, Writer};
use super::{checkpoint, live};
use crate::data::{Summary, Task, ranges};
use crate::error::{Error, Invalid, Result, refuse};
use crate::features::Coverage;
use crate::live::LearnSpec;
use crate::store::{LogRecord, Receipt, RequestId};

/// Predictions get a turn after about this many multiplications, or a millisecond.
const WORK_UNDER_LOCK: usize = 1 << 19;
/// Fewer bytes of rows are summed up sooner than another thread could wake.
const INLINE_BYTES: usize = 16 << 10;
/// A larger state is never copied just to save time.
const MOST_COPIED_BYTES: usize = 32 << 20;
/// Storing more receipts at once would hold up the commits of other models.
const MOST_UNSTORED_RECEIPTS: usize = 512;

pub async fn learn(
    model: &Arc<Model>,
    request_id: Option<RequestId>,
    rows: Rows,
) -> Result<Learned> {
    if rows.batch.rows() == 0 {
        refuse!(Invalid::field("rows", "there are none; send some to learn"));
    }
    let (reply, mut outcome) = tokio::sync::mpsc::unbounded_channel();
    let is_small = rows.batch.bytes() < INLINE_BYTES;
    let join = move |model: &Arc<Model>| {
        let receipt = request_id.map(|id| Receipt {
            request: xxh3_128(id.as_str().as_bytes()),
            content: rows.batch.content_hash(),
        });
        let summary = Summary::of(&rows.batch)?;
        model.touch();
        if model.learn_calls.join(LearnCall { rows, summary, receipt, reply }) {
            let its_model = model.clone();
            model.post(Place::Last, move |writer| serve(&its_model, writer));
        }
        Ok(())
    };
    if is_small {
        join(model)?
    } else {
        model.offload(join).await?
    };
    outcome.recv().await.ok_or_else(|| Error::Internal("a Learn call was dropped".into()))?
}

fn serve(model: &Arc<Model>, writer: &mut Writer) {
    let calls = model.learn_calls.take();
    let replies: Vec<_> = calls.iter().map(|call| call.reply.clone()).collect();
    if let Err(error) = learn_all(writer, calls) {
        replies.iter().for_each(|reply| drop(reply.send(Err(error.clone()))));
    }
    checkpoint::take_if_due(model, writer);
    if writer.receipts.len() >= MOST_UNSTORED_RECEIPTS {
        writer.edit().and_then(|mut edit| edit.commit()).ok();
    }
}

fn learn_all(writer: &mut Writer, mut calls: VecDeque<LearnCall>) -> Result<()> {
    let mut edit = writer.edit()?;
    while !calls.is_empty() {
        let learned = learn_group(&mut edit, &mut calls);
        edit.model.live.read().as_deref().map(Loaded::recount);
        learned?;
    }
    Ok(())
}

/// Takes the first call, and those after it that cannot take the model past a limit.
fn learn_group(edit: &mut Edit, calls: &mut VecDeque<LearnCall>) -> Result<()> {
    let mut loaded = live::load(edit)?;
    live::adopt_revision(edit)?;
    // The model itself and this function hold it.
    let is_shared = loaded.as_ref().is_some_and(|loaded| Arc::strong_count(loaded) > 2);
    let mut group = Group::new(edit.record.clone(), Headroom::new(&edit.model.context, is_shared));
    while let Some(mut call) = calls.pop_front() {
        let base = loaded.clone().unwrap_or_else(|| {
            let task = edit.record.task().or(call.summary.task).unwrap_or(Task::Classification);
            Arc::new(live::empty(&edit.model, &edit.record, task))
        });
        match group.admit(edit, &base.state, &mut call) {
            Ok(Admission::New(coverage)) => group.calls.push((call, Some(coverage))),
            Ok(Admission::Retry) => group.calls.push((call, None)),
            Ok(Admission::Later) => {
                calls.push_front(call);
                break;
            }
            Err(refusal) => {
                call.reply.send(Err(refusal)).ok();
                continue;
            }
        }
        loaded = Some(base);
    }
    loaded.map_or(Ok(()), |loaded| log_and_learn(edit, loaded, group))
}

fn log_and_learn(edit: &mut Edit, loaded: Arc<Loaded>, group: Group) -> Result<()> {
    let (model, spec) = (edit.model.clone(), edit.record.learn_spec);
    let task = loaded.state.predictor().head.task();
    let work: usize =
        group.new_calls().map(|call| loaded.state.learning_work(&call.rows.batch)).sum();
    let receipts: Vec<_> = group.new_calls().filter_map(|call| call.receipt).collect();
    let Group { calls, bytes, time, record, headroom: _headroom, .. } = group;
    let log = || -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        model.context.store.check_room(bytes.len())?;
        let segment = log_segment(edit)?;
        model.context.store.log(segment)?.append(edit.record.log.bytes, &bytes)?;
        edit.record.log = LogRecord { segment: Some(segment), ..record.log };
        edit.record.declared.task = Some(task);
        edit.writer
            .receipts
            .extend(receipts.iter().map(|&receipt| (receipt.request, (receipt, time))));
        edit.writer.replay_work += work;
        edit.publish();
        Ok(())
    };

    let copying_work = WORK_UNDER_LOCK + 16 * calls.len() * loaded.bytes();
    if work < copying_work || loaded.bytes() > MOST_COPIED_BYTES {
        log()?;
        model.live.write().get_or_insert(loaded);
        for (call, coverage) in calls {
            reply(&model, &call, apply(&model.live, spec, &call.rows, coverage)?);
        }
        return Ok(());
    }
    // A copy costs little beside so many rows, and can learn them while they are synced.
    let (copy, (sender, lessons)) = (Live::new(Some(loaded)), mpsc::channel());
    let learn_on_copy = move || {
        for (call, coverage) in calls {
            let learned = apply(&copy, spec, &call.rows, coverage);
            sender.send((call, learned, copy.read().clone())).ok();
        }
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, learn_on_copy)?;
        log()?;
        for (call, learned, state) in lessons {
            *model.live.write() = state;
            reply(&model, &call, learned?);
        }
        Ok(())
    })
}

fn reply(model: &Published, call: &LearnCall, learned: Learned) {
    model.context.monitor.count_rows("learned", learned.answers.as_ref().map_or(0, Vec::len));
    call.reply.send(Ok(learned)).ok();
}

/// The model's log, which its first Learn creates.
fn log_segment(edit: &mut Edit) -> Result<Uuid> {
    if let Some(segment) = edit.record.log.segment {
        return Ok(segment);
    }
    let (segment, _) = edit.model.context.store.new_log()?;
    edit.record.log.segment = Some(segment);
    edit.commit_with_segment(segment)?;
    Ok(segment)
}

/// Learns admitted rows, a few at a time. Without `coverage` it only reports.
fn apply(
    live: &Live,
    spec: LearnSpec,
    Rows { batch, .. }: &Rows,
    coverage: Option<Coverage>,
) -> Result<Learned> {
    let unloaded = || Error::Internal("a model was unloaded while it learned".into());
    let mut answers = Vec::new();
    if coverage.is_some() {
        let work = live.read().as_ref().ok_or_else(unloaded)?.state.learning_work(batch);
        for some in ranges(batch.rows(), batch.rows().div_ceil(work.div_ceil(WORK_UNDER_LOCK))) {
            let mut guard = live.write();
            let loaded = Arc::make_mut(guard.as_mut().ok_or_else(unloaded)?);
            loaded.state.learn(batch, some, spec, |answer, label| {
                answers.push((answer, label.map(String::from)))
            })?;
            RwLockWriteGuard::unlock_fair(guard);
        }
    }
    let guard = live.read();
    let state = &guard.as_ref().ok_or_else(unloaded)?.state;
    let task = state.predictor().head.task();
    Ok(Learned {
        task,
        version: state.version,
        learned_rows: state.learned_rows,
        answers: coverage.is_some().then_some(answers),
        figures: state.progress.figures(task),
        coverage: coverage.unwrap_or_default(),
    })
}
