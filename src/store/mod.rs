//! Everything on disk: records and weights in sled, and samples in segment files.

mod backup;
mod change;
mod codec;
mod counter;
mod database;
mod directory;
mod erasure;
mod export;
mod format_1;
mod keys;
mod large;
mod log;
mod log_record;
mod pieces;
mod receipts;
mod records;
mod reserve;
mod rewrite;
mod segment;
mod shared;
mod snapshot;
mod tree;
mod upkeep;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub use backup::restore;
pub use change::{Change, Staged};
pub use database::Database;
pub use export::{decode_export, encode_export};
pub use keys::{Key, ModelTables, Table};
pub use log::{Log, LogEntry, Receipt};
pub use log_record::{LogMark, LogRecord};
pub use records::{
    Event, EventRecord, Export, Failure, JobOrder, JobPlace, JobReceipt, JobRecord, JobState,
    ModelRecord, Replay, RequestId, Retention, Segment, SegmentState, ServingReceipt, Training,
    UploadRecord, VersionRecord,
};
pub use segment::{SegmentWriter, StoredSamples};
use serde::Serialize;
use uuid::Uuid;

use self::directory::Directory;
use self::large::Spooled;
use crate::data::Summary;
use crate::error::Result;

pub struct Store {
    pub records: Database,
    /// How many backups are under way. They may need segments that are deleted meanwhile.
    backups: AtomicUsize,
    /// Dropped last, because it holds the lock.
    directory: Directory,
}

impl Store {
    /// `None` if another process holds the directory.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let Some(directory) = Directory::lock(path)? else { return Ok(None) };
        let store = Self { records: Database::open(path)?, backups: 0.into(), directory };
        store.directory.sync()?;
        format_1::migrate(&store.records, &store.directory)?;
        store.directory.remove_partial()?;
        for segment in store.directory.segments()? {
            // Most likely a crash came just before its commit.
            if store.records.get(&Table::segments().at(segment))?.is_none() {
                store.directory.set_aside(segment)?;
            }
        }
        store.erase_deleted()?;
        Ok(Some(store))
    }

    /// Where a job may keep files that have no name, and so end with it.
    pub fn scratch(&self) -> PathBuf {
        self.directory.samples()
    }

    /// How many bytes it holds, and how many the disk has free.
    pub fn usage(&self) -> (u64, u64) {
        self.directory.usage()
    }

    pub fn check_room(&self, bytes: usize) -> Result<()> {
        reserve::check_room(&self.directory.samples(), bytes as u64)
    }

    pub fn spool<T: Serialize>(&self, value: &T, about_bytes: usize) -> Result<Spooled<T>> {
        self.check_room(about_bytes)?;
        Spooled::new(value, &self.scratch())
    }

    pub fn new_segment(&self) -> Result<SegmentWriter> {
        SegmentWriter::create(&self.directory.samples())
    }

    /// An empty log, which lives among the segments.
    pub fn new_log(&self) -> Result<(Uuid, Log)> {
        let (id, folder) = (Uuid::new_v4(), self.directory.samples());
        let log = Log::open(directory::segment_path(&folder, id), true)?;
        directory::sync_directory(&folder)?;
        Ok((id, log))
    }

    pub fn log(&self, id: Uuid) -> Result<Log> {
        Log::open(directory::segment_path(&self.directory.samples(), id), false)
    }

    pub fn entries(&self, log: &LogRecord) -> Result<Vec<LogEntry>> {
        log.segment.map_or(Ok(Vec::new()), |segment| self.log(segment)?.entries(0..log.bytes))
    }

    /// The entries that are not set aside.
    pub fn active_entries(&self, log: &LogRecord) -> Result<Vec<LogEntry>> {
        let mut entries = self.entries(log)?;
        entries.retain(|entry| !log.is_set_aside(entry));
        Ok(entries)
    }

    /// What some of a log's entries hold together.
    pub fn summarise(&self, log: &LogRecord, entries: &[LogEntry]) -> Result<Summary> {
        let mut summary = Summary::default();
        if let Some(segment) = log.segment {
            let log = self.log(segment)?;
            for entry in entries {
                summary.add(&Summary::of(&log.batch(entry)?)?);
            }
        }
        Ok(summary)
    }

    /// Some uploads' rows, and then any learned ones.
    pub fn samples(
        &self,
        uploads: &[UploadRecord],
        learned: Option<&LogRecord>,
    ) -> Result<StoredSamples> {
        let mut samples = StoredSamples::open(&self.directory.samples(), uploads)?;
        if let Some(log @ &LogRecord { segment: Some(segment), .. }) = learned {
            samples.extend(&self.log(segment)?, self.active_entries(log)?);
        }
        Ok(samples)
    }

    /// Removes the file of a segment that no record needs.
    pub fn discard(&self, segment: Uuid) -> Result<()> {
        match std::fs::remove_file(directory::segment_path(&self.directory.samples(), segment)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Removes the files of segments that a committed change has marked as deleted.
    pub fn erase_segments(&self, segments: &[Uuid]) -> Result<()> {
        if segments.is_empty() || self.backups.load(SeqCst) > 0 {
            return Ok(());
        }
        let mut change = Change::urgent();
        for &segment in segments {
            self.discard(segment)?;
            change.remove(Table::segments().at(segment));
        }
        directory::sync_directory(&self.directory.samples())?;
        // A mark that stays does no harm.
        self.records.commit(change).ok();
        Ok(())
    }

    fn erase_deleted(&self) -> Result<()> {
        let mut deleted = Vec::new();
        for segment in self.directory.segments()? {
            if let Some(SegmentState::Deleted) = self.records.get(&Table::segments().at(segment))? {
                deleted.push(segment);
            }
        }
        self.erase_segments(&deleted)
    }
}
