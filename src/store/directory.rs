//! The layout of the data directory, and its lock.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Read;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use uuid::Uuid;

use super::codec::{FORMAT, check_format};
use crate::error::{Error, Result};

pub const DATABASE: &str = "sled";
pub const SAMPLES: &str = "samples";
pub const PARTIAL_SUFFIX: &str = ".partial";
const SEGMENT_SUFFIX: &str = ".segment";

pub struct Directory {
    root: PathBuf,
    _lock: File,
}

impl Directory {
    /// Creates the directory if need be. `None` if another process holds it.
    pub fn lock(root: &Path) -> Result<Option<Self>> {
        create_private(root)?;
        let mut lock = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(root.join("format"))?;
        // sled's own lock can outlast ours by a moment.
        let sled_is_free =
            || open_to_lock(&root.join("sled/db")).map_or(Ok(true), |db| try_lock(&db));
        if !try_lock(&lock)? || !sled_is_free()? {
            return Ok(None);
        }
        let mut format = String::new();
        if lock.read_to_string(&mut format)? > 0 {
            let unreadable = |_| Error::Damaged("the file `format` does not hold a number".into());
            check_format(format.trim().parse().map_err(unreadable)?)?;
        }
        // This comes before any migration, so that an older perceptd never opens half of one.
        if format.trim() != FORMAT.to_string() {
            lock.write_all_at(format!("{FORMAT}\n").as_bytes(), 0)?;
            lock.sync_all()?;
        }
        let directory = Self { root: root.into(), _lock: lock };
        create_private(&directory.samples())?;
        Ok(Some(directory))
    }

    pub fn samples(&self) -> PathBuf {
        self.root.join(SAMPLES)
    }

    /// Makes sure that a new directory and its files will still be found after a power cut.
    pub fn sync(&self) -> Result<()> {
        // A parent that we may not read was not made by us.
        sync_directory(&self.root.join("..")).ok();
        sync_directory(&self.root)
    }

    fn sample_files(&self) -> Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(self.samples())?.map(|entry| Ok(name(entry?))).collect()
    }

    /// The finished segments, and the logs.
    pub fn segments(&self) -> Result<Vec<Uuid>> {
        let id = |name: &String| Uuid::parse_str(name.strip_suffix(SEGMENT_SUFFIX)?).ok();
        Ok(self.sample_files()?.iter().filter_map(id).collect())
    }

    /// Removes the segments that a crash left unfinished.
    pub fn remove_partial(&self) -> Result<()> {
        let mut names = self.sample_files()?;
        names.retain(|name| name.ends_with(PARTIAL_SUFFIX));
        names.iter().try_for_each(|name| Ok(fs::remove_file(self.samples().join(name))?))
    }

    /// How much its files hold, and how much the disk has free.
    pub fn usage(&self) -> (u64, u64) {
        let entries = [SAMPLES, DATABASE]
            .into_iter()
            .flat_map(|name| fs::read_dir(self.root.join(name)))
            .flatten();
        let used = entries.filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len())).sum();
        (used, super::reserve::free_bytes(&self.root))
    }

    pub fn set_aside(&self, segment: Uuid) -> Result<()> {
        let aside = self.root.join("set-aside");
        tracing::warn!(%segment, "no upload names this segment; moving it to set-aside");
        create_private(&aside)?;
        Ok(fs::rename(segment_path(&self.samples(), segment), segment_path(&aside, segment))?)
    }
}

pub fn segment_path(folder: &Path, segment: Uuid) -> PathBuf {
    folder.join(format!("{segment}{SEGMENT_SUFFIX}"))
}

pub fn sync_directory(path: &Path) -> Result<()> {
    Ok(File::open(path)?.sync_all()?)
}

/// NFS grants an exclusive lock only on a file that is open for writing.
pub fn open_to_lock(path: &Path) -> std::io::Result<File> {
    File::options().read(true).write(true).open(path)
}

fn try_lock(file: &File) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

pub fn create_private(path: &Path) -> Result<()> {
    Ok(DirBuilder::new().recursive(true).mode(0o700).create(path)?)
}
