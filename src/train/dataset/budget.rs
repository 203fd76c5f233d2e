//! The memory that a job's datasets share, and where the rest of their rows go.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct MemoryBudget {
    free: Arc<AtomicUsize>,
    spill_folder: PathBuf,
}

impl MemoryBudget {
    pub fn new(bytes: usize, spill_folder: PathBuf) -> Self {
        Self { free: Arc::new(bytes.into()), spill_folder }
    }

    /// `None` if there is not that much left.
    pub fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let mut reservation = Reservation { free: self.free.clone(), bytes: 0 };
        reservation.grow_to(bytes).then_some(reservation)
    }

    pub fn spill_folder(&self) -> &Path {
        &self.spill_folder
    }
}

/// Dropping it gives the memory back.
pub struct Reservation {
    free: Arc<AtomicUsize>,
    bytes: usize,
}

impl Reservation {
    /// Says whether there was enough left.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let fits = self.free.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(more)).is_ok();
        if fits {
            self.bytes += more;
        }
        fits
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.free.fetch_add(self.bytes, Relaxed);
    }
}
