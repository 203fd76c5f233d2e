//! Numbers or sparse values that joined a model in format 1.
//!
//! Each is scaled by statistics that take in the value itself, which no fixed scaling can imitate.
//! Nothing makes such a block now; it is here so that those models keep their answers.

use serde::{Deserialize, Serialize};

use super::IndexSet;
use crate::data::{Float, Kind, Values, widen, with_sparse};
use crate::features::{Affine, Part};
use crate::kernel::Entry;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Running {
    pub column: String,
    pub kind: Kind,
    pub is_scaled: bool,
    /// Those of a sparse column.
    pub indices: IndexSet,
    /// For each position or index.
    pub statistics: Vec<Welford>,
}

/// The fields are stored by position.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "[f64; 3]", into = "[f64; 3]")]
pub struct Welford {
    count: f64,
    mean: f64,
    /// The sum of squares about the mean.
    squares: f64,
}

impl From<[f64; 3]> for Welford {
    fn from([count, mean, squares]: [f64; 3]) -> Self {
        Self { count, mean, squares }
    }
}

impl From<Welford> for [f64; 3] {
    fn from(Welford { count, mean, squares }: Welford) -> Self {
        [count, mean, squares]
    }
}

impl Welford {
    /// With one more value, which counts as at most ten deviations out.
    fn with(self, value: f64) -> Self {
        if value.is_nan() {
            return self;
        }
        let reach = 10.0 * if self.squares > 0.0 { self.deviation() } else { self.mean.abs() };
        let mut offset = value - self.mean;
        if self.count >= 5.0 && reach > 0.0 {
            offset = offset.clamp(-reach, reach);
        }
        let step = offset / (self.count + 1.0);
        Self {
            count: self.count + 1.0,
            mean: self.mean + step,
            squares: self.squares + offset * (offset - step),
        }
    }

    pub fn deviation(self) -> f64 {
        (self.squares / self.count.max(1.0)).sqrt()
    }

    fn root_mean_square(self) -> f64 {
        (self.mean * self.mean + self.squares / self.count.max(1.0)).sqrt()
    }
}

impl Running {
    pub fn is_sound(&self) -> bool {
        let features =
            if self.kind == Kind::Sparse { self.indices.len() } else { self.kind.width() };
        self.kind != Kind::String && self.statistics.len() == features
    }

    /// Each id that a row has, and its value.
    fn read(&self, values: &Values, row: usize) -> Vec<(usize, f64)> {
        if let Some(numbers) = values.dense() {
            let width = self.kind.width();
            return (0..width).map(|at| (at, numbers.get(row * width + at))).collect();
        }
        let mut present = Vec::new();
        if let Some(sparse) = values.sparse() {
            with_sparse!(sparse, indices, numbers => for at in sparse.span(row) {
                if numbers[at].narrow() != 0.0 && let Some(id) = self.indices.id(widen(indices[at])) {
                    present.push((id, numbers[at].wide()));
                }
            });
        }
        present
    }

    pub fn encode(&self, values: &Values, row: usize, entries: &mut Vec<Entry>) {
        for (id, sent) in self.read(values, row) {
            let statistics = self.statistics[id].with(sent);
            let value = if !self.is_scaled {
                sent
            } else if self.kind == Kind::Sparse {
                sent / statistics.root_mean_square()
            } else if statistics.squares > 0.0 {
                (sent - statistics.mean) / statistics.deviation()
            } else {
                0.0
            };
            let value = if value.is_nan() { 0.0 } else { (value as f32).clamp(f32::MIN, f32::MAX) };
            entries.push(Entry { index: id as u32, value });
        }
    }

    pub fn observe(&mut self, values: &Values, row: usize) {
        for (id, sent) in self.read(values, row) {
            self.statistics[id] = self.statistics[id].with(sent);
        }
    }

    pub fn part(&self, id: usize) -> Part {
        match self.kind {
            Kind::Sparse => Part::Index(self.indices.index(id)),
            kind => Part::number(kind, id),
        }
    }

    pub fn id(&self, part: &Part) -> Option<usize> {
        match part {
            Part::Index(index) => self.indices.id(*index),
            _ => part.position(self.kind),
        }
    }

    /// Only roughly, since the statistics move with each value.
    pub fn scaling(&self, id: usize) -> Affine {
        let statistics = self.statistics[id];
        let (offset, size) = match self.kind {
            Kind::Sparse => (0.0, statistics.root_mean_square()),
            _ => (statistics.mean, statistics.deviation()),
        };
        if self.is_scaled && size > 0.0 {
            Affine { offset, factor: size.recip() }
        } else {
            Affine::IDENTITY
        }
    }
}
