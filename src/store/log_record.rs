//! The bookkeeping of a model's log: how far it goes, what is set aside, and where a replay starts.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::log::LogEntry;
use crate::data::Summary;
use crate::live::REVISION;

/// What a model's log held, up to `bytes`. The file may hold more.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LogRecord {
    pub segment: Option<Uuid>,
    pub bytes: u64,
    /// How many rows have ever been learned, and so the next row's number.
    pub rows: u64,
    /// The rows that are neither set aside nor deleted.
    pub summary: Summary,
    pub set_aside: Vec<Range<u64>>,
    /// The live state is the checkpoint, or else the served version, plus the log from this byte.
    pub replay_from: u64,
    pub checkpoint: Option<Uuid>,
    /// The revision of Learn's arithmetic that took the rows from `replay_from` on.
    #[serde(default)]
    pub revision: u32,
    /// Whether the live state still holds what some deleted rows taught it, such as their words.
    #[serde(default)]
    pub is_taught_deleted_rows: bool,
}

/// Which learned rows were in use at some moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogMark {
    pub rows: u64,
    pub set_aside: Vec<Range<u64>>,
}

impl LogRecord {
    pub fn mark(&self) -> LogMark {
        LogMark { rows: self.rows, set_aside: self.set_aside.clone() }
    }

    /// Leaves in use just the rows that were then. The summary is for the caller to correct.
    pub fn return_to(&mut self, LogMark { rows, set_aside }: LogMark) {
        self.set_aside = set_aside;
        if rows < self.rows {
            self.set_aside.push(rows..self.rows);
        }
    }

    pub fn count(&mut self, entry: &LogEntry, rows: &Summary) {
        self.bytes = entry.bytes.end;
        self.rows = entry.rows.end;
        self.summary.add(rows);
    }

    pub fn is_set_aside(&self, entry: &LogEntry) -> bool {
        self.set_aside.iter().any(|rows| rows.contains(&entry.rows.start))
    }

    /// The bytes that must be replayed to rebuild the live state.
    pub fn to_replay(&self) -> Range<u64> {
        self.replay_from..self.bytes
    }

    /// Whether the live state is more than the served version.
    pub fn has_taught_live_state(&self) -> bool {
        self.checkpoint.is_some() || !self.to_replay().is_empty()
    }

    /// Rebuilds the live state from a checkpoint, or else the served version, and the log from a
    /// byte on. Returns the checkpoint that this leaves unused.
    pub fn rebase(&mut self, checkpoint: Option<Uuid>, replay_from: u64) -> Option<Uuid> {
        self.replay_from = replay_from;
        self.revision = REVISION;
        std::mem::replace(&mut self.checkpoint, checkpoint)
    }
}

/// Logs a call of ten rows and 100 bytes.
#[cfg(test)]
fn learn(log: &mut LogRecord) -> LogEntry {
    let (rows, bytes) = (log.rows..log.rows + 10, log.bytes..log.bytes + 100);
    let entry = LogEntry { rows, time: std::time::SystemTime::now(), receipt: None, bytes };
    log.count(&entry, &Summary::default());
    entry
}

#[test]
fn a_rollback_sets_aside_what_came_after_its_mark_and_can_be_undone() {
    let mut log = LogRecord::default();
    let first = learn(&mut log);
    let early = log.mark();
    let second = learn(&mut log);
    let late = log.mark();

    log.return_to(early);
    let third = learn(&mut log);
    let set_aside = |log: &LogRecord| [&first, &second, &third].map(|e| log.is_set_aside(e));
    assert_eq!(set_aside(&log), [false, true, false]);

    log.return_to(late);
    assert_eq!(set_aside(&log), [false, false, true]);
    assert_eq!(log.rows, 30);
}

#[test]
fn only_what_follows_the_base_is_replayed() {
    let mut log = LogRecord::default();
    assert!(!log.has_taught_live_state());
    learn(&mut log);
    learn(&mut log);
    assert_eq!(log.to_replay(), 0..200);

    let checkpoint = Some(Uuid::new_v4());
    assert_eq!(log.rebase(checkpoint, 100), None);
    assert_eq!(log.to_replay(), 100..200);

    assert_eq!(log.rebase(None, 200), checkpoint);
    assert!(!log.has_taught_live_state());
}
