//! The one writer of records. It keeps sled able to take commits: it reopens it after a failed
//! write, and puts a rewritten copy in its place.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::JoinHandle;
use std::time::Instant;

use super::change::{Change, Effect};
use super::counter::{Counter, RESTORING};
use super::directory::DATABASE;
use super::erasure::Erasure;
use super::reserve::{Reserve, SPREAD, free_bytes};
use super::rewrite::{REPLACED, REWRITTEN, Rewrite, TreeCopy, remove_copy, remove_replaced};
use super::shared::Shared;
use super::tree::{Chunks, Ledger, Tree};
use crate::error::{Error, Result};

enum Applied {
    Whole,
    /// A write failed, and only reopening the tree can tell whether it has the change.
    Perhaps(Error),
}

pub struct Writer {
    pub shared: Arc<Shared>,
    pub reserve: Reserve,
    pub erasure: Erasure,
    root: PathBuf,
    /// Kept open, so that a rename can be synced when there are no file descriptors to spare.
    root_directory: File,
    ledger: Ledger,
    counter: Counter,
    rewrite: Option<Rewrite>,
    /// The last step of a rewrite, in which the old tree goes.
    removal: Option<JoinHandle<Result<()>>>,
}

impl Writer {
    pub fn open(root: &Path, shared: Arc<Shared>) -> Result<Self> {
        let mut writer = Self {
            shared,
            counter: Counter::open(root)?,
            reserve: Reserve::open(root),
            erasure: Erasure::open(root),
            root: root.into(),
            root_directory: File::open(root)?,
            ledger: Ledger::default(),
            rewrite: None,
            removal: None,
        };
        writer.reopen(u64::MAX)?;
        remove_copy(root);
        fs::remove_dir_all(root.join(REPLACED)).ok();
        writer.reserve.replenish();
        Ok(writer)
    }

    /// Opens the tree again if it could not be for want of room or of file descriptors.
    pub fn reopen_after_shortage(&mut self) {
        if matches!(self.shared.tree(), Err(Error::DiskFull | Error::Busy(_))) {
            // Callers have been told that the commits after this one failed.
            self.reopen(self.counter.commits()).ok();
        }
    }

    pub fn commit(&mut self, changes: Vec<Change>) -> Vec<Result<()>> {
        let (mut written, mut bytes) = (Ok(()), 0);
        let mut numbers: Vec<Result<u64>> = Vec::new();
        for change in changes {
            if let Err(error) = &written {
                numbers.push(Err(Error::clone(error)));
                continue;
            }
            numbers.push(match self.admit_and_apply(&change, bytes) {
                Ok(Applied::Whole) => Ok(self.ledger.commits),
                Ok(Applied::Perhaps(error)) => {
                    written = Err(error);
                    Ok(self.ledger.commits)
                }
                Err(refusal) => Err(refusal),
            });
            if let Some(Ok(_)) = numbers.last() {
                bytes += change.bytes();
            }
        }
        let mut fault = Error::DiskFull;
        if numbers.iter().any(Result::is_ok) {
            match written.and_then(|()| self.shared.tree()?.flush()) {
                Ok(()) => self.acknowledge().unwrap_or_else(|error| fault = self.halt(&error)),
                Err(error) => {
                    tracing::warn!(%error, "a write failed, so the database is being reopened");
                    self.reserve.release();
                    // The ledger then tells which of the commits got through.
                    let unsure = |_| Error::Internal(format!("a write failed: {error}"));
                    fault = self.reopen(u64::MAX).map_or_else(unsure, |()| error.clone());
                }
            }
        }
        let is_stored =
            |number| if number <= self.counter.commits() { Ok(()) } else { Err(fault.clone()) };
        numbers.into_iter().map(|number| number.and_then(is_stored)).collect()
    }

    /// Says whether there was any garbage.
    pub fn collect_batch(&mut self) -> Result<bool> {
        let Some(prefix) = self.shared.garbage()? else { return Ok(false) };
        self.commit(vec![Change::collecting(prefix)]).into_iter().collect::<Result<()>>()?;
        Ok(true)
    }

    /// After a failed sync, nothing can tell what is on the disk.
    fn halt(&self, cause: &Error) -> Error {
        let fault = Error::Internal(format!("a sync failed ({cause}); restart the server"));
        *self.shared.tree.write() = Err(fault.clone());
        fault
    }

    fn admit_and_apply(&mut self, change: &Change, unsynced_bytes: u64) -> Result<Applied> {
        self.reserve.make_room(SPREAD * (unsynced_bytes + change.bytes()), change.is_urgent)?;
        if change.erases {
            self.erasure.schedule();
        }
        // An attempt that meets damage gets rid of it.
        self.apply(change).or_else(|_| self.apply(change))
    }

