//! The one writer of records. It groups commits, and keeps sled able to take them:
//! it reopens it after a failed write, and rewrites it to shed deleted bytes, wasted room or unreadable
//! pages.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Change;
use super::counter::{Counter, RESTORING};
use super::directory::{DATABASE, sync_directory};
use super::erasure::Erasure;
use super::reserve::{Reserve, free_bytes};
use super::shared::Shared;
use super::snapshot::Snapshot;
use super::tree::{Chunks, Ledger, Tree};
use crate::error::{Error, Result};

/// sled takes up to about this many times the room of what it is given.
const SPREAD: u64 = 4;
/// Less waste than this is not worth a rewrite.
const LEAST_WASTE: u64 = 32 << 20;
const REWRITTEN: &str = "sled.new";
const REPLACED: &str = "sled.old";

pub type Submission = (Change, Box<dyn FnOnce(Result<()>) + Send>);

pub struct Writer {
    root: PathBuf,
    shared: Arc<Shared>,
    ledger: Ledger,
    counter: Counter,
    reserve: Reserve,
    erasure: Erasure,
    /// A rewrite that failed or gained little is not tried again for a while.
    next_rewrite: Instant,
}

impl Writer {
    pub fn open(root: &Path, shared: Arc<Shared>) -> Result<Self> {
        let mut writer = Self {
            root: root.into(),
            shared,
            ledger: Ledger::default(),
            counter: Counter::open(root)?,
            reserve: Reserve::open(root),
            erasure: Erasure::open(root),
            next_rewrite: Instant::now(),
        };
        writer.reopen(u64::MAX, |_| Ok(()))?;
        for leftover in [REWRITTEN, REPLACED] {
            std::fs::remove_dir_all(writer.root.join(leftover)).ok();
        }
        writer.reserve.replenish();
        Ok(writer)
    }

    /// Whatever has been submitted by the time of a sync shares it.
    pub fn serve(writer: &Mutex<Self>, submissions: &Receiver<Submission>) {
        loop {
            let first = match submissions.recv_timeout(Duration::from_secs(1)) {
                Err(RecvTimeoutError::Disconnected) => break,
                first => first.ok(),
            };
            let (changes, replies): (Vec<_>, Vec<_>) =
                first.into_iter().chain(submissions.try_iter()).unzip();
            let mut writer = writer.lock();
            if matches!(writer.shared.tree(), Err(Error::DiskFull)) {
                // Callers have been told that the commits after this one failed.
                let acknowledged = writer.counter.commits();
                writer.reopen(acknowledged, |_| Ok(())).ok();
            }
            let outcomes = writer.commit(changes);
            replies.into_iter().zip(outcomes).for_each(|(reply, outcome)| reply(outcome));
            writer.reserve.replenish();
            writer.shrink();
            if writer.erasure.is_due() {
                writer.erase();
            }
        }
        let mut writer = writer.lock();
        if writer.erasure.is_owed() {
            writer.erase();
        }
    }

    fn commit(&mut self, changes: Vec<Change>) -> Vec<Result<()>> {
        let (mut written, mut bytes) = (Ok(()), 0);
        let mut apply = |change: Change| {
            written.clone()?;
            self.reserve.make_room(SPREAD * (bytes + change.bytes()), change.is_urgent)?;
            bytes += change.bytes();
            if change.erases {
                self.erasure.schedule();
            }
            // An attempt that meets damage gets rid of it.
            written = self.apply(&change).or_else(|_| self.apply(&change))?;
            Ok(self.ledger.commits)
        };
        let numbers: Vec<Result<u64>> = changes.into_iter().map(&mut apply).collect();
        let mut fault = Error::DiskFull;
        if numbers.iter().any(Result::is_ok) {
            match written.and_then(|()| self.shared.tree()?.flush()) {
                Ok(()) => self.acknowledge().unwrap_or_else(|error| {
                    // After a failed sync, nothing can tell what is on the disk.
                    fault = Error::Internal(format!("a sync failed ({error}); restart the server"));
                    *self.shared.tree.write() = Err(fault.clone());
                }),
                Err(error) => {
                    tracing::warn!(%error, "a write failed, so the database is being reopened");
                    self.reserve.release();
                    // The ledger then tells which of the commits got through.
                    let unsure = |_| Error::Internal(format!("a write failed: {error}"));
                    fault =
                        self.reopen(u64::MAX, |_| Ok(())).map_or_else(unsure, |()| error.clone());
                }
            }
        }
        let is_stored =
            |number| if number <= self.counter.commits() { Ok(()) } else { Err(fault.clone()) };
        numbers.into_iter().map(|number| number.and_then(is_stored)).collect()
    }

