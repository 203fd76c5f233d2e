//! What every update rule has in common: from a row's scores and its target to steps.
//!
//! Methods take the number of planes as `count`. Passing a literal 1 lets the compiler drop the
//! loops over planes, which is the only special case that two classes need.

use super::dataset::{Example, Examples};
use super::loss::{Loss, cross_entropy};
use super::step::{Step, is_mistake};
use super::stepper::Stepper;
use crate::kernel::Simd;
use crate::model::Planes;

pub trait Rule: Sync {
    /// Whether it keeps a dual variable for each row and plane, and reports a gap.
    const IS_DUAL: bool = false;
    /// Whether a plane's step depends on the others' scores.
    const IS_JOINT: bool = false;

    /// Sets the stepper's steps for a row, and says whether any plane moves.
    fn set_steps<S: Simd>(
        &self,
        simd: S,
        count: usize,
        planes: &Planes,
        example: &Example,
        stepper: &mut Stepper,
    ) -> bool;

    /// Adds the steps of some rows to `sum`, while the planes stay still.
    #[inline(always)]
    fn add_steps<S: Simd>(
        &self,
        simd: S,
        planes: &Planes,
        examples: Examples,
        stepper: &mut Stepper,
        sum: &mut Planes,
    ) {
        add_steps_row_by_row(simd, self, planes, examples, stepper, sum);
    }
}

#[inline(always)]
fn add_steps_row_by_row<S: Simd>(
    simd: S,
    rule: &(impl Rule + ?Sized),
    planes: &Planes,
    examples: Examples,
    stepper: &mut Stepper,
    sum: &mut Planes,
) {
    let count = planes.count();
    for example in examples {
        if example.counts() && rule.set_steps(simd, count, planes, &example, stepper) {
            stepper.steps.apply(simd, count, example.row, sum);
        }
    }
}

/// A rule that treats each plane on its own.
pub trait PlaneRule: Sync {
    const IS_DUAL: bool = false;

    /// `target` is ±1 for a class. This runs for every plane of every row, so it should be
    /// `#[inline(always)]` and choose between values, not between branches.
    fn step(&self, score: f64, target: f64, example: &Example, dual: &mut f32) -> Step;

    /// Visits `0..count`. A rule whose step branches on a setting makes that a constant here, since
    /// the loop can only then be vectorised.
    #[inline(always)]
    fn specialised(&self, count: usize, mut visit: impl FnMut(&Self, usize)) {
        for at in 0..count {
            visit(self, at);
        }
    }
}

impl<R: PlaneRule> Rule for R {
    const IS_DUAL: bool = <R as PlaneRule>::IS_DUAL;

    #[inline(always)]
    fn set_steps<S: Simd>(
        &self,
        simd: S,
        count: usize,
        planes: &Planes,
        example: &Example,
        stepper: &mut Stepper,
    ) -> bool {
        let is_dual = <R as PlaneRule>::IS_DUAL;
        let targets = stepper.targets;
        let products = &mut stepper.products[..count];
        let biases = &planes.biases[..count];
        let losses = &mut stepper.losses[..count];
        let mistakes = &mut stepper.mistakes[..count];
        let gaps = &mut stepper.gaps[..count];
        let weight_steps = &mut stepper.steps.weights[..count];
        let bias_steps = &mut stepper.steps.biases[..count];
        let first_dual = if is_dual { example.position as usize * count } else { 0 };
        let duals = &mut stepper.duals[first_dual..][..count];
        planes.matrix.products(simd, example.row, products);

        let mut moves = false;
        self.specialised(
            count,
            #[inline(always)]
            |rule, plane| {
                let score = f64::from(products[plane]) + biases[plane];
                let target = targets.at(plane, example.target);
                let step = rule.step(score, target, example, &mut duals[plane]);
                if is_dual {
                    gaps[plane] += step.gap;
                }
                weight_steps[plane] = step.weights as f32;
                bias_steps[plane] = step.bias;
                losses[plane] += step.loss;
                mistakes[plane] += u64::from(is_mistake(score, target));
                moves |= step.weights != 0.0;
            },
        );
        moves
    }

    #[inline(always)]
    fn add_steps<S: Simd>(
        &self,
        simd: S,
        planes: &Planes,
        mut examples: Examples,
        stepper: &mut Stepper,
        sum: &mut Planes,
    ) {
        if planes.count() > 1 {
            return add_steps_row_by_row(simd, self, planes, examples, stepper, sum);
        }
        while examples.len() > 0 {
            add_steps_of_next_rows(simd, self, planes, &mut examples, stepper, sum);
        }
    }
}

