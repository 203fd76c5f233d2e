//! sled itself: chunks under keys, and a ledger that tells whether they are all there.
//!
//! After damage sled may panic, or open as if some records had never been written.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Bound;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};
use sled::IVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::directory::{create_private, open_to_lock, sync_directory};
use super::keys::BULK;
use crate::error::{Error, Result};

const CACHE_BYTES: u64 = 16 << 20;
const LEDGER_KEY: &[u8] = b"#";

/// A key and its chunk.
pub type Entry = (IVec, IVec);

/// The chunk that each key is to have, or had.
pub type Chunks = BTreeMap<IVec, Option<IVec>>;

/// Written with every commit.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Ledger {
    pub commits: u64,
    /// About how much room the entries need.
    pub bytes: u64,
    /// The sum of the hashes of all entries but the bulk ones, which would be slow to check.
    digest: u64,
}

impl Ledger {
    pub fn replace(&mut self, key: &[u8], old: Option<&IVec>, new: Option<&IVec>) {
        let size = |chunk: Option<&IVec>| chunk.map_or(0, |chunk| 64 + chunk.len() as u64);
        let hash = |chunk: Option<&IVec>| match chunk {
            Some(chunk) if key < BULK => xxh3_64_with_seed(chunk, xxh3_64(key)),
            _ => 0,
        };
        self.bytes = (self.bytes + size(new)).saturating_sub(size(old));
        self.digest = self.digest.wrapping_add(hash(new)).wrapping_sub(hash(old));
    }

    pub fn entry(&self) -> Entry {
        (LEDGER_KEY.into(), bytemuck::bytes_of(self).into())
    }
}

pub struct Tree {
    db: sled::Db,
    file: File,
    /// Whether a page has turned out to be unreadable.
    is_damaged: AtomicBool,
}

impl Tree {
    pub fn open(path: &Path) -> Result<Self> {
        create_private(path)?;
        remove_unfinished_files(path)?;
        let db = guarded(|| sled::Config::new().path(path).cache_capacity(CACHE_BYTES).open())?;
        // sled leaves this unsynced, and cannot open if a power cut fills it with zeros.
        File::open(path.join("conf"))?.sync_all()?;
        sync_directory(path)?;
        Ok(Self { db, file: open_to_lock(&path.join("db"))?, is_damaged: false.into() })
    }

    /// Its ledger, if the entries agree with it.
    pub fn audit(&self) -> Result<Ledger> {
        let stored = self.get(LEDGER_KEY)?.map(|bytes| bytemuck::try_pod_read_unaligned(&bytes));
        let (stored, mut found) = (stored.unwrap_or(Ok(Ledger::default())), Ledger::default());
        for entry in self.entries(
            self.db.range::<&[u8], _>((Bound::Excluded(LEDGER_KEY), Bound::Excluded(BULK))),
        ) {
            let (key, chunk) = entry?;
            found.replace(&key, None, Some(&chunk));
        }
        let is_whole = |stored: &Ledger| stored.digest == found.digest;
        stored.ok().filter(is_whole).ok_or_else(|| Error::Damaged("records are missing".into()))
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        self.guarded(|| self.db.get(key))
    }

    pub fn first_after(&self, start: &[u8]) -> Result<Option<Entry>> {
        self.guarded(|| self.db.get_gt(start))
    }

    /// The same, but it steps over pages that cannot be read.
    pub fn first_readable_after(&self, start: &[u8]) -> Result<Option<Entry>> {
        match retried(|| self.first_after(start)) {
            Err(Error::Damaged(_)) => {}
            found => return found,
        }
        // Ever longer jumps find the far side of the damage, and steps back find its edge.
        let jumps =
            |at: usize| (start[at]..u8::MAX).map(move |byte| [&start[..at], &[byte + 1]].concat());
        let land = |key: Vec<u8>| Some((self.get(&key).ok()?, IVec::from(key)));
        let Some((chunk, mut edge)) = (0..start.len()).rev().flat_map(jumps).find_map(land) else {
            return Ok(None);
        };
        let mut first = chunk.map(|chunk| (edge.clone(), chunk));
        while let Ok(Some(entry)) = retried(|| self.last_before(&edge))
            && *entry.0 > *start
        {
            edge = entry.0.clone();
            first = Some(entry);
        }
        if first.is_some() { Ok(first) } else { self.first_readable_after(&edge) }
    }

    pub fn last_before(&self, end: &[u8]) -> Result<Option<Entry>> {
        self.guarded(|| self.db.get_lt(end))
    }

    pub fn under(&self, prefix: &[u8]) -> impl Iterator<Item = Result<Entry>> {
        self.entries(self.db.scan_prefix(prefix))
    }

    fn entries(&self, mut entries: sled::Iter) -> impl Iterator<Item = Result<Entry>> {
        std::iter::from_fn(move || self.guarded(|| entries.next().transpose()).transpose())
    }

    fn guarded<T>(&self, call: impl FnOnce() -> sled::Result<T>) -> Result<T> {
        guarded(call).inspect_err(|error| {
            _ = self.is_damaged.fetch_or(matches!(error, Error::Damaged(_)), Relaxed)
        })
    }

    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }

    /// All or nothing, also across a crash, unless it meets a page that cannot be read.
    pub fn apply(&self, chunks: Chunks) -> Result<()> {
        let mut batch = sled::Batch::default();
        for (key, chunk) in chunks {
            match chunk {
                Some(chunk) => batch.insert(key, chunk),
                None => batch.remove(key),
            }
        }
        self.guarded(|| self.db.apply_batch(batch))
    }

    /// For a new tree, which nothing relies on until it has been filled.
    pub fn set(&self, key: &[u8], chunk: Option<IVec>) -> Result<()> {
        match chunk {
            Some(chunk) => self.guarded(|| self.db.insert(key, chunk)).map(drop),
            None => self.guarded(|| self.db.remove(key)).map(drop),
        }
    }

    /// Writes out sled's buffers. Its own `flush` does not make them durable.
    pub fn flush(&self) -> Result<()> {
        self.guarded(|| self.db.flush()).map(drop)
    }

    pub fn sync(&self) -> Result<()> {
        Ok(self.file.sync_data()?)
    }

    pub fn file_bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    /// Returns once sled's threads have let go of its files.
    pub fn close(self) -> Result<()> {
        let Self { db, file, .. } = self;
        guarded(|| {
            drop(db);
            Ok(())
        })?;
        for _ in 0..5000 {
            if file.try_lock().is_ok() {
                return Ok(());
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Err(Error::Internal("sled did not close".into()))
    }
}

/// Beside an unreadable page, a read of a sound one can fail now and then.
fn retried<T>(read: impl Fn() -> Result<T>) -> Result<T> {
    read().or_else(|_| read()).or_else(|_| read())
}

/// sled takes what it was cut off from writing for damage: a snapshot, which it writes at each start,
/// or the `conf` that it writes before it makes a new database.
fn remove_unfinished_files(path: &Path) -> Result<()> {
    let is_new = !path.join("db").try_exists()?;
    for entry in fs::read_dir(path)? {
        let file = entry?.path();
        let is_unfinished = file.extension().is_some_and(|extension| extension == "generating");
        if is_unfinished || (is_new && file.ends_with("conf")) {
            fs::remove_file(file)?;
        }
    }
    Ok(())
}

fn guarded<T>(call: impl FnOnce() -> sled::Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(error))) if error.raw_os_error().is_some() => Err(error.into()),
        Ok(Err(_)) | Err(_) => Err(Error::Damaged("the database cannot be read".into())),
    }
}
