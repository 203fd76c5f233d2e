//! What readers share with the writer.

use std::sync::Weak;

use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};

use super::tree::{Chunks, Tree};
use crate::error::{Error, Result};

pub struct Shared {
    /// The tree, or why it is closed. The lock keeps a reader from seeing half of a record's chunks
    /// replaced, and is not held during a commit's sync.
    pub tree: RwLock<Result<Tree>>,
    /// For each snapshot, the chunks that have been replaced since.
    pub snapshots: Mutex<Vec<Weak<Mutex<Chunks>>>>,
}

impl Default for Shared {
    fn default() -> Self {
        Self { tree: RwLock::new(Err(Error::ShuttingDown)), snapshots: Mutex::default() }
    }
}

impl Shared {
    pub fn tree(&self) -> Result<MappedRwLockReadGuard<'_, Tree>> {
        RwLockReadGuard::try_map_or_err(self.tree.read(), |tree| {
            tree.as_ref().map_err(Error::clone)
        })
        .map_err(|(_, error)| error)
    }
}
