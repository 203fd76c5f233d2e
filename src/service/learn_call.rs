//! One call of Learn, as it waits for its model and as it is answered.

use std::sync::mpsc;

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
    pub reply: mpsc::Sender<Result<Learned>>,
}
