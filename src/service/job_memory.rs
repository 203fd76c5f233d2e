//! What a job does when memory or file descriptors run short.
//!
//! Jobs that each held some memory while they waited for more could wait for ever. So a job gives up
//! all that it holds and begins again as a frugal one, and only one such job runs at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::active_job::ActiveJob;
use super::context::Context;
use crate::error::{Error, Result};
use crate::store::Event;
use crate::train::{MakeRoom, MemoryBudget, Shortage};

const PAUSE: Duration = Duration::from_millis(100);
/// A job does not take the memory of a model that has been used within this time.
const LEAST_IDLE: Duration = Duration::from_secs(10);

/// Runs `train` until it has had what it needs. Every attempt gives the same result.
pub fn train_within_budget<T>(
    context: &Arc<Context>,
    job: &Arc<ActiveJob>,
    train: impl Fn(&MemoryBudget) -> Result<T>,
) -> Result<T> {
    match train(&budget_that_never_waits(context)) {
        Err(Error::Busy(_)) => {}
        outcome => return outcome,
    }
    let note =
        "the server is short of memory or files, so the job begins again with its rows on disk";
    job.emit(&context.store, Event::Note(note.into()));
    let _turn = loop {
        if let Some(turn) = context.jobs.frugal_turn.try_lock() {
            break turn;
        }
        pause(context, job)?;
    };
    let mut budget = budget(context, waiting_for_room(context.clone(), job.clone()));
    budget.is_frugal = true;
    loop {
        match train(&budget) {
            // It waits for memory where it stands, so it was a file that it could not open.
            Err(Error::Busy(_)) => pause(context, job)?,
            outcome => return outcome,
        }
    }
}

pub fn budget_that_never_waits(context: &Arc<Context>) -> MemoryBudget {
    let its_context = context.clone();
    let make_room = move |_| {
        if its_context.free_memory(LEAST_IDLE) {
            Ok(())
        } else {
            Err(its_context.limits.memory.shortage())
        }
    };
    budget(context, Box::new(make_room))
}

fn budget(context: &Context, make_room: MakeRoom) -> MemoryBudget {
    MemoryBudget::new(context.limits, context.memory.clone(), context.store.scratch(), make_room)
}

fn waiting_for_room(context: Arc<Context>, job: Arc<ActiveJob>) -> MakeRoom {
    let has_said_so = AtomicBool::new(false);
    Box::new(move |Shortage { held, attempts }| {
        if context.free_memory(LEAST_IDLE) {
            return Ok(());
        }
        // Other jobs will end, but models may stay in use for ever.
        let is_alone = context.memory.usage().jobs() <= held;
        let waited = PAUSE.as_secs_f64() * attempts as f64;
        if is_alone && waited > context.limits.idle.most() as f64 {
            return Err(context.limits.memory.refusal());
        }
        if !has_said_so.swap(true, Relaxed) {
            job.emit(&context.store, Event::Note("the job is waiting for memory".into()));
        }
        pause(&context, &job)
    })
}

fn pause(context: &Context, job: &ActiveJob) -> Result<()> {
    std::thread::sleep(PAUSE);
    context.check_running()?;
    job.last_event().map(drop).ok_or(Error::Cancelled)
}
