//! Segment files. Each holds one upload: its batches as frames, and then an index of them.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::directory::{PARTIAL_SUFFIX, segment_path, sync_directory};
use super::{Log, LogEntry, Segment, UploadRecord, codec};
use crate::data::{Batch, SCAN_ROWS, Samples};
use crate::error::{Error, Result};

/// Small enough to be read, checked and encoded without leaving the cache.
const FRAME_BYTES: usize = 192 << 10;

/// The row and the byte at which each frame ends.
type Index = Vec<(u64, u64)>;

/// Dropping it unfinished removes its file.
pub struct SegmentWriter {
    folder: PathBuf,
    file: NamedTempFile,
    index: Index,
    buffer: Vec<u8>,
}

impl SegmentWriter {
    pub(super) fn create(folder: &Path) -> Result<Self> {
        // `tempfile_in` would hide the error's number, which tells a shortage from a fault.
        let create =
            |path: &Path| File::options().write(true).create_new(true).mode(0o600).open(path);
        let file = tempfile::Builder::new().suffix(PARTIAL_SUFFIX).make_in(folder, create)?;
        Ok(Self { folder: folder.into(), file, index: Vec::new(), buffer: Vec::new() })
    }

    fn end(&self) -> (u64, u64) {
        self.index.last().copied().unwrap_or_default()
    }

    pub fn append(&mut self, batch: &Batch) -> Result<()> {
        // Each frame repeats the columns' names, so a frame of many columns is allowed more.
        let frame_bytes = FRAME_BYTES.max(2048 * batch.columns().len());
        let frame_rows = batch.rows().div_ceil(batch.bytes().div_ceil(frame_bytes).max(1));
        let mut start = 0;
        while start < batch.rows() {
            let (rows, bytes) = self.end();
            // A frame that spanned two scans would be read twice.
            let room = SCAN_ROWS - rows as usize % SCAN_ROWS;
            let length = frame_rows.min(room).min(batch.rows() - start);
            let part = (length < batch.rows()).then(|| batch.slice(start..start + length));
            self.buffer.clear();
            codec::append(part.as_ref().unwrap_or(batch), &mut self.buffer)?;
            self.file.write_all(&self.buffer)?;
            self.index.push((rows + length as u64, bytes + self.buffer.len() as u64));
            start += length;
        }
        Ok(())
    }

    /// Returns once the file and its name are on disk.
    pub fn finish(mut self) -> Result<Segment> {
        let (id, (_, index_offset)) = (Uuid::new_v4(), self.end());
        self.buffer.clear();
        codec::append(&self.index, &mut self.buffer)?;
        self.file.write_all(&self.buffer)?;
        self.file.as_file().sync_data()?;
        self.file.persist(segment_path(&self.folder, id)).map_err(|failure| failure.error)?;
        sync_directory(&self.folder)?;
        Ok(Segment { id, index_offset, bytes: index_offset + self.buffer.len() as u64 })
    }
}

/// Some uploads, read as one run of rows.
pub struct StoredSamples {
    /// Opened for each scan, since there may be more uploads than a process may have open files.
    files: Vec<SegmentFile>,
    frames: Vec<Frame>,
}

struct SegmentFile {
    /// `None` for a log.
    upload: Option<u32>,
    path: PathBuf,
}

struct Frame {
    file: usize,
    rows: Range<usize>,
    bytes: Range<u64>,
}

impl StoredSamples {
    pub(crate) fn open(folder: &Path, uploads: &[UploadRecord]) -> Result<Self> {
        let mut samples = Self { files: Vec::new(), frames: Vec::new() };
        for &UploadRecord { id, segment, ref summary, .. } in uploads {
            let file = SegmentFile { upload: Some(id), path: segment_path(folder, segment.id) };
            let index = file.index(segment, summary.rows)?;
            let first = samples.rows();
            let mut start = (0, 0);
            for end in index {
                let rows = first + start.0 as usize..first + end.0 as usize;
                samples.frames.push(Frame {
                    file: samples.files.len(),
                    rows,
                    bytes: start.1..end.1,
                });
                start = end;
            }
            samples.files.push(file);
        }
        Ok(samples)
    }

