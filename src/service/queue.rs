//! Jobs waiting for a worker, first come first served.

use std::collections::VecDeque;
use std::sync::Arc;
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
    is_closed: bool,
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
        if state.is_closed {
            Next::Closed
        } else {
            state.jobs.pop_front().map_or(Next::Idle, Next::Job)
        }
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
    }
}
