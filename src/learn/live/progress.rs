//! How well rows were predicted just before they were learned.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Answer;
use crate::data::{Task, Truth};

const RECENT_ROWS: usize = 1000;

/// Each row's figure is 1 if its label was right and 0 if not, or its squared error.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    rows: u64,
    total: f64,
    recent: VecDeque<f32>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Figures {
    pub rows: u64,
    pub accuracy: Option<f64>,
    pub rmse: Option<f64>,
}

impl Progress {
    pub fn see(&mut self, truth: &Truth, row: usize, answer: Answer, label: Option<&str>) {
        let figure = match truth {
            Truth::Labels(labels) => f64::from(label == Some(labels.get(row))),
            Truth::Targets(targets) => {
                (answer.score - targets.get(row)) * (answer.score - targets.get(row))
            }
        };
        self.rows += 1;
        self.total += figure;
        if self.recent.len() == RECENT_ROWS {
            self.recent.pop_front();
        }
        self.recent.push_back((figure as f32).min(f32::MAX));
    }

    /// Over all the rows, and over the last thousand.
    pub fn figures(&self, task: Task) -> [Figures; 2] {
        let recent =
            (self.recent.len() as u64, self.recent.iter().map(|&figure| f64::from(figure)).sum());
        [(self.rows, self.total), recent].map(|(rows, total)| {
            let mean = (rows > 0).then(|| total / rows as f64);
            match task {
                Task::Classification => Figures { rows, accuracy: mean, rmse: None },
                Task::Regression => Figures { rows, accuracy: None, rmse: mean.map(f64::sqrt) },
            }
        })
    }
}