/// For one plane. The rule gets a few rows together, so that it runs in vector lanes as it does for
/// many planes.
#[inline(always)]
fn add_steps_of_next_rows<S: Simd>(
    simd: S,
    rule: &impl PlaneRule,
    plane: &Planes,
    examples: &mut Examples,
    stepper: &mut Stepper,
    sum: &mut Planes,
) {
    const MOST_ROWS: usize = 32;
    let count = examples.len().min(MOST_ROWS);
    let mut same_examples = examples.clone();
    let mut scores = [0.0; MOST_ROWS];
    let mut targets = [0.0; MOST_ROWS];
    let mut weights = [0.0; MOST_ROWS];
    for at in 0..count {
        let Some(example) = examples.next() else { break };
        let mut product = [0.0];
        plane.matrix.products(simd, example.row, &mut product);
        scores[at] = f64::from(product[0]) + plane.biases[0];
        targets[at] = stepper.targets.at(0, example.target);
        weights[at] = example.weight;
    }
    let mut weight_steps = [0.0; MOST_ROWS];
    let mut bias_steps = [0.0; MOST_ROWS];
    let mut losses = [0.0; MOST_ROWS];
    rule.specialised(
        count,
        #[inline(always)]
        |rule, at| {
            let example = Example { weight: weights[at], ..Example::default() };
            let step = rule.step(scores[at], targets[at], &example, &mut 0.0);
            weight_steps[at] = step.weights;
            bias_steps[at] = step.bias;
            losses[at] = step.loss;
        },
    );
    let mut upcoming = examples.clone();
    for at in 0..count {
        upcoming.next().unwrap_or_default().row.prefetch();
        let Some(example) = same_examples.next().filter(Example::counts) else { continue };
        stepper.losses[0] += losses[at];
        stepper.mistakes[0] += u64::from(is_mistake(scores[at], targets[at]));
        if weight_steps[at] != 0.0 {
            sum.matrix.add_to_one(simd, 0, weight_steps[at] as f32, example.row);
            sum.biases[0] += bias_steps[at];
        }
    }
}

/// Steps down the gradient of a loss.
pub struct GradientDescent {
    pub loss: Loss,
    pub rate: f64,
}

impl PlaneRule for GradientDescent {
    #[inline(always)]
    fn step(&self, score: f64, target: f64, example: &Example, _: &mut f32) -> Step {
        let loss = self.loss.at(score, target);
        let weight = f64::from(example.weight);
        Step::uniform(-self.rate * weight * loss.gradient, weight * loss.value)
    }

    #[inline(always)]
    fn specialised(&self, count: usize, mut visit: impl FnMut(&Self, usize)) {
        self.loss.specialised(
            count,
            #[inline(always)]
            |loss, at| visit(&Self { loss, ..*self }, at),
        );
    }
}

/// Steps down the gradient of a softmax's cross-entropy.
pub struct SoftmaxDescent {
    pub rate: f64,
    /// A class whose gradient is smaller than this is not updated.
    pub least_gradient: f64,
}

impl Rule for SoftmaxDescent {
    const IS_JOINT: bool = true;

    #[inline(always)]
    fn set_steps<S: Simd>(
        &self,
        simd: S,
        count: usize,
        planes: &Planes,
        example: &Example,
        stepper: &mut Stepper,
    ) -> bool {
        softmax_gradients(simd, planes, example, stepper);
        let gradients = &stepper.scores[..count];
        let weight_steps = &mut stepper.steps.weights[..count];
        let bias_steps = &mut stepper.steps.biases[..count];
        let rate = self.rate * f64::from(example.weight);
        let mut moves = false;
        for plane in 0..count {
            let counts = gradients[plane].abs() > self.least_gradient;
            bias_steps[plane] = if counts { -rate * gradients[plane] } else { 0.0 };
            weight_steps[plane] = bias_steps[plane] as f32;
            moves |= counts;
        }
        moves
    }
}

/// Leaves a row's gradients in the stepper's `scores`, and counts its loss and any mistake.
#[inline(always)]
pub fn softmax_gradients<S: Simd>(
    simd: S,
    planes: &Planes,
    example: &Example,
    stepper: &mut Stepper,
) {
    let class = example.target.class();
    planes.matrix.products(simd, example.row, &mut stepper.products);
    let terms = stepper.products.iter().zip(&planes.biases);
    for (score, (&product, bias)) in stepper.scores.iter_mut().zip(terms) {
        *score = f64::from(product) + bias;
    }
    let true_score = stepper.scores[class];
    let is_beaten = stepper.scores.iter().fold(false, |any, &score| any | (score > true_score));
    stepper.mistakes[0] += u64::from(is_beaten);
    stepper.losses[0] += f64::from(example.weight) * cross_entropy(&mut stepper.scores, class);
}
