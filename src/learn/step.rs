//! What every update rule has in common: from a score and a target to a step.

use std::mem::take;
use std::ops::AddAssign;

use super::dataset::{Dataset, Example, Stretch};
use super::planes::Planes;
use crate::kernel::{Adaptation, Row, Simd};

pub trait Rule: Sync {
    /// Whether it keeps a number for each row and plane, in `memory`, and reports a `gap`.
    const REMEMBERS: bool = false;

    /// `target` is ±1 for a class. This runs for every plane of every row, so it should be
    /// `#[inline(always)]` and choose between values, not between branches.
    fn step(&self, score: f64, target: f64, example: &Example, memory: &mut f32) -> Step;

    /// Visits `0..count`. A rule whose step branches on a setting makes that a constant here, since
    /// the loop can only then be vectorised.
    #[inline(always)]
    fn repeat(&self, count: usize, mut visit: impl FnMut(&Self, usize)) {
        for at in 0..count {
            visit(self, at);
        }
    }
}

/// w += `weights` × x, and b += `bias`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    pub weights: f64,
    pub bias: f64,
    pub loss: f64,
    /// How much the row shows that the objective could still fall.
    pub gap: f64,
}

impl Step {
    /// The same step for the weights and the bias.
    #[inline(always)]
    pub fn uniform(step: f64, loss: f64) -> Self {
        Self { weights: step, bias: step, loss, gap: 0.0 }
    }

    /// This step if the row is on the wrong side of the plane, and else none.
    #[inline(always)]
    pub fn if_mistaken(self, score: f64, target: f64) -> Self {
        if is_mistake(score, target) { self } else { Self::default() }
    }
}

/// ±1 for the plane of a class, and else the number to predict.
#[inline(always)]
fn target(class: Option<f64>, truth: f64) -> f64 {
    match class {
        Some(class) if class == truth => 1.0,
        Some(_) => -1.0,
        None => truth,
    }
}

/// A score of exactly zero predicts the positive class.
#[inline(always)]
fn is_mistake(score: f64, target: f64) -> bool {
    (score >= 0.0) != (target > 0.0)
}

/// How a pass over the rows went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub mistakes: u64,
    pub loss: f64,
    pub gap: f64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.mistakes += other.mistakes;
        self.loss += other.loss;
        self.gap += other.gap;
    }
}

/// One row's step for each of some planes.
#[derive(Clone)]
pub struct Steps {
    pub weights: Vec<f32>,
    pub biases: Vec<f64>,
}

impl Steps {
    pub fn zeros(planes: usize) -> Self {
        Self { weights: vec![0.0; planes], biases: vec![0.0; planes] }
    }

    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, count: usize, row: Row, planes: &mut Planes) {
        planes.matrix.add_to_each(simd, &self.weights[..count], row);
        let biases = planes.biases[..count].iter_mut().zip(&self.biases[..count]);
        biases.for_each(|(bias, step)| *bias += step);
    }

    /// Takes the steps as gradients, with a rate for each weight.
    #[inline(always)]
    pub fn adapt<S: Simd>(
        &self,
        simd: S,
        adaptation: Adaptation,
        row: Row,
        planes: &mut Planes,
        squares: &mut Planes,
    ) {
        planes.matrix.add_adaptively(simd, &mut squares.matrix, adaptation, &self.weights, row);
        for ((bias, square), step) in
            planes.biases.iter_mut().zip(&mut squares.biases).zip(&self.biases)
        {
            *square = (*square + step * step).min(adaptation.most);
            *bias +=
                adaptation.rate * step / (*square + adaptation.least.max(f64::MIN_POSITIVE)).sqrt();
        }
    }
}

/// Puts rows to a rule on behalf of some neighbouring planes, and keeps their tallies.
///
/// Methods take the number of planes as `count`. Passing a literal 1 lets the compiler drop the
/// loops over planes, which is the only special case that two classes need.
pub struct Judge {
    /// The class that each plane stands for; `None` for regression.
    classes: Option<Vec<f64>>,
    products: Vec<f32>,
    losses: Vec<f64>,
    mistakes: Vec<u64>,
    gaps: Vec<f64>,
    memories: Vec<f32>,
    pub steps: Steps,
}

