//! Keeps the database from meeting a full disk, and holds some room back, since deleting is a
//! write too.

use std::fs::File;
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate, statvfs};

use crate::error::{Error, Result};

/// sled takes up to about this many times the room of what it is given.
pub const SPREAD: u64 = 4;

const NAME: &str = "reserve";
const RESERVE_BYTES: u64 = 8 << 20;
/// sled writes in segments of 512 KiB, and moves old ones as it goes.
const MARGIN_BYTES: u64 = 2 << 20;

/// A file that takes up room until the room is needed.
pub struct Reserve {
    root: PathBuf,
    bytes: u64,
}

impl Reserve {
    pub fn open(root: &Path) -> Self {
        let bytes = std::fs::metadata(root.join(NAME)).map_or(0, |file| file.len());
        let mut reserve = Self { root: root.into(), bytes };
        // Opening sled writes to it.
        reserve.make_room(0, true).ok();
        reserve
    }

    pub fn make_room(&mut self, bytes: u64, is_urgent: bool) -> Result<()> {
        if !is_urgent {
            return check_room(&self.root, bytes);
        }
        let fits = |root: &Path| free_bytes(root) >= bytes + MARGIN_BYTES;
        if !fits(&self.root) {
            self.release();
        }
        if fits(&self.root) { Ok(()) } else { Err(Error::DiskFull) }
    }

    pub fn release(&mut self) {
        std::fs::remove_file(self.root.join(NAME)).ok();
        self.bytes = 0;
    }

    /// Takes back what it can, before whatever filled the disk does.
    pub fn replenish(&mut self) {
        if self.bytes < RESERVE_BYTES {
            let spare = free_bytes(&self.root).saturating_sub(MARGIN_BYTES / 4);
            let bytes = RESERVE_BYTES.min(self.bytes.saturating_add(spare));
            let file = File::options().create(true).append(true).open(self.root.join(NAME));
            if file.is_ok_and(|file| fallocate(file, FallocateFlags::empty(), 0, bytes).is_ok()) {
                self.bytes = bytes;
            }
        }
    }
}

/// An ordinary write must not take the room of a reserve that has been released.
pub fn check_room(root: &Path, bytes: u64) -> Result<()> {
    if free_bytes(root) >= bytes + MARGIN_BYTES + RESERVE_BYTES {
        Ok(())
    } else {
        Err(Error::DiskFull)
    }
}

/// A file system that does not say is taken to have room.
pub fn free_bytes(path: &Path) -> u64 {
    let disk = statvfs(path).ok().filter(|disk| disk.f_blocks > 0);
    disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}