    /// The outer error leaves the tree as it was. After the inner one, it must be reopened.
    fn apply(&mut self, change: &Change) -> Result<Result<()>> {
        // Any write may make sled move an unreadable page, and fail halfway.
        if self.shared.tree()?.is_damaged() {
            self.rewrite(Chunks::new())?;
        }
        let (mut old, mut new) = change.chunks(&*self.shared.tree()?)?;
        let (ledger_key, old_ledger) = self.ledger.entry();
        for (key, chunk) in &new {
            self.ledger.replace(key, old.entry(key.clone()).or_default().as_ref(), chunk.as_ref());
        }
        self.ledger.commits += 1;
        old.insert(ledger_key.clone(), Some(old_ledger));
        new.insert(ledger_key, Some(self.ledger.entry().1));

        let tree = self.shared.tree.write();
        self.shared.snapshots.lock().retain(|snapshot| {
            let Some(replaced) = snapshot.upgrade() else { return false };
            let mut replaced = replaced.lock();
            old.iter()
                .for_each(|(key, chunk)| _ = replaced.entry(key.clone()).or_insert(chunk.clone()));
            true
        });
        let applied = tree.as_ref().map_err(Error::clone)?.apply(new);
        drop(tree);
        match applied {
            Err(error @ Error::Damaged(_)) if self.rewrite(old).is_ok() => Err(error),
            applied => Ok(applied),
        }
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.shared.tree()?.sync()?;
        self.counter.advance(self.ledger.commits);
        Ok(())
    }

    /// Refuses a tree that lacks an acknowledged commit, or that has more than `most`.
    fn reopen(&mut self, most: u64, while_closed: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let (mut slot, path) = (self.shared.tree.write(), self.root.join(DATABASE));
        let closed =
            std::mem::replace(&mut *slot, Err(Error::ShuttingDown)).map_or(Ok(()), Tree::close);
        *slot = closed.and_then(|()| while_closed(&self.root)).and_then(|()| {
            if !path.exists() && self.root.join(REPLACED).exists() {
                std::fs::rename(self.root.join(REWRITTEN), &path)?;
            }
            let tree = Tree::open(&path)?;
            sync_directory(&self.root)?;
            self.ledger = tree.audit()?;
            let (found, acknowledged) = (self.ledger.commits, self.counter.commits());
            if acknowledged == RESTORING {
                return Err(Error::Damaged("a restore into it was cut off".into()));
            }
            if found < acknowledged {
                return Err(Error::Damaged(format!(
                    "the database has {found} of its {acknowledged} commits"
                )));
            }
            if found > most {
                return Err(Error::Internal(
                    "a failed write was stored after all; restart the server".into(),
                ));
            }
            tree.sync()?;
            self.counter.advance(found);
            Ok(tree)
        });
        slot.as_ref().map(drop).map_err(Error::clone)
    }

    /// sled reuses the room of what is deleted, but seldom gives it back.
    fn shrink(&mut self) {
        let needed = SPREAD * self.ledger.bytes;
        let is_wasteful = |shared: &Shared| {
            shared.tree().is_ok_and(|tree| tree.file_bytes() > needed + LEAST_WASTE)
        };
        if !is_wasteful(&self.shared)
            || Instant::now() < self.next_rewrite
            || !self.has_room_for_copy()
        {
            return;
        }
        self.rewrite(Chunks::new())
            .unwrap_or_else(|error| tracing::warn!(%error, "the database could not be compacted"));
        if is_wasteful(&self.shared) {
            self.next_rewrite = Instant::now() + Duration::from_secs(3600);
        }
    }

    fn erase(&mut self) {
        let start = Instant::now();
        let erased = if self.has_room_for_copy() {
            self.rewrite(Chunks::new())
        } else {
            Err(Error::DiskFull)
        };
        match erased {
            Ok(()) => {
                tracing::info!(seconds = start.elapsed().as_secs_f64(), "deleted records erased");
                self.erasure.finish(start.elapsed());
            }
            Err(error) => {
                tracing::warn!(%error, "deleted records could not be erased yet");
                self.erasure.postpone();
            }
        }
    }

    fn has_room_for_copy(&self) -> bool {
        free_bytes(&self.root) >= SPREAD * self.ledger.bytes + (4 << 20)
    }

    /// Replaces the tree with a copy of all that can be read, with some chunks put back.
    fn rewrite(&mut self, undone: Chunks) -> Result<()> {
        let (copy, mut entries) =
            (Tree::open(&self.root.join(REWRITTEN))?, Snapshot::of(&self.shared, undone));
        let copied = std::iter::from_fn(|| entries.next().transpose())
            .try_for_each(|entry| copy.insert(entry?));
        let copied = copied
            .and_then(|()| copy.audit())
            .and_then(|_| copy.flush())
            .and_then(|()| copy.sync());
        if let Err(error) = copied.and(copy.close()) {
            std::fs::remove_dir_all(self.root.join(REWRITTEN))?;
            return Err(error);
        }
        sync_directory(&self.root)?;
        // Opening moves the copy into the gap, also after a crash.
        self.reopen(u64::MAX, |root| {
            Ok(std::fs::rename(root.join(DATABASE), root.join(REPLACED))?)
        })?;
        Ok(std::fs::remove_dir_all(self.root.join(REPLACED))?)
    }
}