    /// An error leaves the tree as it was.
    fn apply(&mut self, change: &Change) -> Result<Applied> {
        // Any write may make sled move an unreadable page, and fail halfway.
        if self.shared.tree()?.is_damaged() {
            self.shed_damage(Chunks::new())?;
        }
        let Effect { mut old, mut new } = change.effect(&*self.shared.tree()?)?;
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
            for (key, chunk) in &old {
                replaced.entry(key.clone()).or_insert(chunk.clone());
            }
            true
        });
        let applied = tree.as_ref().map_err(Error::clone)?.apply(new);
        drop(tree);
        match applied {
            Err(error @ Error::Damaged(_)) if self.shed_damage(old).is_ok() => Err(error),
            Err(error) => Ok(Applied::Perhaps(error)),
            Ok(()) => Ok(Applied::Whole),
        }
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.shared.tree()?.sync()?;
        self.counter.advance(self.ledger.commits);
        Ok(())
    }

    fn reopen(&mut self, most_commits: u64) -> Result<()> {
        // Its copy may have commits that turn out to be lost.
        self.give_up_rewrite();
        let shared = self.shared.clone();
        let mut slot = shared.tree.write();
        let old = std::mem::replace(&mut *slot, Err(Error::ShuttingDown));
        *slot = old.map_or(Ok(()), Tree::close).and_then(|()| self.open_tree(most_commits));
        slot.as_ref().map(drop).map_err(Error::clone)
    }

    /// Refuses a tree that lacks an acknowledged commit, or that has too many.
    fn open_tree(&mut self, most_commits: u64) -> Result<Tree> {
        let path = self.root.join(DATABASE);
        // A finished copy moves into the gap, also after a crash.
        if !path.exists() && self.root.join(REPLACED).exists() {
            fs::rename(self.root.join(REWRITTEN), &path)?;
        }
        let tree = Tree::open(&path)?;
        self.root_directory.sync_all()?;
        let ledger = tree.audit()?;
        let (found, acknowledged) = (ledger.commits, self.counter.commits());
        if acknowledged == RESTORING {
            return Err(Error::Damaged("a restore into it was cut off".into()));
        }
        if found < acknowledged {
            let problem = format!("the database has {found} of its {acknowledged} commits");
            return Err(Error::Damaged(problem));
        }
        if found > most_commits {
            let problem = "a failed write was stored after all; restart the server";
            return Err(Error::Internal(problem.into()));
        }
        tree.sync()?;
        self.ledger = ledger;
        self.counter.advance(found);
        Ok(tree)
    }

    /// sled reuses the room of what is deleted, but seldom gives it back.
    pub fn waste(&self) -> u64 {
        let file_bytes = self.shared.tree().map_or(0, |tree| tree.file_bytes());
        file_bytes.saturating_sub(SPREAD * self.ledger.bytes)
    }

    pub fn has_room_for_copy(&self) -> bool {
        free_bytes(&self.root) >= SPREAD * self.ledger.bytes + (4 << 20)
    }

    pub fn start_rewrite(&mut self) -> Result<()> {
        if self.erasure.is_owed() {
            self.erasure.begin();
        }
        if !self.has_room_for_copy() {
            return Err(Error::DiskFull);
        }
        self.rewrite = Some(Rewrite::start(&self.shared, &self.root)?);
        Ok(())
    }

    pub fn is_rewriting(&self) -> bool {
        self.rewrite.is_some() || self.removal.is_some()
    }

    /// Takes a rewrite's next step, if the last has ended.
    pub fn advance_rewrite(&mut self) -> Result<()> {
        if self.rewrite.as_ref().is_some_and(Rewrite::is_ready) {
            self.adopt_copy()?;
        }
        if self.removal.as_ref().is_some_and(JoinHandle::is_finished) {
            self.await_removal()?;
        }
        Ok(())
    }

    pub fn finish_rewrite(&mut self) -> Result<()> {
        self.adopt_copy()?;
        self.await_removal()
    }

    fn give_up_rewrite(&mut self) {
        self.await_removal().ok();
        self.rewrite = None;
        self.erasure.give_up();
    }

    /// The only step of a rewrite that commits wait for.
    fn adopt_copy(&mut self) -> Result<()> {
        let Some(rewrite) = self.rewrite.take() else { return Ok(()) };
        let copy = rewrite.wait();
        let paused = Instant::now();
        let old = self.replace_tree(copy.and_then(|mut copy| copy.catch_up().map(|_| copy)))?;
        tracing::info!(writes_paused = paused.elapsed().as_secs_f64(), "database rewritten");
        let root = self.root.clone();
        self.removal =
            Some(std::thread::Builder::new().spawn(move || remove_replaced(old, &root))?);
        Ok(())
    }

    fn await_removal(&mut self) -> Result<()> {
        let Some(removal) = self.removal.take() else { return Ok(()) };
        removal.join().map_err(|_| Error::Internal("a rewrite panicked".into()))??;
        self.erasure.finish();
        Ok(())
    }

    /// No commit is safe until it is done, so it does not run beside them.
    fn shed_damage(&mut self, undone: Chunks) -> Result<()> {
        self.give_up_rewrite();
        let copy = TreeCopy::of(&self.shared, &self.root, undone, &AtomicBool::new(false));
        remove_replaced(self.replace_tree(copy)?, &self.root)
    }

    /// Readers go on with the old tree until the copy is open. If that fails, the old one stays.
    /// Otherwise it is returned.
    fn replace_tree(&mut self, copy: Result<TreeCopy>) -> Result<Option<Tree>> {
        let (current, replaced) = (self.root.join(DATABASE), self.root.join(REPLACED));
        let set_aside = copy.and_then(TreeCopy::finish).and_then(|()| {
            self.root_directory.sync_all()?;
            fs::remove_dir_all(&replaced).ok();
            Ok(fs::rename(&current, &replaced)?)
        });
        set_aside.inspect_err(|_| remove_copy(&self.root))?;
        let tree = match self.open_tree(u64::MAX) {
            Ok(tree) => tree,
            Err(error) => {
                self.put_back_replaced().map_err(|cause| self.halt(&cause))?;
                return Err(error);
            }
        };
        Ok(std::mem::replace(&mut *self.shared.tree.write(), Ok(tree)).ok())
    }

    fn put_back_replaced(&self) -> Result<()> {
        let current = self.root.join(DATABASE);
        if current.exists() {
            fs::rename(&current, self.root.join(REWRITTEN))?;
        }
        fs::rename(self.root.join(REPLACED), current)?;
        self.root_directory.sync_all()?;
        remove_copy(&self.root);
        Ok(())
    }
}
