//! Puts rows to a rule, and keeps count of how they did.

use std::mem::take;

use super::dataset::{Dataset, Example, Stretch};
use super::planes::Planes;
use super::step::{Rule, Steps, Tally, is_mistake, target};
use crate::kernel::Simd;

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
        let classes = planes.map(|plane| Planes::class_of(plane, data.classes)).collect();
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
            let mut product = [0.0];
            plane.matrix.products(simd, example.row, &mut product);
            scores[at] = f64::from(product[0]) + plane.biases[0];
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
