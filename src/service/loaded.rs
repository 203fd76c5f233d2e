//! A state in memory, and its share of the server's.

use parking_lot::Mutex;

use super::context::Context;
use crate::data::{Batch, Purpose, Share, Summary};
use crate::error::Result;
use crate::live::{Growth, State};

pub struct Loaded {
    pub state: State,
    share: Mutex<Share>,
}

impl Loaded {
    /// For one that is in memory already, and so cannot be refused.
    pub fn new(context: &Context, state: State) -> Self {
        let loaded = Self { state, share: Mutex::new(context.memory.share(Purpose::Model)) };
        loaded.recount();
        loaded
    }

    pub fn bytes(&self) -> usize {
        self.state.learner.bytes()
    }

    /// Brings its share up to date after it has learned.
    pub fn recount(&self) {
        let mut share = self.share.lock();
        share.relabel(Purpose::Model);
        share.set(self.bytes());
    }
}

/// Learn copies a state that a reader holds. The original is then kept for that reader alone.
impl Clone for Loaded {
    fn clone(&self) -> Self {
        let mut original = self.share.lock();
        original.relabel(Purpose::PinnedModel);
        let share = Mutex::new(original.duplicate(Purpose::Model));
        drop(original);
        Self { state: self.state.clone(), share }
    }
}

/// Memory for a state to learn some batches in, beyond what it has.
pub struct Headroom {
    share: Share,
    growth: Growth,
    /// Whether a reader holds the state, so that it must be copied.
    is_shared: bool,
}

impl Headroom {
    pub fn new(context: &Context, is_shared: bool) -> Self {
        Self { share: context.memory.share(Purpose::Model), growth: Growth::default(), is_shared }
    }

    /// Makes room for one more batch if that is easy, taking each of its terms for a new one.
    pub fn try_add(
        &mut self,
        context: &Context,
        state: &State,
        batch: &Batch,
        summary: &Summary,
    ) -> bool {
        let growth = self.growth + state.learner.most_growth(batch, summary);
        let fits = state.learner.check_growth(growth, &context.limits).is_ok()
            && self.share.grow_to(self.needed(state, growth)).is_ok();
        if fits {
            self.growth = growth;
        }
        fits
    }

    /// Makes room for a first batch, or names the limit that it would pass.
    pub fn add_exactly(
        &mut self,
        context: &Context,
        state: &State,
        batch: &Batch,
        summary: &Summary,
    ) -> Result<()> {
        let growth = state.learner.exact_growth(batch, summary, &context.limits)?;
        if state.learner.peak_bytes(growth) > context.memory.most_for_models() {
            return Err(context.limits.memory.refusal());
        }
        let needed = self.needed(state, growth);
        context.grow(&mut self.share, needed)?;
        self.growth = growth;
        Ok(())
    }

    fn needed(&self, State { learner, .. }: &State, growth: Growth) -> usize {
        let reused = if self.is_shared { 0 } else { learner.bytes() };
        learner.peak_bytes(growth).saturating_sub(reused)
    }
}
