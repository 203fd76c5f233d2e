//! One call of Learn, as it waits for its model and as it is answered.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::rows::Rows;
use crate::data::{Summary, Task};
use crate::error::Result;
use crate::features::Coverage;
use crate::live::ProgressFigures;
use crate::model::Answer;
use crate::store::Receipt;

pub struct Learned {
    pub task: Task,
    pub version: u32,
    pub learned_rows: u64,
    /// Each row's answer and label, from just before it was learned. `None` for a retry.
    pub answers: Option<Vec<(Answer, Option<String>)>>,
    pub figures: ProgressFigures,
    pub coverage: Coverage,
}

pub struct LearnCall {
    pub rows: Rows,
    pub summary: Summary,
    pub receipt: Option<Receipt>,
    /// The caller reads only the first reply.
    pub reply: mpsc::UnboundedSender<Result<Learned>>,
}

/// The calls that the writer will serve together at its next turn.
#[derive(Default)]
pub struct WaitingCalls(Mutex<VecDeque<LearnCall>>);

impl WaitingCalls {
    /// Says whether it is the first, so that the writer must be asked for a turn.
    pub fn join(&self, call: LearnCall) -> bool {
        let mut calls = self.0.lock();
        let is_first = calls.is_empty();
        // Nothing counts the memory of a call whose client has left.
        calls.retain(|call| !call.reply.is_closed());
        calls.push_back(call);
        is_first
    }

    pub fn take(&self) -> VecDeque<LearnCall> {
        std::mem::take(&mut self.0.lock())
    }
}
