//! Checks Learn calls, and gathers those that will share a sync.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::time::SystemTime;

use super::learn_call::LearnCall;
use super::loaded::Headroom;
use super::writer::Edit;
use crate::data::{Truth, check_unlike};
use crate::error::{Error, Result, refuse};
use crate::features::Coverage;
use crate::live::State;
use crate::store::{LogEntry, ModelRecord, Receipt};

/// A group's entries are a second copy of its rows.
const MOST_BYTES: usize = 16 << 20;

pub struct Group {
    /// A retry has no coverage.
    pub calls: Vec<(LearnCall, Option<Coverage>)>,
    /// Their entries for the log.
    pub bytes: Vec<u8>,
    pub time: SystemTime,
    /// The model's record once they have been logged.
    pub record: ModelRecord,
    pub headroom: Headroom,
    /// The classes that they will add.
    new_labels: BTreeSet<String>,
}

pub enum Admission {
    New(Coverage),
    Retry,
    /// It might take the model past a limit, which can be told only once the others are learned.
    Later,
}

impl Group {
    pub fn new(record: ModelRecord, headroom: Headroom) -> Self {
        let (calls, bytes, new_labels) = Default::default();
        Self { calls, bytes, time: SystemTime::now(), record, headroom, new_labels }
    }

    /// Checks a call and, if it is new, adds its entry.
    pub fn admit(&mut self, edit: &Edit, state: &State, call: &mut LearnCall) -> Result<Admission> {
        let (context, predictor) = (&*edit.model.context, state.predictor());
        if let Some(receipt) = call.receipt
            && self.is_retry(edit, receipt)?
        {
            return Ok(Admission::Retry);
        }
        if self.bytes.len() >= MOST_BYTES {
            return Ok(Admission::Later);
        }
        if let Cow::Owned(settled) = call.rows.settled(predictor)? {
            call.rows = settled;
        }
        let LearnCall { rows, summary, receipt, .. } = &*call;
        summary.check_has_columns()?;
        self.record.admit(summary).map_err(|fault| rows.batch.locate(fault))?;
        state.learner.admit(&rows.batch, summary, self.record.learn_spec, &self.record.declared)?;
        if !self.headroom.try_add(context, state, &rows.batch, summary) {
            if !self.bytes.is_empty() {
                return Ok(Admission::Later);
            }
            self.headroom.add_exactly(context, state, &rows.batch, summary)?;
        }
        let new_labels = self.new_labels_of(state, call)?;
        rows.check_reply(predictor, &context.limits)?;
        let mut coverage = Coverage::default();
        if !predictor.encoder.began_empty() {
            rows.check(predictor, &mut coverage)?;
        }

        let (mut log, length) = (self.record.log.clone(), self.bytes.len());
        let numbers = log.rows..log.rows + summary.rows;
        let mut entry = LogEntry { rows: numbers, time: self.time, receipt: *receipt, bytes: 0..0 };
        entry.encode(&rows.batch, edit.record.log.bytes, &mut self.bytes)?;
        log.count(&entry, summary);
        log.summary.check_size(&context.limits).inspect_err(|_| self.bytes.truncate(length))?;
        self.record.log = log;
        self.new_labels.extend(new_labels);
        Ok(Admission::New(coverage))
    }

    pub fn new_calls(&self) -> impl Iterator<Item = &LearnCall> {
        self.calls.iter().filter(|(_, coverage)| coverage.is_some()).map(|(call, _)| call)
    }

    fn is_retry(&self, edit: &Edit, Receipt { request, content }: Receipt) -> Result<bool> {
        let mut in_group = self.new_calls().filter_map(|call| call.receipt);
        let recent = in_group.find(|receipt| receipt.request == request);
        let recent = recent.or(edit.writer.receipts.get(&request).map(|(receipt, _)| *receipt));
        let records = &edit.model.context.store.records;
        let first = match recent {
            Some(receipt) => Some(receipt.content),
            None => records.find_receipt(edit.model.tables, request, self.time)?,
        };
        if first.is_some_and(|first| first != content) {
            let problem = "the request id belongs to a call with other rows; use a new id";
            refuse!(Error::AlreadyExists(problem.into()));
        }
        Ok(first.is_some())
    }

    /// Refuses any that looks like a slip for another.
    fn new_labels_of(&self, state: &State, call: &LearnCall) -> Result<Vec<String>> {
        let LearnCall { rows, summary, .. } = call;
        let Some(Truth::Labels(labels)) = rows.batch.truth() else { return Ok(Vec::new()) };
        let classes = state.predictor().head.classes().iter().chain(&self.new_labels);
        let classes = classes.map(String::as_str);
        let known = classes.clone().filter(|&class| summary.labels.contains_key(class)).count();
        if !self.record.declared.labels.is_empty() || known == summary.labels.len() {
            return Ok(Vec::new());
        }
        let mut seen: HashSet<_> = classes.clone().collect();
        let new_labels: Vec<_> = labels.iter().filter(|&label| seen.insert(label)).collect();
        check_unlike(classes, &new_labels).map_err(|fault| rows.batch.locate(fault))?;
        Ok(new_labels.into_iter().map(String::from).collect())
    }
}
