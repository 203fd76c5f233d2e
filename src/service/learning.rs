//! Learn: log the rows, sync, and only then let them change what is predicted.
//!
//! Calls queue up on their model. One thread serves all that are waiting, with one sync.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::SystemTime;

use xxhash_rust::xxh3::xxh3_128;

use super::learn_call::{Learned, Waiting};
use super::model::{Edit, Live, Model};
use super::{Rows, Service};
use crate::data::{Summary, Task, Truth, check_unlike, ranges};
use crate::error::{Error, Invalid, Result, refuse};
use crate::features::Coverage;
use crate::live::{Growth, LearnSpec, Learner, State};
use crate::store::{LogEntry, LogRecord, RequestId};

/// Predictions get a turn after about this many multiplications, or a millisecond.
const WORK_UNDER_LOCK: usize = 1 << 19;

/// Calls that share a sync.
#[derive(Default)]
struct Group {
    /// A retry has no coverage.
    calls: Vec<(Waiting, Option<Coverage>)>,
    /// Their entries for the log.
    bytes: Vec<u8>,
    receipts: Vec<(u128, u64)>,
    /// The classes that they will add.
    new_labels: BTreeSet<String>,
}

impl Service {
    pub async fn learn(
        self: &Arc<Self>,
        model: &str,
        request_id: Option<RequestId>,
        rows: Rows,
    ) -> Result<Learned> {
        let (model, service) = (self.model(model)?, self.clone());
        if rows.batch.rows() == 0 {
            refuse!(Invalid::field("rows", "there are none; send some to learn"));
        }
        let (reply, mut outcome) = tokio::sync::mpsc::unbounded_channel();
        // It runs to its end even if the caller goes away.
        tokio::task::spawn_blocking(move || {
            let receipt =
                request_id.map(|id| (xxh3_128(id.as_str().as_bytes()), rows.batch.content_hash()));
            let summary = match Summary::of(&rows.batch) {
                Ok(summary) => summary,
                Err(error) => return drop(reply.send(Err(error))),
            };
            let must_serve = model.waiting.lock().join(Waiting { rows, summary, receipt, reply });
            if must_serve {
                service.serve_waiting(&model);
            }
        });
        outcome.recv().await.ok_or_else(|| Error::Internal("a Learn call was dropped".into()))?
    }

    fn serve_waiting(&self, model: &Arc<Model>) {
        loop {
            // A panic drops the calls of its turn, and must not leave the later ones without a thread.
            let turn = AssertUnwindSafe(|| {
                if self.take_turn(model) {
                    self.checkpoint(model);
                }
                self.residents.make_room(model, &self.store);
            });
            catch_unwind(turn).ok();
            if !model.waiting.lock().go_on() {
                return;
            }
        }
    }

    /// Serves the calls that are still waiting, and says whether a checkpoint is due.
    fn take_turn(&self, model: &Model) -> bool {
        let edit = model.edit(&self.store);
        let mut calls = model.waiting.lock().take();
        let replies: Vec<_> = calls.iter().map(|call| call.reply.clone()).collect();
        let learn = |mut edit: Edit| {
            let mut is_due = false;
            while !calls.is_empty() {
                is_due = self.learn_together(&mut edit, &mut calls)?;
            }
            Ok(is_due)
        };
        // A caller reads only its first reply.
        let fail_all =
            |error: Error| replies.iter().for_each(|reply| drop(reply.send(Err(error.clone()))));
        edit.and_then(learn).map_err(fail_all).unwrap_or(false)
    }

    fn checkpoint(&self, model: &Model) {
        let stored =
            model.edit(&self.store).and_then(|mut edit| edit.commit_checkpoint(&self.store));
        if let Err(error @ Error::Internal(_)) = stored {
            tracing::warn!(%error, "a checkpoint failed");
        }
    }

    /// Takes the first call, and those after it that cannot take the model past a limit.
    fn learn_together(&self, edit: &mut Edit, calls: &mut VecDeque<Waiting>) -> Result<bool> {
        let mut state = self.load_live(edit)?;
        edit.adopt_revision(&self.store)?;
        let stored = edit.record.log.clone();
        let mut group = Group::default();
        let mut growth = Growth::default();
        while let Some(call) = calls.pop_front() {
            let empty = || {
                let task = edit.record.task().or(call.summary.task).unwrap_or(Task::Classification);
                let learner = Learner::empty(task, edit.record.learn_spec, &edit.record.declared);
                Arc::new(State::new(0, Arc::default(), learner))
            };
            let base = state.clone().unwrap_or_else(empty);
            growth = growth + base.learner.most_growth(&call.rows.batch, &call.summary);
            if !group.calls.is_empty() && base.learner.check_growth(growth).is_err() {
                calls.push_front(call);
                break;
            }
            match self.admit(edit, &base, &call, &mut group, stored.bytes) {
                Ok(coverage) => {
                    group.receipts.extend(call.receipt);
                    group.calls.push((call, coverage));
                    state = Some(base);
                }
                Err(refusal) => drop(call.reply.send(Err(refusal))),
            }
        }
        let Some(state) = state else { return Ok(false) };

        let logged = std::mem::replace(&mut edit.record.log, stored);
        self.store_and_learn(edit, state, group, logged)?;
        Ok(edit.model.live.read().as_ref().is_some_and(|state| edit.is_checkpoint_due(state)))
    }

