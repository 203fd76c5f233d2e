//! Listing and deleting learned rows, by date.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use super::model::Edit;
use super::{Page, PageRequest, Service};
use crate::data::Summary;
use crate::error::{Error, Result, refuse};
use crate::store::{SegmentState, Table};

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

impl Service {
    pub fn list_learned_rows(&self, model: &str, page: &PageRequest) -> Result<Page<LearnedDay>> {
        let model = self.model(model)?;
        let edit = model.edit(&self.store)?;
        let (log, mut days) = (&edit.record.log, BTreeMap::<u64, LearnedDay>::new());
        for entry in self.store.entries(log)? {
            let number =
                entry.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
                    / DAY_SECONDS;
            let (day, rows) = (
                days.entry(number).or_insert(LearnedDay { number, ..LearnedDay::default() }),
                entry.rows.end - entry.rows.start,
            );
            day.rows += rows;
            day.set_aside += if log.is_set_aside(&entry) { rows } else { 0 };
        }
        let previous: Option<u64> = page.previous()?;
        page.collect(days.into_values().filter(|day| Some(day.number) > previous).map(Ok), |day| {
            day.number
        })
    }

    /// Writes the log again without them, and returns how many there were.
    pub fn delete_learned_rows(&self, model: &str, times: Range<SystemTime>) -> Result<u64> {
        let model = self.model(model)?;
        let mut edit = model.edit(&self.store)?;
        let Some(old_segment) = edit.record.log.segment else { return Ok(0) };
        let old = self.store.log(old_segment)?;
        let (gone, kept): (Vec<_>, Vec<_>) = old
            .entries(0..edit.record.log.bytes)?
            .into_iter()
            .partition(|entry| times.contains(&entry.time));
        if gone.is_empty() {
            return Ok(0);
        }
        if let Some(job) = self
            .active_jobs_of(&model)
            .iter()
            .map(|job| job.record())
            .find(|job| job.learned.is_some())
        {
            refuse!(Error::NotReady(format!(
                "job {} reads the learned rows; wait for it or cancel it",
                job.id
            )));
        }
        self.load_live(&mut edit)?;
        edit.checkpoint()?;

        let (segment, new) = self.store.new_log()?;
        let (log, mut bytes) = (&mut edit.record.log, Vec::new());
        (log.segment, log.bytes) = (Some(segment), 0);
        let copied = kept.into_iter().try_for_each(|mut entry| {
            bytes.clear();
            entry.encode(&old.batch(&entry)?, log.bytes, &mut bytes)?;
            new.write(std::mem::replace(&mut log.bytes, entry.bytes.end), &bytes)
        });
        log.replay_from = log.bytes;
        let ready = copied.and_then(|()| new.sync()).and_then(|()| self.recount(&mut edit));
        ready.inspect_err(|_| drop(self.store.discard(segment)))?;
        edit.change.erase();
        edit.change.put(Table::segments().at(old_segment), &SegmentState::Deleted)?;
        edit.commit_with_segment(&self.store, segment)?;
        drop(edit);
        self.prepared.forget(model.tables.0);
        self.store.erase_segments(&[old_segment])?;
        self.residents.make_room(&model, &self.store);
        Ok(gone.iter().map(|entry| entry.rows.end - entry.rows.start).sum())
    }

    /// Sums up the learned rows afresh, after some have been set aside or deleted.
    pub(super) fn recount(&self, edit: &mut Edit) -> Result<()> {
        let Some(segment) = edit.record.log.segment else { return Ok(()) };
        let (log, mut summary) = (self.store.log(segment)?, Summary::default());
        for entry in self.store.active_entries(&edit.record.log)? {
            summary.add(&Summary::of(&log.batch(&entry)?)?);
        }
        edit.record.log.summary = summary;
        Ok(())
    }
}
