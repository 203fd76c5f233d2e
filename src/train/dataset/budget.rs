//! The memory that one job may use, and where the rest of its rows go.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::data::{Limits, Memory, Purpose, Share};
use crate::error::Result;

/// Tries to make room after a shortage, or waits for some. An error gives up.
pub type MakeRoom = Box<dyn Fn(Shortage) -> Result<()> + Send + Sync>;

pub struct Shortage {
    /// How much the job holds already.
    pub held: usize,
    /// How often this request has been refused before.
    pub attempts: usize,
}

pub struct MemoryBudget {
    pub limits: Limits,
    /// Whether it streams all its rows and fits one fold at a time. The result is the same.
    pub is_frugal: bool,
    memory: Arc<Memory>,
    make_room: MakeRoom,
    spill_folder: PathBuf,
    row_bytes: Arc<AtomicUsize>,
    working_bytes: Arc<AtomicUsize>,
}

impl MemoryBudget {
    pub fn new(
        limits: Limits,
        memory: Arc<Memory>,
        spill_folder: PathBuf,
        make_room: MakeRoom,
    ) -> Self {
        Self {
            limits,
            is_frugal: false,
            memory,
            make_room,
            spill_folder,
            row_bytes: Arc::default(),
            working_bytes: Arc::default(),
        }
    }

    /// For encoded rows. `None` if they must go to disk.
    pub fn reserve_rows(&self, bytes: usize) -> Option<Reservation> {
        let share = self.memory.share(Purpose::JobRows);
        let mut reservation = Reservation { share, total: self.row_bytes.clone() };
        self.grow_rows(&mut reservation, bytes).then_some(reservation)
    }

    /// Says whether there was enough left.
    pub fn grow_rows(&self, reservation: &mut Reservation, bytes: usize) -> bool {
        !self.is_frugal && reservation.grow_to(bytes, self.limits.job_memory.most()).is_some()
    }

    /// For what the job cannot do without.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let share = self.memory.share(Purpose::Job);
        let mut reservation = Reservation { share, total: self.working_bytes.clone() };
        self.grow_by(&mut reservation, bytes)?;
        Ok(reservation)
    }

    pub fn grow_by(&self, reservation: &mut Reservation, more: usize) -> Result<()> {
        let bytes = reservation.share.bytes() + more;
        let most = self.memory.most_for_jobs();
        let mut attempts = 0;
        while reservation.grow_to(bytes, most).is_none() {
            let held = self.working_bytes.load(Relaxed);
            // Otherwise, folds that are fitted beside this one may hold some of it.
            let least_needed = if self.is_frugal { held + more } else { bytes };
            if least_needed > most {
                return Err(self.limits.memory.refusal());
            }
            (self.make_room)(Shortage { held, attempts })?;
            attempts += 1;
        }
        Ok(())
    }

    pub fn spill_folder(&self) -> &Path {
        &self.spill_folder
    }
}

/// Dropping it gives the memory back.
pub struct Reservation {
    share: Share,
    /// That of all the job's reservations of its kind.
    total: Arc<AtomicUsize>,
}

impl Reservation {
    fn grow_to(&mut self, bytes: usize, most_in_total: usize) -> Option<()> {
        let more = bytes.saturating_sub(self.share.bytes());
        let grown = |total: usize| Some(total + more).filter(|&total| total <= most_in_total);
        self.total.fetch_update(Relaxed, Relaxed, grown).ok()?;
        if self.share.grow_to(bytes).is_err() {
            self.total.fetch_sub(more, Relaxed);
            return None;
        }
        Some(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.total.fetch_sub(self.share.bytes(), Relaxed);
    }
}