    /// `logged` is the log's record with the group in it.
    fn store_and_learn(
        &self,
        edit: &mut Edit,
        state: Arc<State>,
        group: Group,
        logged: LogRecord,
    ) -> Result<()> {
        let (Group { calls, bytes, receipts, .. }, model) = (group, edit.model);
        let (task, spec) = (state.predictor().head.task(), edit.record.learn_spec);
        let new_calls = calls.iter().filter(|(_, coverage)| coverage.is_some());
        let work: usize = new_calls.map(|(call, _)| state.learning_work(&call.rows.batch)).sum();
        let store = || {
            if !bytes.is_empty() {
                self.store.check_room(bytes.len())?;
                let segment = self.log_segment(edit)?;
                self.store.log(segment)?.append(edit.record.log.bytes, &bytes)?;
                edit.record.log = LogRecord { segment: Some(segment), ..logged };
                edit.record.declared.task = Some(task);
                edit.writer.receipts.extend(receipts);
                edit.writer.replay_work += work;
                edit.publish();
            }
            Result::<()>::Ok(())
        };

        if work < WORK_UNDER_LOCK + 16 * calls.len() * state.predictor().bytes() {
            store()?;
            model.live.write().get_or_insert(state);
            for (call, coverage) in calls {
                self.reply(&call, apply(&model.live, spec, &call.rows, coverage)?);
            }
            return Ok(());
        }
        // A copy costs little beside so many rows, and can learn them while they are synced.
        let (copy, (sender, lessons)) = (Live::new(Some(state)), mpsc::channel());
        let learn_all = move || {
            for (call, coverage) in calls {
                let learned = apply(&copy, spec, &call.rows, coverage);
                sender.send((call, learned, copy.read().clone())).ok();
            }
        };
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, learn_all)?;
            store()?;
            for (call, learned, state) in lessons {
                *model.live.write() = state;
                self.reply(&call, learned?);
            }
            Ok(())
        })
    }

    fn reply(&self, call: &Waiting, learned: Learned) {
        self.monitor.count_rows("learned", learned.answers.as_ref().map_or(0, Vec::len));
        call.reply.send(Ok(learned)).ok();
    }

    /// Checks a call and adds its entry to a group that will be written at an offset. `None` if it
    /// is a retry.
    fn admit(
        &self,
        edit: &mut Edit,
        state: &State,
        call: &Waiting,
        Group { bytes, receipts: pending, new_labels: pending_labels, .. }: &mut Group,
        offset: u64,
    ) -> Result<Option<Coverage>> {
        let Waiting { rows, summary, receipt, .. } = call;
        if let Some((request, content)) = *receipt {
            let recent = pending
                .iter()
                .find(|pending| pending.0 == request)
                .map(|pending| pending.1)
                .or(edit.writer.receipts.get(&request).copied());
            match recent.or(self.store.records.get(&edit.tables().learn_receipts().at(request))?) {
                Some(first) if first == content => return Ok(None),
                Some(_) => refuse!(Error::AlreadyExists(
                    "the request id belongs to a call with other rows; use a new id".into()
                )),
                None => {}
            }
        }
        let record = &mut edit.record;
        let predictor = state.predictor();
        summary.check_has_columns()?;
        record.admit(summary).map_err(|fault| rows.batch.locate(fault))?;
        state.learner.admit(&rows.batch, summary, record.learn_spec, &record.declared)?;
        let classes = predictor.head.classes().iter().chain(&*pending_labels).map(String::as_str);
        let mut new_labels = Vec::new();
        if let Some(Truth::Labels(labels)) = rows.batch.truth()
            && record.declared.labels.is_empty()
            && classes.clone().filter(|&class| summary.labels.contains_key(class)).count()
                < summary.labels.len()
        {
            let mut seen: HashSet<_> = classes.clone().collect();
            new_labels.extend(labels.iter().filter(|&label| seen.insert(label)));
        }
        check_unlike(classes, &new_labels).map_err(|fault| rows.batch.locate(fault))?;
        let new_labels: Vec<_> = new_labels.into_iter().map(String::from).collect();
        rows.check_reply(predictor)?;
        let mut coverage = Coverage::default();
        if !predictor.encoder.began_empty() {
            rows.check(predictor, &mut coverage)?;
        }
        let numbers = record.log.rows..record.log.rows + summary.rows;
        let mut entry =
            LogEntry { rows: numbers, time: SystemTime::now(), receipt: *receipt, bytes: 0..0 };
        let (mut log, length) = (record.log.clone(), bytes.len());
        entry.encode(&rows.batch, offset, bytes)?;
        log.count(&entry, summary);
        log.summary.check_size().inspect_err(|_| bytes.truncate(length))?;
        record.log = log;
        pending_labels.extend(new_labels);
        Ok(Some(coverage))
    }

    /// The model's log, which its first Learn creates.
    fn log_segment(&self, edit: &mut Edit) -> Result<uuid::Uuid> {
        if let Some(segment) = edit.record.log.segment {
            return Ok(segment);
        }
        let (segment, _) = self.store.new_log()?;
        edit.record.log.segment = Some(segment);
        edit.commit_with_segment(&self.store, segment)?;
        Ok(segment)
    }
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
        let work = live.read().as_ref().ok_or_else(unloaded)?.learning_work(batch);

        for some in ranges(batch.rows(), batch.rows().div_ceil(work.div_ceil(WORK_UNDER_LOCK))) {
            let mut guard = live.write();
            let state = Arc::make_mut(guard.as_mut().ok_or_else(unloaded)?);
            state.learn(batch, some, spec, |answer, label| {
                answers.push((answer, label.map(String::from)))
            })?;
            parking_lot::RwLockWriteGuard::unlock_fair(guard);
        }
    }
    let guard = live.read();
    let state = guard.as_ref().ok_or_else(unloaded)?;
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
