//! Customers with a column of each kind, whose truth is linear in them with some noise.

use serde_json::{Value, json};

use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    TwoClasses,
    ThreeClasses,
    Regression,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    None,
    /// `day` goes from about 15 to 1,000. An amount rises with it, and a class does not depend on it.
    GrowingColumn,
    /// `income` is sent 20 deviations higher from the 500th row on, and means what it did.
    ShiftedColumn,
    /// One row has 999,999,999 as its age, as a sparse value and, if it has one, as its target.
    WildRow {
        place: usize,
    },
    NewClass,
}

const JOBS: [(&str, f64); 3] = [("clerk", 0.0), ("nurse", 0.8), ("pilot", -0.8)];
const MOODS: [(&str, f64); 3] = [("fine", 0.0), ("happy", 0.6), ("cross", -0.6)];
const RARE_LOG_ODDS: f64 = -4.0;

pub struct World {
    task: Task,
    random: Random,
    first_day: f64,
    income_shift: f64,
    has_new_class: bool,
}

impl World {
    pub fn new(task: Task, seed: u64) -> Self {
        Self {
            task,
            random: Random::new(seed),
            first_day: 0.0,
            income_shift: 0.0,
            has_new_class: false,
        }
    }

    pub fn rows(&mut self, count: usize) -> Vec<Sample> {
        (0..count).map(|_| self.row()).collect()
    }

    /// Later rows are like the last of these.
    pub fn changing(&mut self, change: Change, count: usize) -> Vec<Sample> {
        let mut rows = Vec::new();
        for nth in 0..count {
            match change {
                Change::GrowingColumn => self.first_day = (1000 * nth / count) as f64,
                Change::ShiftedColumn if nth == 500 => self.income_shift = 400_000.0,
                Change::NewClass if nth == 500 => self.has_new_class = true,
                _ => {}
            }
            rows.push(self.row());
        }
        if let Change::WildRow { place } = change {
            let wild = &mut rows[place];
            wild.numbers[0].1 = 999_999_999.0;
            wild.sparse[0].1 = 999_999_999.0;
            if let Truth::Target(target) = &mut wild.truth {
                *target = 999_999_999.0;
            }
        }
        rows
    }

    fn row(&mut self) -> Sample {
        let random = &mut self.random;
        let age = 40.0 + 12.0 * random.normal();
        let income = 50_000.0 + 20_000.0 * random.normal();
        let day = self.first_day + random.below(30) as f64;
        let (job, job_effect) = JOBS[random.below(3)];
        let (mood, mood_effect) = MOODS[random.below(3)];
        let mut text = format!("{mood} w{} w{}", random.below(20), random.below(20));
        let product = random.below(4);
        let spent = 200.0 * random.signed().abs();
        let signal = 0.15 * (age - 40.0)
            + 0.0001 * (income - 50_000.0)
            + job_effect
            + mood_effect
            + if product == 0 { 0.005 * spent } else { 0.0 };
        let logits = [0.0, signal + RARE_LOG_ODDS, -0.1 * (age - 40.0)];
        let label = |class: usize| Truth::Label(["common", "rare", "young"][class].into());
        let mut truth = match self.task {
            Task::TwoClasses => label(random.choose(&logits[..2])),
            Task::ThreeClasses => label(random.choose(&logits)),
            Task::Regression => Truth::Target(500.0 + signal + 0.1 * day + random.normal()),
        };
        // This is drawn either way, so that the other rows are those of a steady stream.
        if random.below(10) == 0 && self.has_new_class {
            text = format!("refund {text}");
            truth = Truth::Label("new".into());
        }
        Sample {
            numbers: vec![("age", age), ("day", day), ("income", income + self.income_shift)],
            strings: vec![("job", job.into()), ("text", text)],
            sparse: vec![(product as u64, spent)],
            ..Sample::new(truth)
        }
    }
}

/// The fields of a `SetWeights` call that gives the world's own weights, times `scale`.
pub fn true_weights(task: Task, scale: f64) -> Value {
    let mut features = ["age", "income", "day"].map(|column| json!({"column": column})).to_vec();
    let mut signal = vec![0.15, 0.0001, if task == Task::Regression { 0.1 } else { 0.0 }];
    features.push(json!({"column": "sparse", "index": 0}));
    signal.push(0.005);
    for ((job, job_effect), (mood, mood_effect)) in JOBS.into_iter().zip(MOODS) {
        features.extend([
            json!({"column": "job", "category": job}),
            json!({"column": "text", "word": mood}),
        ]);
        signal.extend([job_effect, mood_effect]);
    }
    let plane = |weights: &[f64], bias: f64| {
        let mut weights: Vec<_> = weights.iter().map(|weight| scale * weight).collect();
        weights.resize(features.len(), 0.0);
        json!({"weights": weights, "bias": scale * bias})
    };
    let rare = plane(&signal, RARE_LOG_ODDS - 11.0);
    let (labels, planes) = match task {
        Task::TwoClasses => (json!(["common", "rare"]), json!([rare])),
        Task::ThreeClasses => (
            json!(["common", "rare", "young"]),
            json!([plane(&[], 0.0), rare, plane(&[-0.1], 4.0)]),
        ),
        Task::Regression => (json!([]), json!([plane(&signal, 489.0)])),
    };
    json!({"labels": labels, "features": features, "planes": planes})
}
