//! Typed records in sled, changed atomically and durably by one thread.
//!
//! sled moves a node of over about 128 KiB to a side file that it never syncs or reclaims, so every
//! record is cut into 4 KiB chunks, stored under its key and the chunk's number.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::codec;
use super::keys::{Key, KeyPart, Table};
use crate::error::{Error, Result};

const CHUNK_BYTES: usize = 4096;
const CACHE_BYTES: u64 = 16 << 20;

/// Edits that reach the disk together or not at all.
#[derive(Default)]
pub struct Change {
    /// Everything under each prefix goes, and the value, if there is one, takes its place.
    edits: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl Change {
    pub fn put<T: Serialize>(&mut self, key: Key<T>, value: &T) -> Result<()> {
        let mut bytes = Vec::new();
        codec::encode_into(value, &mut bytes)?;
        self.edits.push((key.bytes, Some(bytes)));
        Ok(())
    }

    pub fn remove<T>(&mut self, key: Key<T>) {
        self.edits.push((key.bytes, None));
    }

    pub fn clear<Id, T>(&mut self, table: Table<Id, T>) {
        self.edits.push((table.prefix, None));
    }
}

type Submission = (Change, Box<dyn FnOnce(Result<()>) + Send>);

pub struct Database {
    /// The lock keeps a reader from seeing half of a record's chunks replaced. It is never held
    /// during a sync.
    tree: Arc<RwLock<sled::Db>>,
    writer: Option<(mpsc::Sender<Submission>, JoinHandle<()>)>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let tree = sled::Config::new().path(path).cache_capacity(CACHE_BYTES).open()?;
        let (tree, file) = (Arc::new(RwLock::new(tree)), File::open(path.join("db"))?);
        let (sender, submissions) = mpsc::channel();
        let shared = tree.clone();
        let thread = std::thread::Builder::new().name("store".into());
        let thread = thread.spawn(move || write_groups(&shared, &file, &submissions))?;
        Ok(Self { tree, writer: Some((sender, thread)) })
    }

    /// Calls `done` once the change is on disk. Changes apply in the order submitted.
    pub fn submit(&self, change: Change, done: impl FnOnce(Result<()>) + Send + 'static) {
        if let Some((sender, _)) = &self.writer {
            // If the writer has died, `done` is dropped, which `commit` reports.
            sender.send((change, Box::new(done))).ok();
        }
    }

    /// Returns once the change is on disk.
    pub fn commit(&self, change: Change) -> Result<()> {
        let (sender, outcome) = mpsc::channel();
        self.submit(change, move |result| drop(sender.send(result)));
        outcome.recv().map_err(|_| Error::Internal("the store's writer has stopped".into()))?
    }

    pub fn get<T: DeserializeOwned>(&self, key: &Key<T>) -> Result<Option<T>> {
        self.read(&key.bytes)
    }

    /// A table's records in key order, from just after one of them.
    pub fn forwards<Id: KeyPart, T: DeserializeOwned>(
        &self,
        table: Table<Id, T>,
        after: Option<Id>,
    ) -> impl Iterator<Item = Result<T>> {
        let start = after.map_or(table.prefix.clone(), |id| past(&table.at(id).bytes));
        self.values(self.tree.read().range(start..past(&table.prefix)).keys())
    }

    /// A table's records in reverse, from just before one of them.
    pub fn backwards<Id: KeyPart, T: DeserializeOwned>(
        &self,
        table: Table<Id, T>,
        before: Option<Id>,
    ) -> impl Iterator<Item = Result<T>> {
        let end = before.map_or(past(&table.prefix), |id| table.at(id).bytes);
        self.values(self.tree.read().range(table.prefix..end).keys().rev())
    }

    fn values<T: DeserializeOwned>(
        &self,
        chunk_keys: impl Iterator<Item = sled::Result<sled::IVec>>,
    ) -> impl Iterator<Item = Result<T>> {
        let value = |chunk_key: sled::Result<sled::IVec>| match chunk_key?.strip_suffix(&[0; 4]) {
            Some(key) => self.read(key),
            None => Ok(None),
        };
        chunk_keys.filter_map(move |chunk_key| value(chunk_key).transpose())
    }

    fn read<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        let mut bytes = Vec::new();
        let tree = self.tree.read();
        for chunk in tree.scan_prefix(key).values() {
            bytes.extend_from_slice(&chunk?);
        }
        drop(tree);
        if bytes.is_empty() { Ok(None) } else { codec::decode(&bytes).map(Some) }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.writer.take() {
            drop(sender);
            thread.join().ok();
        }
    }
}

/// A key after every one that begins with `prefix`.
fn past(prefix: &[u8]) -> Vec<u8> {
    [prefix, &[u8::MAX; 24]].concat()
}

/// Whatever has been submitted by the time of a sync shares it.
fn write_groups(tree: &RwLock<sled::Db>, file: &File, submissions: &mpsc::Receiver<Submission>) {
    let unlocked = tree.read().clone();
    while let Ok(first) = submissions.recv() {
        let group: Vec<_> = std::iter::once(first).chain(submissions.try_iter()).collect();
        let apply = |(change, done): Submission| {
            (batch(&unlocked, change).and_then(|batch| Ok(tree.write().apply_batch(batch)?)), done)
        };
        let applied: Vec<_> = group.into_iter().map(apply).collect();
        // sled's flush only writes its buffers out.
        let synced = unlocked.flush().map_err(Error::from).and_then(|_| Ok(file.sync_data()?));
        applied.into_iter().for_each(|(result, done)| done(result.and(synced.clone())));
    }
}

fn batch(tree: &sled::Db, change: Change) -> Result<sled::Batch> {
    let mut batch = sled::Batch::default();
    for (prefix, value) in change.edits {
        for key in tree.scan_prefix(&prefix).keys() {
            batch.remove(key?);
        }
        for (number, chunk) in (0u32..).zip(value.unwrap_or_default().chunks(CHUNK_BYTES)) {
            batch.insert([&prefix[..], &number.to_be_bytes()].concat(), chunk);
        }
    }
    Ok(batch)
}

impl From<sled::Error> for Error {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Corruption { .. } => Self::Damaged("the database cannot be read".into()),
            other => Self::Internal(format!("sled failed: {other}")),
        }
    }
}
