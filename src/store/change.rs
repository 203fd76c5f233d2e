//! A set of edits to the records.
//!
//! sled moves a node of over about 128 KiB to a side file that it never syncs and seldom reclaims, so every
//! record is cut into 4 KiB chunks, stored under its key and the chunk's number.

use serde::Serialize;
use serde_bytes::ByteBuf;
use sled::IVec;

use super::codec;
use super::keys::{BULK, Key, Table, chunk_key};
use super::shared::Staging;
use super::tree::{Chunks, Tree};
use crate::error::Result;

pub const CHUNK_BYTES: usize = 4096;
/// One commit writes or removes about this many chunks of bulk data, so that others soon get a turn.
pub const BATCH_CHUNKS: usize = 32;

/// Edits that reach the disk together or not at all.
#[derive(Default)]
pub struct Change {
    edits: Vec<Edit>,
    /// Keeps the values that it completes from being collected first.
    stagings: Vec<Staging>,
    /// Whether it may use the disk's reserve, as what frees space or ends a job must.
    pub is_urgent: bool,
    /// Whether a user asked for what it removes to go, so that it must also leave sled's file.
    pub(super) erases: bool,
}

enum Edit {
    /// A value's chunks from one on. From 0, they replace whatever the key had.
    Write { key: Vec<u8>, first_chunk: u32, bytes: Vec<u8> },
    /// Everything under a prefix. Bulk data beyond one batch is marked as garbage instead.
    Remove(Vec<u8>),
}

/// A large value that is on disk but for its end. Unless a change completes it, it is collected.
pub struct Staged {
    pub(super) staging: Staging,
    pub(super) chunks_written: u32,
    pub(super) rest: Vec<u8>,
}

impl Change {
    pub fn urgent() -> Self {
        Self { is_urgent: true, ..Self::default() }
    }

    /// Removes the next batch of some garbage.
    pub(super) fn collecting(prefix: Vec<u8>) -> Self {
        Self { edits: vec![Edit::Remove(prefix)], ..Self::urgent() }
    }

    /// Makes it a deletion that a user asked for.
    pub fn erase(&mut self) {
        self.is_urgent = true;
        self.erases = true;
    }

    pub fn put<T: Serialize>(&mut self, key: Key<T>, value: &T) -> Result<()> {
        let mut bytes = Vec::new();
        codec::append(value, &mut bytes)?;
        self.write(key.bytes, 0, bytes);
        Ok(())
    }

    pub fn complete(&mut self, Staged { staging, chunks_written, rest }: Staged) {
        self.write(staging.key.clone(), chunks_written, rest);
        self.remove(Table::garbage().marker(&staging.key));
        self.stagings.push(staging);
    }

    pub(super) fn write(&mut self, key: Vec<u8>, first_chunk: u32, bytes: Vec<u8>) {
        self.edits.push(Edit::Write { key, first_chunk, bytes });
    }

    pub fn remove<T>(&mut self, key: Key<T>) {
        self.edits.push(Edit::Remove(key.bytes));
    }

    /// A table of bulk data must not be written to again.
    pub fn clear<Id, T>(&mut self, table: Table<Id, T>) {
        self.edits.push(Edit::Remove(table.prefix));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    pub(super) fn bytes(&self) -> u64 {
        let written = |edit: &Edit| match edit {
            Edit::Write { bytes, .. } => bytes.len() as u64,
            Edit::Remove(_) => 0,
        };
        self.edits.iter().map(written).sum()
    }

    pub(super) fn effect(&self, tree: &Tree) -> Result<Effect> {
        let mut effect = Effect::default();
        let mut bulk_allowance = BATCH_CHUNKS;
        for edit in &self.edits {
            match edit {
                Edit::Write { key, first_chunk, bytes } => {
                    effect.write(tree, key, *first_chunk, bytes)?;
                }
                Edit::Remove(prefix) if prefix.starts_with(BULK) => {
                    effect.remove_bulk(tree, prefix, &mut bulk_allowance)?;
                }
                Edit::Remove(prefix) => effect.remove(tree, prefix)?,
            }
        }
        Ok(effect)
    }
}

/// The chunks that a change replaces, and those that it leaves.
#[derive(Default)]
pub struct Effect {
    pub old: Chunks,
    pub new: Chunks,
}

impl Effect {
    fn write(&mut self, tree: &Tree, key: &[u8], first_chunk: u32, bytes: &[u8]) -> Result<()> {
        if first_chunk == 0 {
            self.remove(tree, key)?;
        }
        for (number, chunk) in (first_chunk..).zip(bytes.chunks(CHUNK_BYTES)) {
            self.new.insert(chunk_key(key, number).into(), Some(chunk.into()));
        }
        Ok(())
    }

    fn remove(&mut self, tree: &Tree, prefix: &[u8]) -> Result<()> {
        self.undo_writes(prefix);
        for entry in tree.under(prefix) {
            let (key, chunk) = entry?;
            self.remove_chunk(key, chunk);
        }
        Ok(())
    }

    fn remove_bulk(&mut self, tree: &Tree, prefix: &[u8], allowance: &mut usize) -> Result<()> {
        let marker = Table::garbage().marker(prefix).bytes;
        self.undo_writes(prefix);
        for entry in tree.under(prefix) {
            if *allowance == 0 {
                let mut value = Vec::new();
                codec::append(&ByteBuf::from(prefix), &mut value)?;
                return self.write(tree, &marker, 0, &value);
            }
            let (key, chunk) = entry?;
            self.remove_chunk(key, chunk);
            *allowance -= 1;
        }
        self.remove(tree, &marker)
    }

    fn remove_chunk(&mut self, key: IVec, chunk: IVec) {
        self.new.insert(key.clone(), None);
        self.old.insert(key, Some(chunk));
    }

    fn undo_writes(&mut self, prefix: &[u8]) {
        let later = self.new.range_mut(IVec::from(prefix)..);
        for (_, chunk) in later.take_while(|(key, _)| key.starts_with(prefix)) {
            *chunk = None;
        }
    }
}
