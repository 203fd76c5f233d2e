//! The ways in which a reader may have a state.

use std::sync::Arc;

use parking_lot::MappedRwLockReadGuard;

use super::context::Context;
use super::loaded::Loaded;
use crate::data::Purpose;
use crate::error::Result;
use crate::live::State;

/// A state that stays as it is while it is read.
pub enum Reading<'a> {
    /// Learn waits for it.
    Borrowed(MappedRwLockReadGuard<'a, Arc<Loaded>>),
    /// Learn goes on, with a copy.
    Held(Arc<Loaded>),
}

impl Reading<'_> {
    pub fn state(&self) -> &State {
        match self {
            Self::Borrowed(loaded) => &loaded.state,
            Self::Held(loaded) => &loaded.state,
        }
    }

    pub fn hold(self) -> Arc<Loaded> {
        match self {
            Self::Borrowed(loaded) => loaded.clone(),
            Self::Held(loaded) => loaded,
        }
    }

    /// Holds it for as long as a client likes, unless too many copies are being kept like that.
    pub fn pin(self, context: &Context) -> Result<Arc<Loaded>> {
        let loaded = self.hold();
        let is_learning = loaded.state.learned_rows > 0;
        if is_learning && context.memory.usage().of(Purpose::PinnedModel) > 0 {
            context.memory.check_room(Purpose::PinnedModel, loaded.bytes())?;
        }
        Ok(loaded)
    }
}
