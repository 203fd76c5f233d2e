//! Everything on disk: records and weights in sled, and samples in segment files.

mod codec;
mod database;
mod directory;
mod export;
mod keys;
mod log;
mod records;
mod segment;

use std::path::Path;

pub use database::{Change, Database};
pub use export::Export;
pub use keys::{ModelTables, Table};
pub use log::{Log, LogEntry};
pub use records::*;
pub use segment::{SegmentWriter, StoredSamples};
use uuid::Uuid;

use self::directory::Directory;
use crate::error::Result;

pub struct Store {
    pub records: Database,
    /// Dropped last, because it holds the lock.
    directory: Directory,
}

impl Store {
    /// `None` if another process holds the directory.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let Some(directory) = Directory::lock(path)? else { return Ok(None) };
        let store = Self { records: Database::open(&directory.database())?, directory };
        store.directory.sync()?;
        for segment in store.directory.finished_segments()? {
            match store.records.get(&Table::segments().at(segment))? {
                Some(SegmentState::Live) => {}
                Some(SegmentState::Deleted) => store.erase_segments(&[segment])?,
                // Most likely a crash came just before its commit, but sled may have lost the record.
                None => store.directory.set_aside(segment)?,
            }
        }
        Ok(Some(store))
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

    pub fn samples(&self, uploads: &[UploadRecord]) -> Result<StoredSamples> {
        StoredSamples::open(&self.directory.samples(), uploads)
    }

    /// Removes the files of segments that a committed change has marked as deleted.
    pub fn erase_segments(&self, segments: &[Uuid]) -> Result<()> {
        let mut change = Change::default();
        for &segment in segments {
            std::fs::remove_file(directory::segment_path(&self.directory.samples(), segment))
                .or_else(|error| {
                    if error.kind() == std::io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
                })?;
            change.remove(Table::segments().at(segment));
        }
        directory::sync_directory(&self.directory.samples())?;
        self.records.commit(change)
    }
}
