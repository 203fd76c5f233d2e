//! Listing and deleting learned rows, by date.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use uuid::Uuid;

use super::model::Model;
use super::page::{Page, PageRequest};
use super::published::Published;
use super::writer::Edit;
use super::{live, version_turn};
use crate::data::Summary;
use crate::error::{Error, Result, refuse};
use crate::store::{Log, LogRecord, SegmentState, Table};

const DAY_SECONDS: u64 = 24 * 60 * 60;

/// The rows that were learned on one day, in UTC.
#[derive(Default)]
pub struct LearnedDay {
    number: u64,
    pub rows: u64,
    pub set_aside: u64,
}

impl LearnedDay {
    pub fn start(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(self.number * DAY_SECONDS)
    }
}

pub async fn list(model: &Arc<Model>, page: PageRequest) -> Result<Page<LearnedDay>> {
    // The turn keeps the log's file from being replaced.
    version_turn::take(model, move |turn| {
        let log = &turn.model.record().log;
        let mut days = BTreeMap::new();
        for entry in turn.model.context.store.entries(log)? {
            let since_epoch = entry.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            let number = since_epoch.as_secs() / DAY_SECONDS;
            let day = days.entry(number).or_insert(LearnedDay { number, ..LearnedDay::default() });
            day.rows += entry.row_count();
            if log.is_set_aside(&entry) {
                day.set_aside += entry.row_count();
            }
        }
        let previous: Option<u64> = page.previous()?;
        let later = days.into_values().filter(|day| Some(day.number) > previous);
        page.collect(later.map(Ok), |day| day.number)
    })
    .await
}

/// Writes the log again without them, and returns how many there were.
pub async fn delete(model: &Arc<Model>, times: Range<SystemTime>) -> Result<u64> {
    version_turn::take(model, move |turn| {
        let (model, store) = (&turn.model, &turn.model.context.store);
        let record = model.record();
        let Some(old_segment) = record.log.segment else { return Ok(0) };
        if !store.entries(&record.log)?.iter().any(|entry| times.contains(&entry.time)) {
            return Ok(0);
        }
        check_unread(model)?;
        let mut new_log = NewLog::begin(model, old_segment, times)?;
        new_log.copy(&record.log)?;
        let rows = turn.finish(|edit| new_log.replace_old(edit))?;
        model.context.prepared.forget(record.id);
        store.erase_segments(&[old_segment])?;
        Ok(rows)
    })
    .await
}

fn check_unread(model: &Published) -> Result<()> {
    let jobs = model.context.jobs.of(model.tables.0);
    if let Some(job) = jobs.iter().find(|job| job.record().learned.is_some()) {
        let id = job.id;
        refuse!(Error::NotReady(format!(
            "job {id} reads the learned rows; wait for it or cancel it"
        )));
    }
    Ok(())
}

/// A copy of a log without the calls of some times. Dropping it unfinished removes its file.
struct NewLog {
    model: Arc<Model>,
    times: Range<SystemTime>,
    old: Log,
    old_segment: Uuid,
    old_bytes: u64,
    new: Log,
    new_segment: Uuid,
    new_bytes: u64,
    /// Of the copied rows that are in use.
    summary: Summary,
    deleted_rows: u64,
    is_finished: bool,
}

impl NewLog {
    fn begin(model: &Arc<Model>, old_segment: Uuid, times: Range<SystemTime>) -> Result<Self> {
        let old = model.context.store.log(old_segment)?;
        let (new_segment, new) = model.context.store.new_log()?;
        Ok(Self {
            model: model.clone(),
            times,
            old,
            old_segment,
            old_bytes: 0,
            new,
            new_segment,
            new_bytes: 0,
            summary: Summary::default(),
            deleted_rows: 0,
            is_finished: false,
        })
    }

    /// Goes on to the end of the old log as a record has it.
    fn copy(&mut self, record: &LogRecord) -> Result<()> {
        let mut bytes = Vec::new();
        for mut entry in self.old.entries(self.old_bytes..record.bytes)? {
            if self.times.contains(&entry.time) {
                self.deleted_rows += entry.row_count();
                continue;
            }
            let batch = self.old.batch(&entry)?;
            if !record.is_set_aside(&entry) {
                self.summary.add(&Summary::of(&batch)?);
            }
            bytes.clear();
            entry.encode(&batch, self.new_bytes, &mut bytes)?;
            self.new.write(self.new_bytes, &bytes)?;
            self.new_bytes = entry.bytes.end;
        }
        self.old_bytes = record.bytes;
        self.new.sync()
    }

    fn replace_old(mut self, edit: &mut Edit) -> Result<u64> {
        check_unread(&edit.model)?;
        self.copy(&edit.record.log)?;
        // The live state keeps what the rows taught it.
        live::load(edit)?;
        live::checkpoint(edit)?;
        let log = &mut edit.record.log;
        log.segment = Some(self.new_segment);
        log.bytes = self.new_bytes;
        log.replay_from = self.new_bytes;
        log.summary = std::mem::take(&mut self.summary);
        edit.change.erase();
        edit.change.put(Table::segments().at(self.old_segment), &SegmentState::Deleted)?;
        self.is_finished = true;
        edit.commit_with_segment(self.new_segment)?;
        Ok(self.deleted_rows)
    }
}

impl Drop for NewLog {
    fn drop(&mut self) {
        if !self.is_finished {
            self.model.context.store.discard(self.new_segment).ok();
        }
    }
}
