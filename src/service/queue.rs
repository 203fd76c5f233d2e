//! Jobs waiting for a worker. Models take turns, and each one's jobs start in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::active_job::ActiveJob;

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Arc<ActiveJob>>,
    started: u64,
    is_closed: bool,
}

impl State {
    /// The oldest job of the model that has gone longest without starting one.
    fn pop(&mut self) -> Option<Arc<ActiveJob>> {
        let last_start = |&at: &usize| self.jobs[at].model.last_job_start.load(Relaxed);
        let at = (0..self.jobs.len()).min_by_key(last_start)?;
        let job = self.jobs.remove(at)?;
        self.started += 1;
        job.model.last_job_start.store(self.started, Relaxed);
        Some(job)
    }
}

pub enum Next {
    Job(Arc<ActiveJob>),
    Idle,
    Closed,
}

impl Queue {
    pub fn push(&self, job: Arc<ActiveJob>) {
        self.state.lock().jobs.push_back(job);
        self.changed.notify_one();
    }

    pub fn remove(&self, job: &ActiveJob) {
        self.state.lock().jobs.retain(|queued| !std::ptr::eq(&**queued, job));
    }

    pub fn next(&self, patience: Duration) -> Next {
        let mut state = self.state.lock();
        self.changed.wait_while_for(
            &mut state,
            |state| state.jobs.is_empty() && !state.is_closed,
            patience,
        );
        if state.is_closed { Next::Closed } else { state.pop().map_or(Next::Idle, Next::Job) }
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
    }
}
