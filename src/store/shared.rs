//! What readers share with the writer.

use std::sync::{Arc, Weak};

use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};
use serde_bytes::ByteBuf;

use super::codec;
use super::keys::Table;
use super::tree::{Chunks, Tree};
use crate::error::{Error, Result};

pub struct Shared {
    /// The tree, or why it is closed. The lock keeps a reader from seeing half of a record's chunks
    /// replaced, and is not held during a commit's sync.
    pub tree: RwLock<Result<Tree>>,
    /// For each snapshot, the chunks that have been replaced since.
    pub snapshots: Mutex<Vec<Weak<Mutex<Chunks>>>>,
    /// The keys of the values that are being staged.
    staging: Mutex<Vec<Vec<u8>>>,
}

impl Default for Shared {
    fn default() -> Self {
        let tree = RwLock::new(Err(Error::ShuttingDown));
        Self { tree, snapshots: Mutex::default(), staging: Mutex::default() }
    }
}

impl Shared {
    pub fn tree(&self) -> Result<MappedRwLockReadGuard<'_, Tree>> {
        RwLockReadGuard::try_map_or_err(self.tree.read(), |tree| {
            tree.as_ref().map_err(Error::clone)
        })
        .map_err(|(_, error)| error)
    }

    pub fn has_snapshots(&self) -> bool {
        self.snapshots.lock().iter().any(|snapshot| snapshot.strong_count() > 0)
    }

    pub fn has_garbage_markers(&self) -> bool {
        self.tree().is_ok_and(|tree| tree.under(&Table::garbage().prefix).next().is_some())
    }

    /// The prefix of some chunks that no record names, and that none is going to.
    pub fn garbage(&self) -> Result<Option<Vec<u8>>> {
        for entry in self.tree()?.under(&Table::garbage().prefix) {
            let prefix: ByteBuf = codec::decode(&entry?.1)?;
            if !self.staging.lock().contains(&prefix) {
                return Ok(Some(prefix.into_vec()));
            }
        }
        Ok(None)
    }
}

/// While it lives, the chunks under its key are not collected.
pub struct Staging {
    pub key: Vec<u8>,
    shared: Arc<Shared>,
}

impl Staging {
    pub fn begin(shared: &Arc<Shared>, key: Vec<u8>) -> Self {
        shared.staging.lock().push(key.clone());
        Self { key, shared: shared.clone() }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let mut keys = self.shared.staging.lock();
        if let Some(at) = keys.iter().position(|key| *key == self.key) {
            keys.swap_remove(at);
        }
    }
}
