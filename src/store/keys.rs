//! Where each kind of record lives. No key is a prefix of another, and numbers sort in order.

use std::marker::PhantomData;
use std::time::SystemTime;

use serde_bytes::ByteBuf;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

use super::records::*;
use crate::live::{Learner, State};

/// Keys from here on hold what is large or plentiful. It is checked when it is read, not at start-up,
/// and never changes under its key, so a lost write cannot pass for an older value.
pub const BULK: &[u8] = b"z";

/// Records of type `T`, told apart by an `Id`.
pub struct Table<Id, T> {
    pub(super) prefix: Vec<u8>,
    contents: PhantomData<fn(Id) -> T>,
}

pub struct Key<T> {
    pub(super) bytes: Vec<u8>,
    record: PhantomData<fn() -> T>,
}

pub fn chunk_key(key: &[u8], number: u32) -> Vec<u8> {
    [key, &number.to_be_bytes()].concat()
}

/// A key after every one that begins with `prefix`.
pub fn past(prefix: &[u8]) -> Vec<u8> {
    [prefix, &[u8::MAX; 24]].concat()
}

pub trait KeyPart {
    fn key_bytes(self) -> Vec<u8>;
}

impl KeyPart for Uuid {
    fn key_bytes(self) -> Vec<u8> {
        self.into_bytes().into()
    }
}

impl KeyPart for u32 {
    fn key_bytes(self) -> Vec<u8> {
        self.to_be_bytes().into()
    }
}

impl KeyPart for u64 {
    fn key_bytes(self) -> Vec<u8> {
        self.to_be_bytes().into()
    }
}

impl KeyPart for u128 {
    fn key_bytes(self) -> Vec<u8> {
        self.to_be_bytes().into()
    }
}

impl KeyPart for &RequestId {
    fn key_bytes(self) -> Vec<u8> {
        [&[self.as_str().len() as u8], self.as_str().as_bytes()].concat()
    }
}

impl<Id: KeyPart, T> Table<Id, T> {
    fn new(parts: &[&[u8]]) -> Self {
        Self { prefix: parts.concat(), contents: PhantomData }
    }

    pub fn at(&self, id: Id) -> Key<T> {
        Key { bytes: [&self.prefix[..], &id.key_bytes()].concat(), record: PhantomData }
    }
}

impl Table<Uuid, ModelRecord> {
    pub fn models() -> Self {
        Self::new(&[b"m"])
    }
}

impl Table<u32, SystemTime> {
    /// When the records had all been brought up to each format.
    pub fn migrations() -> Self {
        Self::new(&[b"f"])
    }
}

impl Table<u128, ByteBuf> {
    /// Prefixes of bulk chunks that no record names, because they are not yet or no longer in use.
    pub(super) fn garbage() -> Self {
        Self::new(&[b"g"])
    }

    pub(super) fn marker(&self, prefix: &[u8]) -> Key<ByteBuf> {
        self.at(xxh3_128(prefix))
    }
}

impl Table<Uuid, SegmentState> {
    pub fn segments() -> Self {
        Self::new(&[b"s"])
    }
}

impl Table<Uuid, JobPlace> {
    pub fn job_places() -> Self {
        Self::new(&[b"j"])
    }

    /// The jobs that a restart must run again.
    pub fn unfinished_jobs() -> Self {
        Self::new(&[b"q"])
    }
}

/// The tables that belong to the model with this id.
#[derive(Clone, Copy)]
pub struct ModelTables(pub Uuid);

impl ModelTables {
    fn table<Id: KeyPart, T>(self, name: &[u8]) -> Table<Id, T> {
        Table::new(&[b"d", self.0.as_bytes(), name])
    }

    pub(super) fn bulk<Id: KeyPart, T>(self, name: &[u8]) -> Table<Id, T> {
        Table::new(&[BULK, self.0.as_bytes(), name])
    }

    /// All of them, to be cleared.
    pub fn all(self) -> [Table<u32, ()>; 2] {
        [self.table(b""), self.bulk(b"")]
    }

    pub fn uploads(self) -> Table<u32, UploadRecord> {
        self.table(b"u")
    }

    pub fn upload_receipts<'a>(self) -> Table<&'a RequestId, u32> {
        self.table(b"U")
    }

    pub fn jobs(self) -> Table<u64, JobRecord> {
        self.table(b"j")
    }

    pub fn job_receipts<'a>(self) -> Table<&'a RequestId, JobReceipt> {
        self.table(b"J")
    }

    pub fn events(self, job: u64) -> Table<u64, EventRecord> {
        self.bulk(&[&b"e"[..], &job.to_be_bytes()].concat())
    }

    /// From the hash of a request id to that of its rows, for the calls of one week since 1970.
    pub(super) fn learn_receipts(self, week: u32) -> Table<u128, u64> {
        Table::new(&[&self.receipt_weeks().at(week).bytes])
    }

    pub(super) fn receipt_weeks(self) -> Table<u32, ()> {
        self.bulk(b"R")
    }

    pub fn serving_receipts<'a>(self) -> Table<&'a RequestId, ServingReceipt> {
        self.table(b"S")
    }

    pub fn checkpoints(self) -> Table<Uuid, State> {
        self.bulk(b"c")
    }

    pub fn versions(self) -> Table<u32, VersionRecord> {
        self.table(b"v")
    }

    pub fn weights(self) -> Table<u32, Learner> {
        self.bulk(b"w")
    }
}