    /// Adds some of a log's entries after the uploads.
    pub fn extend(&mut self, log: &Log, entries: Vec<LogEntry>) {
        for LogEntry { rows, bytes, .. } in entries {
            let rows = self.rows()..self.rows() + (rows.end - rows.start) as usize;
            self.frames.push(Frame { file: self.files.len(), rows, bytes });
        }
        self.files.push(SegmentFile { upload: None, path: log.path.clone() });
    }
}

impl Samples for StoredSamples {
    fn rows(&self) -> usize {
        self.frames.last().map_or(0, |frame| frame.rows.end)
    }

    fn scan(&self, rows: Range<usize>, visit: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        let first = self.frames.partition_point(|frame| frame.rows.end <= rows.start);
        let end = self.frames.partition_point(|frame| frame.rows.start < rows.end);
        let mut buffer = Vec::new();
        for frames in self.frames[first..end].chunk_by(|a, b| a.file == b.file) {
            let segment = &self.files[frames[0].file];
            let file = segment.open()?;
            for frame in frames {
                let mut batch: Batch = segment.read(&file, frame.bytes.clone(), &mut buffer)?;
                if !batch.is_sound(frame.rows.len()) {
                    return Err(segment.damaged("a frame's parts do not fit together"));
                }
                let wanted = rows.start.max(frame.rows.start)..rows.end.min(frame.rows.end);
                if wanted != frame.rows {
                    batch =
                        batch.slice(wanted.start - frame.rows.start..wanted.end - frame.rows.start);
                }
                visit(&batch).map_err(|error| error.after_rows(wanted.start))?;
            }
        }
        Ok(())
    }
}

impl SegmentFile {
    fn open(&self) -> Result<File> {
        File::open(&self.path).map_err(|error| self.explain(error))
    }

    /// Every frame lies within the file, and has at least one row and a byte for each.
    fn index(&self, Segment { bytes, index_offset, .. }: Segment, rows: u64) -> Result<Index> {
        let file = self.open()?;
        if index_offset > bytes || bytes > file.metadata()?.len() {
            return Err(self.damaged("its file is cut short"));
        }
        let index: Index = self.read(&file, index_offset..bytes, &mut Vec::new())?;
        let end = index.iter().try_fold((0, 0), |start, &end| {
            let (rows, bytes) = (end.0.checked_sub(start.0)?, end.1.checked_sub(start.1)?);
            (1..=bytes).contains(&rows).then_some(end)
        });
        let fits = end == Some((rows, index_offset));
        fits.then_some(index).ok_or_else(|| self.damaged("its index does not fit its frames"))
    }

    fn read<T: DeserializeOwned>(
        &self,
        file: &File,
        bytes: Range<u64>,
        buffer: &mut Vec<u8>,
    ) -> Result<T> {
        buffer.resize((bytes.end - bytes.start) as usize, 0);
        file.read_exact_at(buffer, bytes.start).map_err(|error| self.explain(error))?;
        codec::decode(buffer).map_err(|error| match error {
            Error::Damaged(cause) => self.damaged(&cause),
            other => other,
        })
    }

    fn explain(&self, error: std::io::Error) -> Error {
        match error.kind() {
            std::io::ErrorKind::NotFound => self.damaged("its file is gone"),
            std::io::ErrorKind::UnexpectedEof => self.damaged("its file is cut short"),
            _ => error.into(),
        }
    }

    fn damaged(&self, cause: &str) -> Error {
        Error::Damaged(match self.upload {
            Some(upload) => format!("upload {upload}: {cause}; delete it and send its rows again"),
            None => format!("the log of learned rows: {cause}"),
        })
    }
}
