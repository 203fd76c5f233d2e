//! A copy of the database, made to take its place. It sheds deleted bytes, wasted room and
//! unreadable pages.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;

use super::change::BATCH_CHUNKS;
use super::shared::Shared;
use super::snapshot::Snapshot;
use super::tree::{Chunks, Tree};
use crate::error::{Error, Result};

pub const REWRITTEN: &str = "sled.new";
pub const REPLACED: &str = "sled.old";

/// A long sync of the copy would hold up those of the logs.
const CHUNKS_PER_SYNC: usize = 4 * BATCH_CHUNKS;
/// Freeing a large file at once would do so too.
const FREED_AT_ONCE: u64 = 16 << 20;
/// Commits may come faster than they are copied.
const MOST_ROUNDS: usize = 8;

pub struct TreeCopy {
    tree: Tree,
    /// Tells which keys have changed since they were copied.
    source: Snapshot,
    shared: Arc<Shared>,
    unsynced_chunks: usize,
}

impl TreeCopy {
    /// Of all that can be read, with the `undone` chunks put back as they were.
    pub fn of(
        shared: &Arc<Shared>,
        root: &Path,
        undone: Chunks,
        stop: &AtomicBool,
    ) -> Result<Self> {
        remove_copy(root);
        let tree = Tree::open(&root.join(REWRITTEN))?;
        let source = Snapshot::of(shared, undone);
        let mut copy = Self { tree, source, shared: shared.clone(), unsynced_chunks: 0 };
        while let Some((key, chunk)) = copy.source.next()? {
            if stop.load(Relaxed) {
                return Err(Error::Cancelled);
            }
            copy.set(&key, Some(chunk))?;
        }
        Ok(copy)
    }

    fn set(&mut self, key: &[u8], chunk: Option<sled::IVec>) -> Result<()> {
        self.tree.set(key, chunk)?;
        self.unsynced_chunks += 1;
        if self.unsynced_chunks == CHUNKS_PER_SYNC { self.sync() } else { Ok(()) }
    }

    fn sync(&mut self) -> Result<()> {
        self.unsynced_chunks = 0;
        self.tree.flush()?;
        self.tree.sync()
    }

    /// Copies what has been committed since it last did, and says how many chunks that was.
    pub fn catch_up(&mut self) -> Result<usize> {
        let keys = self.source.take_changed_keys();
        for key in &keys {
            let chunk = self.shared.tree()?.get(key)?;
            self.set(key, chunk)?;
        }
        Ok(keys.len())
    }

    /// When it opens, sled reads all that has been written since it last did.
    fn reopen(mut self, root: &Path) -> Result<Self> {
        self.sync()?;
        self.tree.close()?;
        Ok(Self { tree: Tree::open(&root.join(REWRITTEN))?, ..self })
    }

    /// Leaves it checked, on disk and closed.
    pub fn finish(mut self) -> Result<()> {
        let checked = self.tree.audit().and_then(|_| self.sync());
        checked.and(self.tree.close())
    }
}

pub fn remove_copy(root: &Path) {
    let folder = root.join(REWRITTEN);
    // An empty one is left by a want of file descriptors, and only the first call needs none.
    fs::remove_dir(&folder).or_else(|_| fs::remove_dir_all(&folder)).ok();
}

/// A copy that a thread is making while commits go on. Dropping it gives the copy up.
pub struct Rewrite {
    root: PathBuf,
    thread: Option<JoinHandle<Result<TreeCopy>>>,
    stop: Arc<AtomicBool>,
}

impl Rewrite {
    pub fn start(shared: &Arc<Shared>, root: &Path) -> Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let (shared, its_root, its_stop) = (shared.clone(), root.to_owned(), stop.clone());
        let copy = move || {
            let mut copy = TreeCopy::of(&shared, &its_root, Chunks::new(), &its_stop)?;
            copy.catch_up()?;
            copy = copy.reopen(&its_root)?;
            for _ in 0..MOST_ROUNDS {
                if copy.catch_up()? <= BATCH_CHUNKS {
                    break;
                }
            }
            Ok(copy)
        };
        let thread = std::thread::Builder::new().name("rewrite".into()).spawn(copy)?;
        Ok(Self { root: root.into(), thread: Some(thread), stop })
    }

    pub fn is_ready(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub fn wait(mut self) -> Result<TreeCopy> {
        let copy = self.thread.take().and_then(|thread| thread.join().ok());
        copy.ok_or_else(|| Error::Internal("a rewrite panicked".into()))?
    }
}

impl Drop for Rewrite {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.stop.store(true, Relaxed);
            if let Ok(Ok(copy)) = thread.join() {
                copy.tree.close().ok();
            }
            remove_copy(&self.root);
        }
    }
}

/// Closes and removes a tree that a copy has replaced.
pub fn remove_replaced(tree: Option<Tree>, root: &Path) -> Result<()> {
    let folder = root.join(REPLACED);
    if tree.is_some_and(|tree| tree.close().is_ok())
        && let Ok(file) = File::options().write(true).open(folder.join("db"))
    {
        for steps_left in (0..file.metadata()?.len() / FREED_AT_ONCE).rev() {
            file.set_len(steps_left * FREED_AT_ONCE)?;
        }
    }
    Ok(fs::remove_dir_all(folder)?)
}
