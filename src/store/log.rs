//! A model's Learn log: an append-only file with one entry for each call.
//!
//! An entry is a header of little-endian u64s, the last of which is the CRC-32 of the others, and
//! then a frame like a segment's.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::codec;
use crate::data::Batch;
use crate::error::{Error, Result};

const HEADER_BYTES: u64 = 64;

/// What tells a retry of a Learn call from a new one, and from a mistake.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Receipt {
    /// The hash of the request id.
    pub request: u128,
    /// The hash of the rows.
    pub content: u64,
}

#[derive(Clone, Debug)]
pub struct LogEntry {
    /// Its rows' numbers among all that the model has ever learned.
    pub rows: Range<u64>,
    pub time: SystemTime,
    /// If the call had a request id.
    pub receipt: Option<Receipt>,
    /// Where its frame is.
    pub bytes: Range<u64>,
}

impl LogEntry {
    pub fn row_count(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// Adds itself and its rows to what will be written at `offset`, and notes where that puts it.
    pub fn encode(&mut self, batch: &Batch, offset: u64, out: &mut Vec<u8>) -> Result<()> {
        let (header, start) = (out.len(), out.len() + HEADER_BYTES as usize);
        out.reserve(batch.bytes() + 4096);
        out.resize(start, 0);
        codec::append(batch, out).inspect_err(|_| out.truncate(header))?;
        self.bytes = offset + start as u64..offset + out.len() as u64;
        let nanoseconds =
            self.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
        let Receipt { request, content } = self.receipt.unwrap_or_default();
        let fields = [
            (out.len() - start) as u64,
            self.rows.start,
            self.rows.end,
            nanoseconds as u64,
            request as u64,
            (request >> 64) as u64,
            content,
        ];
        out[header..start]
            .copy_from_slice(bytemuck::cast_slice(&[&fields[..], &[checksum(&fields)]].concat()));
        Ok(())
    }

    fn decode(header: [u64; 8], offset: u64) -> Option<Self> {
        let [fields @ .., stored] = header;
        let [length, first, end, nanoseconds, low, high, content] = fields;
        let request = u128::from(high) << 64 | u128::from(low);
        let start = offset + HEADER_BYTES;
        // Row numbers leave room to go on counting.
        let fits = (1..=length).contains(&end.checked_sub(first)?) && end < 1 << 63;
        (checksum(&fields) == stored && fits).then_some(Self {
            rows: first..end,
            time: SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds),
            receipt: (request != 0).then_some(Receipt { request, content }),
            bytes: start..start.checked_add(length)?,
        })
    }
}

fn checksum(fields: &[u64]) -> u64 {
    crc32fast::hash(bytemuck::cast_slice(fields)).into()
}

pub struct Log {
    pub(super) path: PathBuf,
    file: File,
}

impl Log {
    pub(crate) fn open(path: PathBuf, create: bool) -> Result<Self> {
        let file = File::options().read(true).write(true).create_new(create).open(&path);
        let file = file.map_err(|error| {
            if error.kind() == ErrorKind::NotFound { damaged() } else { error.into() }
        })?;
        Ok(Self { path, file })
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        Ok(self.file.write_all_at(bytes, offset)?)
    }

    pub fn sync(&self) -> Result<()> {
        Ok(self.file.sync_data()?)
    }

    /// Returns once the bytes are on disk. If it fails, no part of them will be read back.
    pub fn append(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.write(offset, bytes)
            .and_then(|()| self.sync())
            .inspect_err(|_| drop(self.file.set_len(offset)))
    }

    /// The entries in a stretch that is known to be whole.
    pub fn entries(&self, bytes: Range<u64>) -> Result<Vec<LogEntry>> {
        let (entries, end) = self.scan(bytes.start..bytes.end.min(self.file.metadata()?.len()))?;
        if end == bytes.end { Ok(entries) } else { Err(damaged()) }
    }

