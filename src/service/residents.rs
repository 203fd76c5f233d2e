//! Keeps the models in memory within a budget, by dropping those that were used longest ago.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use uuid::Uuid;

use super::model::Model;
use crate::data::limits;
use crate::store::Store;

pub struct Residents {
    started: Instant,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    bytes: usize,
    models: HashMap<Uuid, (Weak<Model>, usize)>,
}

impl Residents {
    pub fn new() -> Self {
        Self { started: Instant::now(), ledger: Mutex::default() }
    }

    pub fn bytes(&self) -> usize {
        self.ledger.lock().bytes
    }

    pub fn touch(&self, model: &Model) {
        model.last_used.store(self.started.elapsed().as_micros() as u64, Relaxed);
    }

    /// Notes what a model takes now, and returns what they all do.
    pub fn weigh(&self, model: &Arc<Model>) -> usize {
        let live = model.live.read().as_ref().map_or(0, |state| state.predictor().bytes());
        let bytes = live + model.other.load().as_ref().map_or(0, |state| state.predictor().bytes());
        let mut ledger = self.ledger.lock();
        let before = match bytes {
            0 => ledger.models.remove(&model.tables.0),
            _ => ledger.models.insert(model.tables.0, (Arc::downgrade(model), bytes)),
        };
        ledger.bytes = ledger.bytes + bytes - before.map_or(0, |(_, bytes)| bytes);
        ledger.bytes
    }

    pub fn unload(&self, model: &Arc<Model>) -> usize {
        let _freed_after_unlocking = model.live.write().take();
        model.other.store(None);
        self.weigh(model)
    }

    /// Call it when a model may have grown, and without holding its turn.
    pub fn make_room(&self, model: &Arc<Model>, store: &Store) {
        let budget = limits::MODEL_MEMORY.most();
        self.touch(model);
        if self.weigh(model) <= budget {
            return;
        }
        let mut others: Vec<_> =
            self.ledger.lock().models.values().filter_map(|(model, _)| model.upgrade()).collect();
        others.retain(|other| !Arc::ptr_eq(other, model));
        others.sort_by_cached_key(|other| other.last_used.load(Relaxed));
        for other in &others {
            let Some(mut edit) = other.try_edit() else { continue };
            let saved = edit.commit_checkpoint(store);
            // Going some way under the budget spares the next calls this search.
            if saved.is_ok() && self.unload(other) <= budget - budget / 16 {
                break;
            }
        }
    }
}
