//! What every step of a job works with.

use crate::data::Summary;
use crate::error::Result;
use crate::train::{MemoryBudget, Observer};

#[derive(Clone, Copy)]
pub struct Workspace<'a> {
    /// What all the job's samples hold.
    pub summary: &'a Summary,
    pub budget: &'a MemoryBudget,
    pub observer: &'a dyn Observer,
}

/// Lets a step be cancelled, and keeps its passes out of the job's events.
pub struct Quiet<'a>(pub &'a dyn Observer);

impl Observer for Quiet<'_> {
    fn advance(&self, _rows: usize) -> Result<()> {
        self.0.advance(0)
    }
}
