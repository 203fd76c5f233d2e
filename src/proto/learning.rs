//! Learn, and the rows that it leaves.

use std::ops::Range;
use std::time::SystemTime;

use super::{MOST_LISTED, missing_counts, timestamp, unfamiliar_values};
use crate::data::{Limits, Task, Truth};
use crate::error::Invalid;
use crate::live::Figures;
use crate::proto as pb;
use crate::service::{Learned, LearnedDay};

impl From<Learned> for pb::LearnResponse {
    fn from(Learned { task, version, learned_rows, answers, figures, coverage }: Learned) -> Self {
        let (duplicate, answers) = (answers.is_none(), answers.unwrap_or_default());
        let scores = answers.iter().map(|(answer, _)| answer.score).collect();
        let reply = Self {
            version: Some(version),
            learned_rows,
            probabilities: answers
                .iter()
                .map(|(answer, _)| answer.probability)
                .collect::<Option<_>>()
                .unwrap_or_default(),
            overall: Some(figures.overall.into()),
            recent: Some(figures.recent.into()),
            duplicate,
            unused_columns: coverage.unused.into_iter().take(MOST_LISTED).collect(),
            missing: missing_counts(coverage.missing),
            unseen: unfamiliar_values(coverage.unfamiliar.unseen),
            out_of_range: unfamiliar_values(coverage.unfamiliar.out_of_range),
            ..Self::default()
        };
        match task {
            Task::Regression => Self { values: scores, ..reply },
            Task::Classification => Self {
                scores,
                labels: answers.into_iter().map(|(_, label)| label.unwrap_or_default()).collect(),
                ..reply
            },
        }
    }
}

impl From<Figures> for pb::RunningMetrics {
    fn from(Figures { rows, accuracy, rmse }: Figures) -> Self {
        Self { rows, accuracy, rmse }
    }
}

impl From<LearnedDay> for pb::LearnedDay {
    fn from(day: LearnedDay) -> Self {
        Self {
            start_time: timestamp(day.start()),
            rows: day.rows,
            set_aside_rows: Some(day.set_aside),
        }
    }
}

impl pb::DeleteLearnedRowsRequest {
    pub(crate) fn times(&self) -> Result<Range<SystemTime>, Invalid> {
        let end = self
            .end_time
            .ok_or_else(|| Invalid::field("end_time", "is missing; say before when to delete"))?;
        let time = |field, time: prost_types::Timestamp| {
            time.try_into().map_err(|_| Invalid::field(field, "is out of range"))
        };
        Ok(time("start_time", self.start_time.unwrap_or_default())?..time("end_time", end)?)
    }
}

impl pb::Columns {
    /// How many of these rows a reply had right, or the sum of its squared errors.
    pub(crate) fn total_figure(self, reply: &pb::LearnResponse) -> crate::error::Result<f64> {
        Ok(match self.into_batch(true, &Limits::of_client())?.required_truth()? {
            Truth::Labels(labels) => {
                labels.iter().zip(&reply.labels).filter(|(label, answer)| label == answer).count()
                    as f64
            }
            Truth::Targets(targets) => targets
                .iter()
                .zip(&reply.values)
                .map(|(target, value)| (target - value) * (target - value))
                .sum(),
        })
    }
}
