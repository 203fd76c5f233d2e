//! The jobs that have not finished. Models take turns, and each one's jobs start in order.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use uuid::Uuid;

use super::active_job::ActiveJob;

#[derive(Default)]
pub struct JobQueue {
    state: Mutex<State>,
    changed: Condvar,
    /// Held by the one job that is running in as little memory as it can.
    pub frugal_turn: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// Queued and running jobs. What they say counts, since sled shows a change before it is on disk.
    active: HashMap<Uuid, Arc<ActiveJob>>,
    waiting: VecDeque<Arc<ActiveJob>>,
    started: u64,
    /// For each model, how many jobs had started once its latest had.
    last_starts: HashMap<Uuid, u64>,
    is_closed: bool,
}

impl State {
    /// The oldest job of the model that has gone longest without starting one.
    fn pop(&mut self) -> Option<Arc<ActiveJob>> {
        let last_start = |&at: &usize| self.last_starts.get(&self.waiting[at].place.model);
        let at = (0..self.waiting.len()).min_by_key(last_start)?;
        let job = self.waiting.remove(at)?;
        self.started += 1;
        self.last_starts.insert(job.place.model, self.started);
        Some(job)
    }
}

pub enum Next {
    Job(Arc<ActiveJob>),
    Idle,
    Closed,
}

impl JobQueue {
    pub fn push(&self, job: Arc<ActiveJob>) {
        let mut state = self.state.lock();
        state.active.insert(job.id, job.clone());
        state.waiting.push_back(job);
        self.changed.notify_one();
    }

    pub fn remove(&self, id: Uuid) {
        let mut state = self.state.lock();
        state.active.remove(&id);
        state.waiting.retain(|job| job.id != id);
    }

    pub fn forget_model(&self, model: Uuid) {
        self.state.lock().last_starts.remove(&model);
    }

    pub fn get(&self, id: Uuid) -> Option<Arc<ActiveJob>> {
        self.state.lock().active.get(&id).cloned()
    }

    pub fn count(&self) -> usize {
        self.state.lock().active.len()
    }

    pub fn all(&self) -> Vec<Arc<ActiveJob>> {
        self.state.lock().active.values().cloned().collect()
    }

    pub fn of(&self, model: Uuid) -> Vec<Arc<ActiveJob>> {
        self.state.lock().active.values().filter(|job| job.place.model == model).cloned().collect()
    }

    pub fn next(&self, patience: Duration) -> Next {
        let mut state = self.state.lock();
        let has_nothing = |state: &mut State| state.waiting.is_empty() && !state.is_closed;
        self.changed.wait_while_for(&mut state, has_nothing, patience);
        if state.is_closed { Next::Closed } else { state.pop().map_or(Next::Idle, Next::Job) }
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
    }
}