impl Judge {
    pub fn new<R: Rule>(_: &R, data: &Dataset, planes: std::ops::Range<usize>) -> Self {
        let count = planes.len();
        let classes = match data.classes {
            0 => None,
            2 => Some(vec![1.0]),
            _ => Some(planes.map(|class| class as f64).collect()),
        };
        let (products, losses, mistakes) = (vec![0.0; count], vec![0.0; count], vec![0; count]);
        let (gaps, memories) =
            (vec![0.0; count], vec![0.0; count * if R::REMEMBERS { data.rows } else { 1 }]);
        Self { classes, products, losses, mistakes, gaps, memories, steps: Steps::zeros(count) }
    }

    /// Sets `steps`, and says whether any plane moves.
    #[inline(always)]
    pub fn judge<S: Simd, R: Rule>(
        &mut self,
        simd: S,
        count: usize,
        rule: &R,
        planes: &Planes,
        example: &Example,
    ) -> bool {
        let (products, biases) = (&mut self.products[..count], &planes.biases[..count]);
        let (losses, mistakes) = (&mut self.losses[..count], &mut self.mistakes[..count]);
        let (weight_steps, bias_steps) =
            (&mut self.steps.weights[..count], &mut self.steps.biases[..count]);
        let classes = self.classes.as_ref().map(|classes| &classes[..count]);
        let first_memory = if R::REMEMBERS { example.position as usize * count } else { 0 };
        let (gaps, memories) =
            (&mut self.gaps[..count], &mut self.memories[first_memory..][..count]);
        planes.matrix.products(simd, example.row, products);

        let mut moves = false;
        rule.repeat(
            count,
            #[inline(always)]
            |rule, plane| {
                let score = f64::from(products[plane]) + biases[plane];
                let target = target(classes.map(|classes| classes[plane]), example.truth);
                let step = rule.step(score, target, example, &mut memories[plane]);
                if R::REMEMBERS {
                    gaps[plane] += step.gap;
                }
                (weight_steps[plane], bias_steps[plane]) = (step.weights as f32, step.bias);
                losses[plane] += step.loss;
                mistakes[plane] += u64::from(is_mistake(score, target));
                moves |= step.weights != 0.0;
            },
        );
        moves
    }

    /// Adds the next few rows' steps to `sum`, for one plane that stays still. The rule gets the rows
    /// together, so that it runs in vector lanes as it does for many planes.
    #[inline(always)]
    pub fn add_steps_of_rows<S: Simd>(
        &mut self,
        simd: S,
        rule: &impl Rule,
        plane: &Planes,
        rows: &mut Stretch,
        sum: &mut Planes,
    ) {
        const MOST: usize = 32;
        let (count, class) =
            (rows.len().min(MOST), self.classes.as_ref().map(|classes| classes[0]));
        let [mut scores, mut targets, mut steps, mut bias_steps, mut losses] = [[0.0; MOST]; 5];
        let (mut weights, mut again) = ([0.0; MOST], rows.clone());
        for at in 0..count {
            let Some(example) = rows.next() else { break };
            plane.score(simd, example.row, &mut [0.0], &mut scores[at..=at]);
            (targets[at], weights[at]) = (target(class, example.truth), example.weight);
        }
        rule.repeat(
            count,
            #[inline(always)]
            |rule, at| {
                let example = Example { weight: weights[at], ..Example::default() };
                let step = rule.step(scores[at], targets[at], &example, &mut 0.0);
                (steps[at], bias_steps[at], losses[at]) = (step.weights, step.bias, step.loss);
            },
        );
        let mut upcoming = rows.clone();
        for at in 0..count {
            upcoming.next().unwrap_or_default().row.prefetch();
            let Some(example) = again.next().filter(Example::counts) else { continue };
            self.losses[0] += losses[at];
            self.mistakes[0] += u64::from(is_mistake(scores[at], targets[at]));
            if steps[at] != 0.0 {
                sum.matrix.add_to_one(simd, 0, steps[at] as f32, example.row);
                sum.biases[0] += bias_steps[at];
            }
        }
    }

    /// Adds each plane's tally to `total` in turn, so that the sum does not depend on how the
    /// planes were shared out, and starts afresh.
    pub fn settle(&mut self, total: &mut Tally) {
        for ((mistakes, loss), gap) in
            self.mistakes.iter_mut().zip(&mut self.losses).zip(&mut self.gaps)
        {
            *total += Tally { mistakes: take(mistakes), loss: take(loss), gap: take(gap) };
        }
    }
}
