//! Typed records, changed atomically and durably by one thread.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use parking_lot::{Mutex, MutexGuard};
use serde::de::DeserializeOwned;

use super::change::Change;
use super::codec;
use super::keys::{Key, KeyPart, Table, past};
use super::reserve::{self, SPREAD};
use super::shared::Shared;
use super::snapshot::Snapshot;
use super::tree::{Chunks, Tree};
use super::upkeep::{self, Submission};
use super::writer::Writer;
use crate::error::{Error, Result};

pub struct Database {
    pub(super) shared: Arc<Shared>,
    root: PathBuf,
    writer: Arc<Mutex<Writer>>,
    thread: Option<(mpsc::Sender<Submission>, JoinHandle<()>)>,
}

impl Database {
    /// `root` is the data directory.
    pub fn open(root: &Path) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let writer = Arc::new(Mutex::new(Writer::open(root, shared.clone())?));
        let ((sender, submissions), its_writer) = (mpsc::channel(), writer.clone());
        let thread = std::thread::Builder::new().name("store".into());
        let thread = thread.spawn(move || upkeep::serve(&its_writer, &submissions))?;
        Ok(Self { shared, root: root.into(), writer, thread: Some((sender, thread)) })
    }

    /// Calls `done` once the change is on disk. Changes apply in the order submitted.
    pub fn submit(&self, change: Change, done: impl FnOnce(Result<()>) + Send + 'static) {
        if let Some((sender, _)) = &self.thread {
            // If the writer has died, `done` is dropped, which `commit` reports.
            sender.send((change, Box::new(done))).ok();
        }
    }

    /// Returns once the change is on disk. After [`Error::DiskFull`], none of it ever will be.
    pub fn commit(&self, change: Change) -> Result<()> {
        let (sender, outcome) = mpsc::channel();
        self.submit(change, move |result| drop(sender.send(result)));
        outcome.recv().map_err(|_| Error::Internal("the store's writer has stopped".into()))?
    }

    pub(super) fn commit_unless_empty(&self, change: Change) -> Result<()> {
        if change.is_empty() { Ok(()) } else { self.commit(change) }
    }

    pub(super) fn check_room(&self, bytes: usize) -> Result<()> {
        reserve::check_room(&self.root, SPREAD * bytes as u64)
    }

    /// Returns once there is none. Otherwise it is collected bit by bit, between commits.
    pub(super) fn collect_garbage(&self) -> Result<()> {
        loop {
            let mut writer = self.writer.lock();
            if !writer.collect_batch()? {
                return Ok(());
            }
            MutexGuard::unlock_fair(writer);
        }
    }

    /// The records as they are now, and whatever `meanwhile` finds before the next commit.
    pub(super) fn snapshot<T>(&self, meanwhile: impl FnOnce() -> T) -> (Snapshot, T) {
        let _paused = self.writer.lock();
        (Snapshot::of(&self.shared, Chunks::new()), meanwhile())
    }

    pub fn get<T: DeserializeOwned>(&self, key: &Key<T>) -> Result<Option<T>> {
        let bytes = read(&*self.shared.tree()?, &key.bytes)?;
        (!bytes.is_empty()).then(|| codec::decode(&bytes)).transpose()
    }

    /// A record as format 1 had it, unless it has been converted.
    pub(super) fn get_format_1<T, Old: DeserializeOwned>(
        &self,
        key: &Key<T>,
    ) -> Result<Option<Old>> {
        let bytes = read(&*self.shared.tree()?, &key.bytes)?;
        codec::is_format_1(&bytes).then(|| codec::decode(&bytes)).transpose()
    }

    /// The first bytes of the id that comes next in a table, or first.
    pub(super) fn next_id<Id: KeyPart, T, const BYTES: usize>(
        &self,
        table: &Table<Id, T>,
        after: Option<Id>,
    ) -> Result<Option<[u8; BYTES]>> {
        let start = after.map_or(table.prefix.clone(), |id| past(&table.at(id).bytes));
        let Some((key, _)) = self.shared.tree()?.first_after(&start)? else { return Ok(None) };
        Ok(key.strip_prefix(&table.prefix[..]).and_then(<[u8]>::first_chunk).copied())
    }

    /// A table's records in key order, from just after one of them.
    pub fn forwards<Id: KeyPart, T: DeserializeOwned>(
        &self,
        table: Table<Id, T>,
        after: Option<Id>,
    ) -> impl Iterator<Item = Result<T>> {
        let start = after.map_or(table.prefix.clone(), |id| past(&table.at(id).bytes));
        self.walk(table.prefix, start, past, Tree::first_after)
    }

    /// A table's records in reverse, from just before one of them.
    pub fn backwards<Id: KeyPart, T: DeserializeOwned>(
        &self,
        table: Table<Id, T>,
        before: Option<Id>,
    ) -> impl Iterator<Item = Result<T>> {
        let end = before.map_or(past(&table.prefix), |id| table.at(id).bytes);
        self.walk(table.prefix, end, <[u8]>::to_vec, Tree::last_before)
    }

    /// Holds nothing of sled's between records, so that it can be reopened at any time.
    fn walk<T: DeserializeOwned>(
        &self,
        prefix: Vec<u8>,
        mut cursor: Vec<u8>,
        beyond: fn(&[u8]) -> Vec<u8>,
        neighbour: fn(&Tree, &[u8]) -> Result<Option<super::tree::Entry>>,
    ) -> impl Iterator<Item = Result<T>> {
        let mut next = move || {
            let tree = self.shared.tree()?;
            let found = neighbour(&tree, &cursor)?.filter(|(key, _)| key.starts_with(&prefix));
            let Some((chunk_key, _)) = found else { return Ok(None) };
            let key = &chunk_key[..chunk_key.len() - size_of::<u32>()];
            cursor = beyond(key);
            let bytes = read(&tree, key)?;
            drop(tree);
            codec::decode(&bytes).map(Some)
        };
        std::iter::from_fn(move || next().transpose())
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            thread.join().ok();
        }
    }
}

fn read(tree: &Tree, key: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for entry in tree.under(key) {
        bytes.extend_from_slice(&entry?.1);
    }
    Ok(bytes)
}
