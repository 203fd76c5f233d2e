//! L-BFGS (Liu and Nocedal, 1989): gradient descent that learns the objective's curvature from its
//! last few steps, starting from each weight's own curvature.

use std::collections::VecDeque;

use super::Problem;
use crate::error::Result;
use crate::learn::dataset::Dataset;
use crate::learn::driver::{Observer, Trainer};
use crate::learn::full_batch::sum_steps;
use crate::learn::loss::Gradient;
use crate::learn::planes::Planes;
use crate::learn::random::Random;
use crate::learn::step::Tally;

/// It has converged when this many iterations together gain less than the tolerance allows.
const WINDOW: usize = 8;

pub struct Lbfgs<'a> {
    problem: Problem,
    data: &'a Dataset,
    planes: Planes,
    /// Minus the gradient at `planes`, and the tally there; `None` before the first epoch.
    descent: Option<(Planes, Tally)>,
    /// One over each weight's curvature.
    ease: Planes,
    /// Recent moves, how each changed the descent, and the product of the two. Newest first.
    history: VecDeque<(Planes, Planes, f64)>,
    objectives: Vec<f64>,
    is_solved: bool,
}

impl<'a> Lbfgs<'a> {
    pub fn new(problem: Problem, data: &'a Dataset, planes: Planes) -> Result<Self> {
        let ease = ease(problem, data)?;
        Ok(Self {
            problem,
            data,
            planes,
            descent: None,
            ease,
            history: VecDeque::new(),
            objectives: Vec::new(),
            is_solved: false,
        })
    }

    fn descent_at(&self, planes: &Planes, observer: &dyn Observer) -> Result<(Planes, Tally)> {
        let (mut descent, mut tally) = sum_steps(
            &Gradient { loss: self.problem.loss, rate: 1.0 },
            self.data,
            planes,
            observer,
        )?;
        descent.add_weights(-self.problem.l2, planes);
        tally.loss += self.problem.penalty(planes);
        Ok((descent, tally))
    }

    fn direction(&self, descent: &Planes) -> Planes {
        let mut direction = descent.clone();
        let mut shares = Vec::new();
        for (moved, change, product) in &self.history {
            shares.push(moved.dot(&direction) / product);
            direction.add_scaled(-shares[shares.len() - 1], change);
        }
        let scale = self.history.front().map_or(
            self.data.rows as f64 / (self.data.numbers + self.data.rows) as f64,
            |(_, change, product)| product / change.dot(&change.clone().times(1.0, &self.ease)),
        );
        direction = direction.times(scale, &self.ease);
        for ((moved, change, product), share) in self.history.iter().zip(shares).rev() {
            direction.add_scaled(share - change.dot(&direction) / product, moved);
        }
        direction
    }

    /// Backs off along a direction until the objective falls enough. `None` if rounding hides any fall.
    fn search(
        &self,
        direction: &Planes,
        slope: f64,
        from: f64,
        observer: &dyn Observer,
    ) -> Result<Option<(Planes, Planes, Tally)>> {
        let mut length = 1.0;
        for _ in (0..20).take_while(|_| slope > 0.0) {
            let mut planes = self.planes.clone();
            planes.add_scaled(length, direction);
            let (descent, tally) = self.descent_at(&planes, observer)?;
            let expected = length * slope;
            if tally.loss < from - 1e-4 * expected {
                return Ok(Some((planes, descent, tally)));
            }
            if expected < 1e-8 * from {
                break;
            }
            // To the bottom of the parabola through what is known.
            let bottom = 0.5 * expected / (tally.loss - from + expected);
            length *= if bottom > 0.1 { bottom.min(0.5) } else { 0.1 };
        }
        Ok(None)
    }
}

impl Trainer for Lbfgs<'_> {
    fn epoch(&mut self, _order: Option<Random>, observer: &dyn Observer) -> Result<Tally> {
        let (descent, before) =
            self.descent.take().map_or_else(|| self.descent_at(&self.planes, observer), Ok)?;
        let direction = self.direction(&descent);
        let Some((planes, new_descent, tally)) =
            self.search(&direction, direction.dot(&descent), before.loss, observer)?
        else {
            // What it has learned may be what misleads it, so it tries once more without.
            self.is_solved = std::mem::take(&mut self.history).is_empty();
            self.descent = Some((descent, before));
            return Ok(before);
        };

        let (mut moved, mut change) = (planes.clone(), descent);
        moved.add_scaled(-1.0, &self.planes);
        change.add_scaled(-1.0, &new_descent);
        let product = moved.dot(&change);
        if product > 0.0 {
            let kept = ((1 << 25) / planes.matrix.flat().len()).clamp(3, 10);
            self.history.push_front((moved, change, product));
            self.history.truncate(kept);
        }
        (self.planes, self.descent) = (planes, Some((new_descent, tally)));
        self.objectives.push(before.loss);
        // Progress slows as it goes, so the longer it has taken, the further back it looks.
        let window = WINDOW.max(self.objectives.len() / 4);
        let gain = |steps: usize| {
            self.objectives
                .len()
                .checked_sub(steps)
                .map_or(f64::MAX, |at| self.objectives[at] - tally.loss)
        };
        // An easy problem is done within a few steps, each of which gains far less than the last.
        let is_easy = self.objectives.len() <= WINDOW
            && 30.0 * gain(1) <= gain(2).min(self.problem.tolerance * tally.loss)
            && gain(2) < f64::MAX;
        self.is_solved = is_easy || gain(window) <= self.problem.tolerance * tally.loss;
        Ok(tally)
    }

    fn is_solved(&self) -> bool {
        self.is_solved
    }

    fn planes(&mut self, _average: bool) -> Planes {
        self.planes.clone()
    }
}

fn ease(problem: Problem, data: &Dataset) -> Result<Planes> {
    // Without the factor, rare features that overlap would all overshoot together.
    let mut ease = data.curvature_planes(problem.loss, 10.0 * problem.l2)?;
    let weights = ease.matrix.flat_mut().iter_mut();
    weights
        .filter(|curvature| **curvature > 0.0)
        .for_each(|curvature| *curvature = curvature.recip());
    ease.biases.iter_mut().for_each(|curvature| *curvature = curvature.recip());
    Ok(ease)
}
