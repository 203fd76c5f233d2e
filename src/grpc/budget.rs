//! Shares of what all calls together may use.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::data::limits::{self, Limit};
use crate::error::Result;

pub struct Budget {
    limit: &'static Limit,
    used: AtomicUsize,
}

pub static BYTES: Budget = Budget { limit: &limits::IN_FLIGHT, used: AtomicUsize::new(0) };
pub static STREAMS: Budget = Budget { limit: &limits::STREAMS, used: AtomicUsize::new(0) };

/// Dropping it gives it back.
pub struct Share {
    budget: &'static Budget,
    amount: usize,
}

impl Budget {
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn nothing(&'static self) -> Share {
        Share { budget: self, amount: 0 }
    }

    pub fn take(&'static self, amount: usize) -> Result<Share> {
        let mut share = self.nothing();
        share.grow(amount).map(|()| share)
    }
}

impl Share {
    pub fn amount(&self) -> usize {
        self.amount
    }

    pub fn grow(&mut self, more: usize) -> Result<()> {
        let Budget { limit, used } = self.budget;
        let grown = |used: usize| used.checked_add(more).filter(|&all| all <= limit.most());
        used.fetch_update(Relaxed, Relaxed, grown).map_err(|_| limit.refusal())?;
        self.amount += more;
        Ok(())
    }

    pub fn clear(&mut self) {
        if self.amount > 0 {
            self.budget.used.fetch_sub(std::mem::take(&mut self.amount), Relaxed);
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.clear();
    }
}
