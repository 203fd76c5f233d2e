//! A set of edits to the records.
//!
//! sled moves a node of over about 128 KiB to a side file that it never syncs and seldom reclaims, so every
//! record is cut into 4 KiB chunks, stored under its key and the chunk's number.

use serde::Serialize;

use super::codec;
use super::keys::{Key, Table};
use super::tree::{Chunks, Tree};
use crate::error::Result;

const CHUNK_BYTES: usize = 4096;

/// Edits that reach the disk together or not at all.
#[derive(Default)]
pub struct Change {
    /// Everything under each prefix goes, and the value, if there is one, takes its place.
    edits: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// Whether it may use the disk's reserve, as what frees space or ends a job must.
    pub is_urgent: bool,
    /// Whether a user asked for what it removes to go, so that it must also leave sled's file.
    pub(super) erases: bool,
}

impl Change {
    pub fn urgent() -> Self {
        Self { is_urgent: true, ..Self::default() }
    }

    /// Makes it a deletion that a user asked for.
    pub fn erase(&mut self) {
        self.is_urgent = true;
        self.erases = true;
    }

    pub fn put<T: Serialize>(&mut self, key: Key<T>, value: &T) -> Result<()> {
        let mut bytes = Vec::new();
        codec::append(value, &mut bytes)?;
        self.edits.push((key.bytes, Some(bytes)));
        Ok(())
    }

    pub fn remove<T>(&mut self, key: Key<T>) {
        self.edits.push((key.bytes, None));
    }

    pub fn clear<Id, T>(&mut self, table: Table<Id, T>) {
        self.edits.push((table.prefix, None));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    pub(super) fn bytes(&self) -> u64 {
        self.edits.iter().flat_map(|(_, value)| value).map(|value| value.len() as u64).sum()
    }

    /// The chunks that it replaces, and those that it leaves.
    pub(super) fn chunks(&self, tree: &Tree) -> Result<(Chunks, Chunks)> {
        let (mut old, mut new) = (Chunks::new(), Chunks::new());
        for (prefix, value) in &self.edits {
            for entry in tree.under(prefix) {
                let (key, chunk) = entry?;
                new.insert(key.clone(), None);
                old.insert(key, Some(chunk));
            }
            let earlier = new.range_mut(sled::IVec::from(&prefix[..])..);
            earlier
                .take_while(|(key, _)| key.starts_with(prefix))
                .for_each(|(_, chunk)| *chunk = None);
            for (number, chunk) in
                (0u32..).zip(value.as_deref().unwrap_or_default().chunks(CHUNK_BYTES))
            {
                new.insert(
                    [&prefix[..], &number.to_be_bytes()].concat().into(),
                    Some(chunk.into()),
                );
            }
        }
        Ok((old, new))
    }
}
