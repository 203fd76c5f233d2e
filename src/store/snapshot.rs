//! Every entry as it was at one moment, read while commits go on.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use parking_lot::Mutex;
use sled::IVec;

use super::shared::Shared;
use super::tree::{Chunks, Entry};
use crate::error::Result;

pub struct Snapshot {
    shared: Arc<Shared>,
    /// The writer saves here what it replaces.
    replaced: Arc<Mutex<Chunks>>,
    last: IVec,
}

impl Snapshot {
    /// `undone` holds chunks to put back as they were.
    pub fn of(shared: &Arc<Shared>, undone: Chunks) -> Self {
        let replaced = Arc::new(Mutex::new(undone));
        shared.snapshots.lock().push(Arc::downgrade(&replaced));
        Self { shared: shared.clone(), replaced, last: IVec::default() }
    }

    /// The keys that commits have changed since this was last called. It spoils the snapshot.
    pub fn take_changed_keys(&mut self) -> Vec<IVec> {
        std::mem::take(&mut *self.replaced.lock()).into_keys().collect()
    }

    pub fn next(&mut self) -> Result<Option<Entry>> {
        let tree = self.shared.tree()?;
        let replaced = self.replaced.lock();
        loop {
            let present = tree.first_readable_after(&self.last)?;
            let saved = replaced.range::<IVec, _>((Excluded(&self.last), Unbounded)).next();
            let saved = saved.map(|(key, chunk)| (key.clone(), chunk.clone()));
            // Of equal keys, the first wins.
            let both = saved.into_iter().chain(present.map(|(key, chunk)| (key, Some(chunk))));
            let Some((key, chunk)) = both.min_by(|a, b| a.0.cmp(&b.0)) else { return Ok(None) };
            self.last = key.clone();
            if let Some(chunk) = chunk {
                return Ok(Some((key, chunk)));
            }
        }
    }
}
