//! A version that is to be served once it has been taught the learned rows.
//!
//! It learns them beside the live state, in rounds, and the writer teaches it only the last few.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::active_job::ActiveJob;
use super::live;
use super::loaded::{Headroom, Loaded};
use super::published::Published;
use super::version_turn::VersionTurn;
use super::writer::{Base, Edit};
use crate::data::Summary;
use crate::error::{Error, Result};
use crate::live::Progress;
use crate::store::ModelRecord;

/// After a round of so little work, the next is short enough for the writer.
const LITTLE_WORK: usize = 1 << 23;
/// Rows may come as fast as they are replayed.
const MOST_ROUNDS: usize = 8;
const PATIENCE_OF_A_JOB: Duration = Duration::from_secs(60);

/// Which learned rows to teach.
pub struct Lessons {
    pub first_row: u64,
    pub includes_set_aside: bool,
    /// The job that they are for. Unlike a call, it waits for memory or a file descriptor.
    pub job: Option<Arc<ActiveJob>>,
}

pub struct Successor {
    loaded: Loaded,
    lessons: Lessons,
    /// How far into the log it has got.
    position: u64,
    base: Base,
    /// Since its base.
    replay_work: usize,
}

impl Successor {
    pub fn prepare(turn: &VersionTurn, loaded: Loaded, lessons: Lessons) -> Result<Self> {
        let base = Base { checkpoint: None, replay_from: 0 };
        let mut successor = Self { loaded, lessons, position: 0, base, replay_work: 0 };
        successor.catch_up(&turn.model)?;
        // The running figures are those of what it serves.
        successor.loaded.state.progress = Progress::default();
        let checkpoint = live::stage_checkpoint(&turn.model, &successor.loaded)?;
        successor.base = Base { checkpoint, replay_from: successor.position };
        successor.replay_work = 0;
        successor.catch_up(&turn.model)?;
        Ok(successor)
    }

    /// Adds to an edit that it is served, and returns how many rows it has been taught.
    pub fn serve(mut self, edit: &mut Edit, turn: u64) -> Result<u64> {
        self.learn_log(&edit.model, &edit.record)?;
        let rows = self.loaded.state.learned_rows;
        edit.serve(self.loaded, self.base, self.replay_work, turn);
        Ok(rows)
    }

    fn catch_up(&mut self, model: &Published) -> Result<()> {
        for _ in 0..MOST_ROUNDS {
            let work_before = self.replay_work;
            self.learn_log_patiently(model)?;
            if self.replay_work - work_before < LITTLE_WORK {
                break;
            }
        }
        Ok(())
    }

    fn learn_log_patiently(&mut self, model: &Published) -> Result<()> {
        let deadline = Instant::now() + PATIENCE_OF_A_JOB;
        loop {
            match self.learn_log(model, &model.record()) {
                Err(Error::Busy(_)) if self.lessons.job.is_some() && Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(100));
                    self.check_wanted(model)?;
                }
                learned => return learned,
            }
        }
    }

    fn check_wanted(&self, model: &Published) -> Result<()> {
        if self.lessons.job.as_ref().is_some_and(|job| job.is_finished()) {
            return Err(Error::Cancelled);
        }
        model.context.check_running()
    }

    /// Goes on to the end of the log as a record has it.
    fn learn_log(&mut self, model: &Published, record: &ModelRecord) -> Result<()> {
        let (context, bytes) = (&*model.context, self.position..record.log.bytes);
        let (Some(segment), false) = (record.log.segment, bytes.is_empty()) else { return Ok(()) };
        let log = context.store.log(segment)?;
        for entry in log.entries(bytes)? {
            let is_in_use = self.lessons.includes_set_aside || !record.log.is_set_aside(&entry);
            if is_in_use && entry.rows.start >= self.lessons.first_row {
                self.check_wanted(model)?;
                let (batch, state) = (log.batch(&entry)?, &mut self.loaded.state);
                let summary = Summary::of(&batch)?;
                let admitted =
                    state.learner.admit(&batch, &summary, record.learn_spec, &record.declared);
                admitted.map_err(|error| error.after_rows(entry.rows.start as usize))?;
                let mut headroom = Headroom::new(context, false);
                if !headroom.try_add(context, state, &batch, &summary) {
                    headroom.add_exactly(context, state, &batch, &summary)?;
                }
                state.learn(&batch, 0..batch.rows(), record.learn_spec, |_, _| {
                    context.monitor.give_way()
                })?;
                self.replay_work += state.learning_work(&batch);
                self.loaded.recount();
            }
            self.position = entry.bytes.end;
        }
        Ok(())
    }
}
