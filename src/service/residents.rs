//! Keeps the models in memory within a budget, by unloading those that were used longest ago.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use uuid::Uuid;

pub trait Resident: Send + Sync {
    /// By [`Residents::now`].
    fn last_used(&self) -> Duration;

    /// Unloads it soon, after a checkpoint if it has learned since the last.
    fn evict(self: Arc<Self>);

    /// Unloads it at once, unless it is being changed. Its log still has all that it has learned.
    fn unload_if_idle(&self) -> bool;

    /// Drops the state that it keeps apart from the live one, and says whether there was one.
    fn drop_other(&self) -> bool;
}

pub struct Residents {
    budget: usize,
    started: Instant,
    ledger: Mutex<Ledger>,
    /// Each eviction that is under way holds a clone.
    leaving: Arc<()>,
}

#[derive(Default)]
struct Ledger {
    bytes: usize,
    models: HashMap<Uuid, (Weak<dyn Resident>, usize)>,
}

impl Residents {
    pub fn new(budget: usize) -> Self {
        Self { budget, started: Instant::now(), ledger: Mutex::default(), leaving: Arc::default() }
    }

    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Notes what a model takes now, and evicts others if they all take too much.
    pub fn note(&self, id: Uuid, model: Weak<dyn Resident>, bytes: usize) {
        if bytes == 0 {
            self.forget(id);
            return;
        }
        let mut ledger = self.ledger.lock();
        let before = ledger.models.insert(id, (model, bytes)).map_or(0, |(_, bytes)| bytes);
        ledger.bytes = ledger.bytes + bytes - before;
        if ledger.bytes <= self.budget {
            return;
        }
        drop(ledger);
        for (other_id, other) in self.oldest_first() {
            if other_id == id {
                continue;
            }
            let left = self.forget(other_id);
            other.evict();
            // Going some way under the budget spares the next calls this search.
            if left <= self.budget - self.budget / 16 {
                break;
            }
        }
    }

    /// Returns what the others take.
    pub fn forget(&self, id: Uuid) -> usize {
        let mut ledger = self.ledger.lock();
        ledger.bytes -= ledger.models.remove(&id).map_or(0, |(_, bytes)| bytes);
        ledger.bytes
    }

    pub fn begin_leaving(&self) -> Arc<()> {
        self.leaving.clone()
    }

    pub fn are_any_leaving(&self) -> bool {
        Arc::strong_count(&self.leaving) > 1
    }

    /// Frees a state of a model that has been idle for so long, and says whether there was one.
    pub fn unload_oldest(&self, least_idle: Duration) -> bool {
        let mut idle = self.oldest_first();
        idle.retain(|(_, model)| model.last_used() + least_idle <= self.now());
        idle.iter().any(|(_, model)| model.drop_other())
            || idle.iter().any(|(_, model)| model.unload_if_idle())
    }

    fn oldest_first(&self) -> Vec<(Uuid, Arc<dyn Resident>)> {
        let ledger = self.ledger.lock();
        let upgraded =
            ledger.models.iter().filter_map(|(&id, (model, _))| Some((id, model.upgrade()?)));
        let mut models: Vec<_> = upgraded.collect();
        drop(ledger);
        models.sort_by_cached_key(|(_, model)| model.last_used());
        models
    }
}
