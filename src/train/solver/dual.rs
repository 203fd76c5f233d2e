//! Dual coordinate descent (Hsieh and others, 2008; Shalev-Shwartz and Zhang, 2013).
//!
//! At the optimum w = Σ αx / l2, where each row's dual variable α is minus the gradient of its loss.
//! A visit to a row moves its α towards that value: a scalar step and one scaled add, as in the
//! perceptron.
//!
//! The dual can only treat the bias as one more penalised weight. So the penalty is on its distance
//! from an anchor that moves to it after each epoch, which leaves it free in the end.

use super::Problem;
use crate::error::Result;
use crate::kernel::Simd;
use crate::model::Planes;
use crate::train::online::Online;
use crate::train::rule::{Rule, softmax_gradients};
use crate::train::step::{Step, Totals};
use crate::train::stepper::Stepper;
use crate::train::trainer::Trainer;
use crate::train::{
    Dataset, Example, Loss, MemoryBudget, Observer, PlaneRule, Random, Reservation,
};

const LEAST_CURVATURE: f64 = 1e-12;

pub fn dual_solver<'a>(
    problem: Problem,
    data: &'a Dataset,
    budget: &MemoryBudget,
) -> Result<Box<dyn Trainer + 'a>> {
    // Threads that share out the planes need a third copy to join them.
    let copies = if problem.is_softmax { 2 } else { 3 };
    let dual_bytes = data.rows * data.head.planes() * size_of::<f32>();
    let reservation = budget.reserve(copies * data.weight_bytes() + dual_bytes)?;
    let coordinate = Coordinate { problem, bias_scale: 0.1 * data.mean_squared_norm.max(1e-6) };
    if problem.is_softmax {
        Ok(Box::new(Dual::new(SoftmaxCoordinate(coordinate), coordinate, data, reservation)))
    } else {
        Ok(Box::new(Dual::new(coordinate, coordinate, data, reservation)))
    }
}

struct Dual<'a, R> {
    coordinate: Coordinate,
    online: Online<'a, R>,
    anchors: Vec<f64>,
    is_solved: bool,
    _reservation: Reservation,
}

impl<'a, R: Rule> Dual<'a, R> {
    fn new(rule: R, coordinate: Coordinate, data: &'a Dataset, _reservation: Reservation) -> Self {
        let start = data.constant_planes(coordinate.problem.loss, coordinate.problem.is_softmax);
        let anchors = start.biases.clone();
        Self {
            coordinate,
            online: Online::new(rule, data, start, false),
            anchors,
            is_solved: false,
            _reservation,
        }
    }
}

impl<R: Rule> Trainer for Dual<'_, R> {
    fn epoch(&mut self, order: Option<Random>, observer: &dyn Observer) -> Result<Totals> {
        let Coordinate { problem, bias_scale } = self.coordinate;
        let mut totals = self.online.epoch(order, observer)?;
        let mut anchors = self.anchors.iter_mut();
        for planes in self.online.parts() {
            let lengths = planes.squared_lengths();
            for ((bias, length), anchor) in planes.biases.iter_mut().zip(lengths).zip(&mut anchors)
            {
                let distance = *bias - *anchor;
                totals.loss += 0.5 * problem.l2 * length;
                totals.gap += problem.l2 * distance * distance / bias_scale;
                *anchor = *bias;
                *bias += distance;
            }
        }
        self.is_solved = totals.gap <= problem.tolerance * totals.loss;
        Ok(totals)
    }

    fn is_solved(&self) -> bool {
        self.is_solved
    }

    fn planes(&mut self, average: bool) -> Planes {
        // Each epoch ends by moving the biases on, in advance of the next one.
        Planes { biases: self.anchors.clone(), ..self.online.planes(average) }
    }
}

#[derive(Clone, Copy)]
struct Coordinate {
    problem: Problem,
    /// The square of the constant feature that the bias multiplies.
    bias_scale: f64,
}

impl Coordinate {
    /// How far a row's score moves for each unit of its dual variable.
    #[inline(always)]
    fn sensitivity(&self, example: &Example) -> f64 {
        let squared_norm = f64::from(example.squared_norm) + self.bias_scale;
        f64::from(example.weight) / self.problem.l2 * squared_norm
    }

