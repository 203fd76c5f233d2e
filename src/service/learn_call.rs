//! One call of Learn, as it waits for its model and as it is answered.

use std::collections::VecDeque;

use tokio::sync::mpsc;

use super::rows::Rows;
use crate::data::{Summary, Task};
use crate::error::Result;
use crate::features::Coverage;
use crate::live::ProgressFigures;
use crate::model::Answer;

pub struct Learned {
    pub task: Task,
    pub version: u32,
    pub learned_rows: u64,
    /// Each row's answer and label, from just before it was learned. `None` for a retry.
    pub answers: Option<Vec<(Answer, Option<String>)>>,
    pub figures: ProgressFigures,
    pub coverage: Coverage,
}

pub struct Waiting {
    pub rows: Rows,
    pub summary: Summary,
    pub receipt: Option<(u128, u64)>,
    pub reply: mpsc::UnboundedSender<Result<Learned>>,
}

/// A model's calls. One thread at a time serves them, and the others wait without one.
#[derive(Default)]
pub struct WaitingCalls {
    calls: VecDeque<Waiting>,
    has_thread: bool,
}

impl WaitingCalls {
    /// Says whether the caller's thread must now serve them, until [`go_on`](Self::go_on) ends that.
    pub fn join(&mut self, call: Waiting) -> bool {
        self.calls.push_back(call);
        !std::mem::replace(&mut self.has_thread, true)
    }

    pub fn take(&mut self) -> VecDeque<Waiting> {
        std::mem::take(&mut self.calls)
    }

    pub fn go_on(&mut self) -> bool {
        self.has_thread = !self.calls.is_empty();
        self.has_thread
    }
}
