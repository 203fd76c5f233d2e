//! Listing and deleting learned rows, by date.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use uuid::Uuid;

use super::model::Model;
use super::page::{Page, PageRequest};
use super::published::Published;
use super::writer::Edit;
use super::{checkpoint, version_turn};
use crate::data::Summary;
use crate::error::{Error, Result, refuse};
use crate::store::{Log, LogEntry, LogRecord, SegmentState, Table};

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
    loop {
        let record = model.recovered_record().await?;
        let segment = record.log.segment;
        let days = model.offload(move |model| count_by_day(model, &record.log)).await;
        // A deletion may have replaced the file meanwhile.
        if model.record().log.segment == segment {
            let previous: Option<u64> = page.previous()?;
            let later = days?.into_values().filter(|day| Some(day.number) > previous);
            return page.collect(later.map(Ok), |day| day.number);
        }
    }
}

fn count_by_day(model: &Published, log: &LogRecord) -> Result<BTreeMap<u64, LearnedDay>> {
    let mut days = BTreeMap::new();
    for entry in model.context.store.entries(log)? {
        let since_epoch = entry.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let number = since_epoch.as_secs() / DAY_SECONDS;
        let day = days.entry(number).or_insert(LearnedDay { number, ..LearnedDay::default() });
        day.rows += entry.row_count();
        if log.is_set_aside(&entry) {
            day.set_aside += entry.row_count();
        }
    }
    Ok(days)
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
        // The live state keeps what the rows taught it.
        let settled_bytes = checkpoint::take(turn)?;
        let mut new_log = NewLog::begin(model, old_segment, times, settled_bytes)?;
        new_log.copy(&model.record().log)?;
        let rows = turn.on_writer(|edit| new_log.replace_old(edit))?;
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
    /// Entries beyond this came after the deletion, and stay whatever their time.
    settled_bytes: u64,
    /// From `settled_bytes` on, where each entry's end has moved to.
    moved_ends: HashMap<u64, u64>,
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
    fn begin(
        model: &Arc<Model>,
        old_segment: Uuid,
        times: Range<SystemTime>,
        settled_bytes: u64,
    ) -> Result<Self> {
        let old = model.context.store.log(old_segment)?;
        let (new_segment, new) = model.context.store.new_log()?;
        Ok(Self {
            model: model.clone(),
            times,
            settled_bytes,
            moved_ends: HashMap::new(),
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
        for entry in self.old.entries(self.old_bytes..record.bytes)? {
            self.model.context.monitor.give_way();
            let old_end = entry.bytes.end;
            if old_end <= self.settled_bytes && self.times.contains(&entry.time) {
                self.deleted_rows += entry.row_count();
            } else {
                self.append(entry, record)?;
            }
            if old_end >= self.settled_bytes {
                self.moved_ends.insert(old_end, self.new_bytes);
            }
        }
        self.old_bytes = record.bytes;
        self.new.sync()
    }

    fn append(&mut self, mut entry: LogEntry, record: &LogRecord) -> Result<()> {
        let (batch, mut bytes) = (self.old.batch(&entry)?, Vec::new());
        if !record.is_set_aside(&entry) {
            self.summary.add(&Summary::of(&batch)?);
        }
        entry.encode(&batch, self.new_bytes, &mut bytes)?;
        self.new.write(self.new_bytes, &bytes)?;
        self.new_bytes = entry.bytes.end;
        Ok(())
    }

    fn replace_old(mut self, edit: &mut Edit) -> Result<u64> {
        check_unread(&edit.model)?;
        self.copy(&edit.record.log)?;
        let log = &mut edit.record.log;
        log.segment = Some(self.new_segment);
        log.bytes = self.new_bytes;
        log.is_taught_deleted_rows = true;
        let lost = || Error::Internal("a replay would begin within an entry".into());
        log.replay_from = *self.moved_ends.get(&log.replay_from).ok_or_else(lost)?;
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