    /// Sets a dual variable, and returns the step that keeps the weights equal to their sum.
    #[inline(always)]
    fn set(&self, dual: &mut f32, value: f64, example: &Example) -> f64 {
        let old = f64::from(*dual);
        *dual = value as f32;
        (f64::from(*dual) - old) * f64::from(example.weight) / self.problem.l2
    }
}

impl PlaneRule for Coordinate {
    const IS_DUAL: bool = true;

    #[inline(always)]
    fn step(&self, score: f64, target: f64, example: &Example, dual: &mut f32) -> Step {
        let loss = self.problem.loss.at(score, target);
        let old = f64::from(*dual);
        let residual = -loss.gradient - old;
        let sensitivity = self.sensitivity(example);
        let (new, gap) = match self.problem.loss {
            Loss::SquaredHinge | Loss::Hinge => {
                let size = old * target;
                let shortfall = 1.0 - target * score;
                let new_size = size + (2.0 * shortfall - size) / (1.0 + 2.0 * sensitivity);
                (new_size.max(0.0) * target, loss.value + size * (0.25 * size - shortfall))
            }
            Loss::Log => {
                let curvature = greatest_curvature(loss.gradient.abs(), old.abs());
                (old + residual / (1.0 + sensitivity * curvature), residual * residual / curvature)
            }
            _ => (old + residual / (1.0 + sensitivity), 0.5 * residual * residual),
        };
        let step = self.set(dual, new, example);
        let weight = f64::from(example.weight);
        Step {
            weights: step,
            bias: step * self.bias_scale,
            loss: weight * loss.value,
            gap: weight * gap,
        }
    }

    #[inline(always)]
    fn specialised(&self, count: usize, mut visit: impl FnMut(&Self, usize)) {
        let with = |loss| Self { problem: Problem { loss, ..self.problem }, ..*self };
        self.problem.loss.specialised(
            count,
            #[inline(always)]
            |loss, at| visit(&with(loss), at),
        );
    }
}

/// The log loss's, between two probabilities, so that a step cannot overshoot.
#[inline(always)]
fn greatest_curvature(one: f64, other: f64) -> f64 {
    let nearest_half = one.max(other).min(0.5).max(one.min(other));
    (nearest_half * (1.0 - nearest_half)).max(LEAST_CURVATURE)
}

/// For a softmax, a row's dual variables are its label less a distribution over the classes. They
/// move together, along the line to the present probabilities, as far as is sure to gain.
struct SoftmaxCoordinate(Coordinate);

impl Rule for SoftmaxCoordinate {
    const IS_DUAL: bool = true;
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
        let Self(coordinate) = self;
        softmax_gradients(simd, planes, example, stepper);
        let class = example.target.class();
        let gradients = &stepper.scores[..count];
        let duals = &mut stepper.duals[example.position as usize * count..][..count];
        let weight_steps = &mut stepper.steps.weights[..count];
        let bias_steps = &mut stepper.steps.biases[..count];

        // The terms are worked out apart from their sum, so that this loop vectorises.
        let gap_terms = &mut *bias_steps;
        for plane in 0..count {
            let label = if plane == class { 1.0 } else { 0.0 };
            let dual = f64::from(duals[plane]);
            let residual = -gradients[plane] - dual;
            let larger_probability = (label + gradients[plane]).max(label - dual);
            gap_terms[plane] = residual * residual / larger_probability.max(LEAST_CURVATURE);
            weight_steps[plane] = (residual * residual) as f32;
        }
        let gap: f64 = gap_terms.iter().sum();
        let squared_residual = f64::from(weight_steps.iter().sum::<f32>());
        stepper.gaps[0] += f64::from(example.weight) * gap;
        if gap == 0.0 {
            return false;
        }
        let share = gap / (gap + coordinate.sensitivity(example) * squared_residual);
        for plane in 0..count {
            let dual = f64::from(duals[plane]);
            let step = coordinate.set(
                &mut duals[plane],
                dual - share * (gradients[plane] + dual),
                example,
            );
            weight_steps[plane] = step as f32;
            bias_steps[plane] = step * coordinate.bias_scale;
        }
        true
    }
}