    /// Entries up to the first that is cut short or unreadable, and where they end.
    fn scan(&self, Range { start: mut offset, end }: Range<u64>) -> Result<(Vec<LogEntry>, u64)> {
        let (mut reader, mut entries) = (BufReader::new(File::open(&self.path)?), Vec::new());
        reader.seek(SeekFrom::Start(offset.min(end)))?;
        let mut header = [0u64; 8];
        while end.saturating_sub(offset) >= HEADER_BYTES {
            match reader.read_exact(bytemuck::cast_slice_mut(&mut header)) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
                read => read?,
            }
            let Some(entry) =
                LogEntry::decode(header, offset).filter(|entry| entry.bytes.end <= end)
            else {
                break;
            };
            reader.seek_relative((entry.bytes.end - entry.bytes.start) as i64)?;
            offset = entry.bytes.end;
            entries.push(entry);
        }
        Ok((entries, offset))
    }

    /// The entries from `offset` on. What a crash left of an unacknowledged write is cut off: an
    /// entry that the file ends within or that ends in zeros, or just zeros. Anything else is damage.
    pub fn recover(&self, offset: u64) -> Result<Vec<LogEntry>> {
        let length = self.file.metadata()?.len();
        let (mut entries, mut end) = self.scan(offset..length)?;
        let is_torn = |entry: &mut LogEntry| {
            let mut checksum = [0; 4];
            let is_blank = self.file.read_exact_at(&mut checksum, entry.bytes.end - 4).is_ok()
                && checksum == [0; 4];
            is_blank && self.batch(entry).is_err()
        };
        let torn = entries.pop_if(is_torn);
        if end < length {
            let mut rest = vec![0; (length - end) as usize];
            self.file.read_exact_at(&mut rest, end)?;
            let header = rest
                .first_chunk::<64>()
                .map(|header| LogEntry::decode(bytemuck::cast(*header), end));
            if matches!(header, Some(None)) && rest.iter().any(|&byte| byte != 0) {
                return Err(damaged());
            }
        }
        end = torn.map_or(end, |entry| entry.bytes.start - HEADER_BYTES);
        if end < length {
            self.file.set_len(end)?;
        }
        if length > offset {
            // A killed process may have written these without syncing them.
            self.sync()?;
        }
        if length < offset { Err(damaged()) } else { Ok(entries) }
    }

    pub fn batch(&self, entry: &LogEntry) -> Result<Batch> {
        let mut frame = vec![0; (entry.bytes.end - entry.bytes.start) as usize];
        self.file.read_exact_at(&mut frame, entry.bytes.start)?;
        let rows = entry.row_count() as usize;
        codec::decode(&frame).ok().filter(|batch: &Batch| batch.is_sound(rows)).ok_or_else(damaged)
    }
}

fn damaged() -> Error {
    Error::Damaged("the model's log of learned rows cannot be read".into())
}

#[test]
fn a_header_that_does_not_fit_its_entry_is_damage() {
    use crate::data::{Limits, Truth};
    let truth = Some(Truth::Targets(vec![1f32].into()));
    let batch = Batch::new(1, Vec::new(), truth, None, &Limits::FIXED).unwrap();
    let mut entry = LogEntry { rows: 5..6, time: SystemTime::now(), receipt: None, bytes: 0..0 };
    let (mut bytes, file) = (Vec::new(), tempfile::NamedTempFile::new().unwrap());
    entry.encode(&batch, 0, &mut bytes).unwrap();
    let (log, length) = (Log::open(file.path().into(), false).unwrap(), bytes.len() as u64 - 64);
    let read = |[length, first, end]: [u64; 3]| {
        let fields = [length, first, end, 0, 0, 0, 0];
        let header = [&fields[..], &[checksum(&fields)]].concat();
        log.write(0, &[bytemuck::cast_slice(&header), &bytes[64..]].concat())?;
        log.batch(&log.entries(0..length.saturating_add(64))?[0])
    };

    assert_eq!(read([length, 5, 6]).unwrap(), batch);
    let lengths = [u64::MAX, 1 << 60].map(|length| [length, 5, 6]);
    let rows = [(6, 5), (5, 5), (5, 7), (5, 1 << 60), (u64::MAX - 1, u64::MAX)];
    for fields in lengths.into_iter().chain(rows.map(|(first, end)| [length, first, end])) {
        assert!(matches!(read(fields), Err(Error::Damaged(_))), "{fields:?}");
    }
}
