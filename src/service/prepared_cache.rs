//! Keeps the latest job's encoded rows for a while, since the next job is often a variation on it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use uuid::Uuid;

use crate::search::Prepared;
use crate::store::{JobRecord, LogMark, LogRecord};

const LIFE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct PreparedCache(Mutex<Option<Entry>>);

struct Entry {
    model: Uuid,
    /// Uploads never change and their ids are never reused.
    uploads: Vec<u32>,
    /// Deleting learned rows empties the cache, so the mark tells which it has.
    learned: Option<LogMark>,
    prepared: Arc<Prepared>,
    used: Instant,
}

impl PreparedCache {
    pub fn get(&self, job: &JobRecord) -> Option<Arc<Prepared>> {
        let is_same = |entry: &&Entry| {
            entry.model == job.place.model
                && entry.uploads == job.uploads
                && entry.learned == learned(job)
        };
        self.0.lock().as_ref().filter(is_same).map(|entry| entry.prepared.clone())
    }

    pub fn keep(&self, job: &JobRecord, prepared: &Arc<Prepared>) {
        let (model, uploads) = (job.place.model, job.uploads.clone());
        *self.0.lock() = Some(Entry {
            model,
            uploads,
            learned: learned(job),
            prepared: prepared.clone(),
            used: Instant::now(),
        });
    }

    /// Says whether it held anything.
    pub fn clear(&self) -> bool {
        self.0.lock().take().is_some()
    }

    pub fn forget(&self, model: Uuid) {
        self.0.lock().take_if(|entry| entry.model == model);
    }

    pub fn expire(&self) {
        self.0.lock().take_if(|entry| entry.used.elapsed() > LIFE);
    }
}

fn learned(job: &JobRecord) -> Option<LogMark> {
    job.learned.as_ref().map(LogRecord::mark)
}
