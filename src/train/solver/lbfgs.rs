//! L-BFGS (Liu and Nocedal, 1989): gradient descent that learns the objective's curvature from its
//! last few steps, starting from a preconditioner.

use std::collections::VecDeque;

use super::Problem;
use super::preconditioner::Preconditioner;
use crate::error::Result;
use crate::model::Planes;
use crate::train::full_batch::{Pass, pass_copies, sum_steps};
use crate::train::rule::{GradientDescent, SoftmaxDescent};
use crate::train::step::Totals;
use crate::train::trainer::Trainer;
use crate::train::{Dataset, MemoryBudget, Observer, Random, Reservation};

/// It has converged when this many iterations together gain less than the tolerance allows.
const WINDOW: usize = 8;
/// The whole matrix of curvatures makes progress steadier.
const STEADY_WINDOW: usize = 3;

pub struct Lbfgs<'a> {
    problem: Problem,
    data: &'a Dataset,
    planes: Planes,
    /// At `planes`; `None` before the first epoch.
    current: Option<Gradient>,
    preconditioner: Preconditioner,
    /// Newest first.
    history: VecDeque<Correction>,
    objectives: Vec<f64>,
    is_solved: bool,
    /// The features whose weights would have broken a constraint, and so stay at zero.
    pinned: Vec<usize>,
    _reservation: Reservation,
}

/// The objective at some planes, and minus its gradient there.
struct Gradient {
    descent: Planes,
    totals: Totals,
}

/// What one iteration showed of the curvature: s, y and s·y in the usual notation.
struct Correction {
    step: Planes,
    gradient_change: Planes,
    product: f64,
}

impl<'a> Lbfgs<'a> {
    pub fn new(
        problem: Problem,
        data: &'a Dataset,
        near: Option<&Planes>,
        budget: &MemoryBudget,
    ) -> Result<Self> {
        // A line search has the planes, the gradient, the preconditioner, a direction and a trial.
        let history = history_length(data.weight_bytes() / size_of::<f32>());
        let copies = 5 + 2 * history + pass_copies(data);
        let _reservation =
            budget.reserve(copies * data.weight_bytes() + Preconditioner::bytes(data))?;
        let planes = match near {
            Some(planes) => planes.clone(),
            None => data.constant_planes(problem.loss, problem.is_softmax),
        };
        Ok(Self {
            problem,
            data,
            planes,
            current: None,
            preconditioner: Preconditioner::new(problem, data)?,
            history: VecDeque::new(),
            objectives: Vec::new(),
            is_solved: false,
            pinned: Vec::new(),
            _reservation,
        })
    }

    fn gradient_at(&self, planes: &Planes, observer: &dyn Observer) -> Result<Gradient> {
        let Problem { loss, is_softmax, l2, .. } = self.problem;
        let Pass { steps: mut descent, mut totals } = if is_softmax {
            let rule = SoftmaxDescent { rate: 1.0, least_gradient: 0.0 };
            sum_steps(&rule, self.data, planes, observer)?
        } else {
            sum_steps(&GradientDescent { loss, rate: 1.0 }, self.data, planes, observer)?
        };
        descent.add_weights(-l2, planes);
        totals.loss += 0.5 * l2 * planes.weights_dot(planes);
        Ok(Gradient { descent: self.without_pinned(descent), totals })
    }

    /// The two-loop recursion.
    fn direction(&self, descent: &Planes) -> Planes {
        let mut direction = descent.clone();
        let mut alphas = Vec::new();
        for correction in &self.history {
            let alpha = correction.step.dot(&direction) / correction.product;
            direction.add_scaled(-alpha, &correction.gradient_change);
            alphas.push(alpha);
        }
        let scale = match self.history.front() {
            Some(Correction { gradient_change, product, .. }) => {
                product
                    / gradient_change.dot(&self.preconditioner.apply(1.0, gradient_change.clone()))
            }
            None => self.preconditioner.first_scale(self.data),
        };
        direction = self.preconditioner.apply(scale, direction);
        for (correction, alpha) in self.history.iter().zip(alphas).rev() {
            let beta = correction.gradient_change.dot(&direction) / correction.product;
            direction.add_scaled(alpha - beta, &correction.step);
        }
        self.without_pinned(direction)
    }

