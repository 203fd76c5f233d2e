//! How well rows were predicted just before they were learned.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::data::{Task, Truth};
use crate::model::Answer;

const RECENT_ROWS: usize = 1000;

/// Each row's figure is 1 if its label was right and 0 if not, or its squared error.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    rows: u64,
    total: f64,
    recent: VecDeque<f32>,
}

#[derive(Clone, Copy, Debug)]
pub struct ProgressFigures {
    pub overall: Figures,
    pub recent: Figures,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Figures {
    pub rows: u64,
    pub accuracy: Option<f64>,
    pub rmse: Option<f64>,
}

impl Figures {
    fn new(task: Task, rows: u64, total: f64) -> Self {
        let mean = (rows > 0).then(|| total / rows as f64);
        match task {
            Task::Classification => Self { rows, accuracy: mean, rmse: None },
            Task::Regression => Self { rows, accuracy: None, rmse: mean.map(f64::sqrt) },
        }
    }
}

impl Progress {
    pub fn add(&mut self, truth: &Truth, row: usize, answer: Answer, label: Option<&str>) {
        let figure = match truth {
            Truth::Labels(labels) => f64::from(label == Some(labels.get(row))),
            Truth::Targets(targets) => {
                let error = answer.score - targets.get(row);
                error * error
            }
        };
        self.rows += 1;
        self.total += figure;
        if self.recent.len() == RECENT_ROWS {
            self.recent.pop_front();
        }
        self.recent.push_back((figure as f32).min(f32::MAX));
    }

    pub fn figures(&self, task: Task) -> ProgressFigures {
        let recent_total = self.recent.iter().map(|&figure| f64::from(figure)).sum();
        ProgressFigures {
            overall: Figures::new(task, self.rows, self.total),
            recent: Figures::new(task, self.recent.len() as u64, recent_total),
        }
    }
}
