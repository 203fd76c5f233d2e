//! Weights and checkpoints, which are written and read as a stream of chunks and never held twice.
//!
//! Their chunks are committed in batches, under a marker that calls them garbage. The commit of the
//! record that names the value removes the marker.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::marker::PhantomData;
use std::path::Path;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_bytes::ByteBuf;
use sled::IVec;

use super::change::{BATCH_CHUNKS, CHUNK_BYTES, Change, Staged};
use super::codec;
use super::database::Database;
use super::keys::{Key, Table, chunk_key, past};
use super::pieces::Pieces;
use super::shared::Staging;
use crate::error::{Error, Result};
use crate::features::blocks::with_most_indices;

const BATCH_BYTES: usize = BATCH_CHUNKS * CHUNK_BYTES;

/// An encoded value in a file that has no name.
pub struct Spooled<T> {
    file: File,
    value: PhantomData<T>,
}

impl<T: Serialize> Spooled<T> {
    pub(super) fn new(value: &T, folder: &Path) -> Result<Self> {
        let mut file = tempfile::tempfile_in(folder)?;
        codec::write(value, &mut file)?;
        file.rewind()?;
        Ok(Self { file, value: PhantomData })
    }
}

impl Database {
    /// A value of up to one batch takes no commit of its own. A larger one is refused at once if
    /// the disk has no room for `about_bytes`.
    pub fn stage<T: Serialize>(
        &self,
        key: Key<T>,
        value: &T,
        about_bytes: usize,
    ) -> Result<Staged> {
        self.stage_with(key.bytes, about_bytes, |chunks| codec::write(value, chunks))
    }

    pub fn stage_spooled<T>(
        &self,
        key: Key<T>,
        Spooled { file, .. }: Spooled<T>,
    ) -> Result<Staged> {
        let bytes = file.metadata()?.len() as usize;
        let mut file = BufReader::with_capacity(BATCH_BYTES, file);
        self.stage_with(key.bytes, bytes, |chunks| Ok(io::copy(&mut file, chunks).map(drop)?))
    }

    fn stage_with(
        &self,
        key: Vec<u8>,
        about_bytes: usize,
        write: impl FnOnce(&mut Pieces) -> Result<()>,
    ) -> Result<Staged> {
        let staging = Staging::begin(&self.shared, key);
        // A version that failed to be stored leaves its number to the next.
        while self.get(&Table::garbage().marker(&staging.key))?.is_some() {
            self.commit(Change::collecting(staging.key.clone()))?;
        }
        let (key, mut chunks_written) = (&staging.key, 0);
        let mut commit_batch = |batch| {
            let mut change = Change::default();
            if chunks_written == 0 {
                self.check_room(about_bytes)?;
                change.put(Table::garbage().marker(key), &ByteBuf::from(&key[..]))?;
            }
            change.write(key.clone(), chunks_written, batch);
            chunks_written += BATCH_CHUNKS as u32;
            self.commit(change)
        };
        let mut batches = Pieces::new(BATCH_BYTES, &mut commit_batch);
        let written = write(&mut batches);
        let rest = batches.finish(written)?;
        Ok(Staged { staging, chunks_written, rest })
    }

    /// How many bytes a value has, or 0 if there is none.
    pub fn length<T>(&self, key: &Key<T>) -> Result<usize> {
        let last = self.shared.tree()?.last_before(&past(&key.bytes))?;
        let Some((last_key, chunk)) = last else { return Ok(0) };
        let Some(Ok(number)) = last_key.strip_prefix(&key.bytes[..]).map(<[u8; 4]>::try_from)
        else {
            return Ok(0);
        };
        Ok(u32::from_be_bytes(number) as usize * CHUNK_BYTES + chunk.len())
    }

    /// A value that is removed meanwhile reads as damaged.
    pub fn load<T: DeserializeOwned>(&self, key: &Key<T>) -> Result<T> {
        self.load_as(key)
    }

    /// Reads a value through without keeping it.
    pub fn verify<T>(&self, key: &Key<T>) -> Result<()> {
        self.load_as::<T, IgnoredAny>(key).map(drop)
    }

    fn load_as<T, As: DeserializeOwned>(&self, key: &Key<T>) -> Result<As> {
        let length = self.length(key)?;
        if length == 0 {
            return Err(Error::Damaged("its weights are gone".into()));
        }
        let mut reader = ChunkReader {
            database: self,
            key: &key.bytes,
            next_chunk: 0,
            chunk: io::Cursor::default(),
            fault: None,
        };
        // The checksum comes last, and until then a damaged count must not be believed.
        let read =
            with_most_indices(length / size_of::<f32>(), || codec::read(&mut reader, length));
        reader.fault.map_or(read, Err)
    }
}

/// It gets one chunk at a time, since sled's cache evicts next to nothing during a scan.
struct ChunkReader<'a> {
    database: &'a Database,
    key: &'a [u8],
    next_chunk: u32,
    chunk: io::Cursor<IVec>,
    fault: Option<Error>,
}

impl ChunkReader<'_> {
    fn fetch(&mut self) -> Result<()> {
        let chunk = self.database.shared.tree()?.get(&chunk_key(self.key, self.next_chunk))?;
        let chunk = chunk.ok_or_else(|| Error::Damaged("some of its weights are gone".into()))?;
        self.chunk = io::Cursor::new(chunk);
        self.next_chunk += 1;
        Ok(())
    }
}

impl Read for ChunkReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.fault.is_none() && self.chunk.position() == self.chunk.get_ref().len() as u64 {
            self.fault = self.fetch().err();
        }
        if self.fault.is_some() {
            return Err(io::ErrorKind::Other.into());
        }
        self.chunk.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::{BATCH_BYTES, ByteBuf, Change, Database, Key};
    use crate::store::ModelTables;

    fn key() -> Key<ByteBuf> {
        ModelTables(uuid::Uuid::nil()).bulk::<u32, _>(b"t").at(1)
    }

    fn value(batches: usize) -> ByteBuf {
        (0..batches * BATCH_BYTES).map(|at| (at % 251) as u8).collect::<Vec<_>>().into()
    }

    fn store(database: &Database, value: &ByteBuf) {
        let mut change = Change::default();
        change.complete(database.stage(key(), value, 0).unwrap());
        database.commit(change).unwrap();
    }

    #[test]
    fn a_value_is_kept_only_once_a_change_completes_it() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(folder.path()).unwrap();

        let staged = database.stage(key(), &value(3), 0).unwrap();
        database.collect_garbage().unwrap();
        assert_eq!(database.length(&key()).unwrap(), 3 * BATCH_BYTES);
        drop(staged);
        database.collect_garbage().unwrap();
        assert_eq!(database.length(&key()).unwrap(), 0);

        drop(database.stage(key(), &value(5), 0).unwrap());
        store(&database, &value(2));
        database.collect_garbage().unwrap();
        assert_eq!(database.load(&key()).unwrap(), value(2));
    }

    #[test]
    fn a_removed_value_goes_by_itself() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(folder.path()).unwrap();
        store(&database, &value(4));

        let mut change = Change::default();
        change.remove(key());
        database.commit(change).unwrap();
        // Each commit takes a batch of garbage with it.
        (0..5).for_each(|_| database.commit(Change::default()).unwrap());

        assert_eq!(database.length(&key()).unwrap(), 0);
        assert!(!database.shared.has_garbage_markers());
    }
}