    fn without_pinned(&self, mut planes: Planes) -> Planes {
        self.pinned.iter().for_each(|&feature| planes.fill_feature(feature, 0.0));
        planes
    }

    /// If the solution breaks a constraint, it goes on without the weights that do.
    fn keep_constraints(&mut self) {
        let flattened = self.data.monotone.project(&mut self.planes);
        if !flattened.is_empty() {
            self.pinned.extend(flattened);
            (self.current, self.is_solved) = (None, false);
            self.history.clear();
            self.objectives.clear();
        }
    }

    /// Backs off along a direction until the objective falls enough. `None` if rounding hides any fall.
    fn line_search(
        &self,
        from: &Gradient,
        observer: &dyn Observer,
    ) -> Result<Option<(Planes, Gradient)>> {
        let direction = self.direction(&from.descent);
        let slope = direction.dot(&from.descent);
        let objective = from.totals.loss;
        if slope.is_nan() || slope <= 0.0 {
            return Ok(None);
        }
        let mut length = 1.0;
        for _ in 0..20 {
            let mut planes = self.planes.clone();
            planes.add_scaled(length, &direction);
            let gradient = self.gradient_at(&planes, observer)?;
            let expected_fall = length * slope;
            if gradient.totals.loss < objective - 1e-4 * expected_fall {
                return Ok(Some((planes, gradient)));
            }
            if expected_fall < 1e-8 * objective {
                break;
            }
            // To the bottom of the parabola through what is known.
            let bottom = 0.5 * expected_fall / (gradient.totals.loss - objective + expected_fall);
            length *= if bottom > 0.1 { bottom.min(0.5) } else { 0.1 };
        }
        Ok(None)
    }

    fn has_converged(&self, objective: f64) -> bool {
        let iterations = self.objectives.len();
        let gain_over =
            |steps: usize| Some(self.objectives[iterations.checked_sub(steps)?] - objective);
        let negligible = self.problem.tolerance * objective;
        // An easy problem is done within a few steps, each of which gains far less than the last.
        if iterations <= WINDOW
            && let (Some(last), Some(last_two)) = (gain_over(1), gain_over(2))
            && 30.0 * last <= last_two.min(negligible)
        {
            return true;
        }
        // Progress slows as it goes, so the longer it has taken, the further back it looks.
        let is_steady = matches!(self.preconditioner, Preconditioner::Factor(_));
        let window = if is_steady { STEADY_WINDOW } else { WINDOW };
        gain_over(window.max(iterations / 4)).is_some_and(|gain| gain <= negligible)
    }

    fn iterate(&mut self, observer: &dyn Observer) -> Result<Totals> {
        let before = match self.current.take() {
            Some(gradient) => gradient,
            None => self.gradient_at(&self.planes, observer)?,
        };
        let Some((planes, after)) = self.line_search(&before, observer)? else {
            // What it has learned may be what misleads it, so it tries once more without.
            self.is_solved = self.history.is_empty();
            self.history.clear();
            return Ok(self.current.insert(before).totals);
        };

        let mut step = planes.clone();
        step.add_scaled(-1.0, &self.planes);
        let mut gradient_change = before.descent;
        gradient_change.add_scaled(-1.0, &after.descent);
        let product = step.dot(&gradient_change);
        if product > 0.0 {
            self.history.push_front(Correction { step, gradient_change, product });
            self.history.truncate(history_length(planes.matrix.flat().len()));
        }
        self.planes = planes;
        self.objectives.push(before.totals.loss);
        self.is_solved = self.has_converged(after.totals.loss);
        Ok(self.current.insert(after).totals)
    }
}

impl Trainer for Lbfgs<'_> {
    fn epoch(&mut self, _order: Option<Random>, observer: &dyn Observer) -> Result<Totals> {
        let totals = self.iterate(observer)?;
        if self.is_solved {
            self.keep_constraints();
        }
        Ok(totals)
    }

    fn is_solved(&self) -> bool {
        self.is_solved
    }

    fn planes(&mut self, _average: bool) -> Planes {
        let mut planes = self.planes.clone();
        self.data.monotone.project(&mut planes);
        planes
    }
}

fn history_length(weights: usize) -> usize {
    ((1 << 25) / weights.max(1)).clamp(3, 10)
}
