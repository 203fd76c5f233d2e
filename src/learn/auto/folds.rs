//! Cross-validation on a bounded sample, with a bounded amount of work.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::{Candidate, L2_STEP, Trial};
use crate::data::{Loaded, Samples, Subset, Summary};
use crate::error::Result;
use crate::kernel::vectorised;
use crate::learn::dataset::{Dataset, Room};
use crate::learn::driver::Observer;
use crate::learn::held_out::{HeldOut, Standing};
use crate::learn::planes::Planes;
use crate::learn::random::Random;
use crate::learn::solver::Problem;
use crate::learn::split::Groups;
use crate::learn::step::target;
use crate::learn::{Algorithm, Loss, Prepared, Spec};

/// The search sees at most this many rows, bytes of rows, and scores.
const MOST_ROWS: usize = 100_000;
const MOST_BYTES: usize = 32 << 20;
const MOST_SCORES: usize = 1 << 24;
/// It tries nothing new after this many vector operations, which take about ten seconds.
const MOST_WORK: usize = 1 << 33;
/// It adds no features that would give all the samples more values than this.
const MOST_VALUES: usize = 1 << 28;
/// More folds are validated until they hold about this many rows.
const ENOUGH_HELD_OUT: usize = 1500;

pub struct Folds<'a> {
    pub summary: &'a Summary,
    pub rows: usize,
    pub row_bytes: usize,
    pub mean_weight: f64,
    sample: Loaded,
    /// The held-out rows and the training rows of each fold that is used.
    parts: Vec<[Vec<usize>; 2]>,
    room: &'a Room,
    observer: &'a dyn Observer,
    work: AtomicUsize,
}

/// One penalty's planes for each fold, and how they did.
struct Fit {
    l2: f64,
    planes: Vec<Planes>,
    held_out: HeldOut,
    standing: Standing,
}

impl<'a> Folds<'a> {
    /// Five folds, or with `fraction` one split.
    pub fn new(
        samples: &dyn Samples,
        groups: &Groups,
        summary: &'a Summary,
        spec: &Spec,
        fraction: Option<f64>,
        room: &'a Room,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let most = MOST_ROWS
            .min(MOST_BYTES / groups.row_bytes.max(1))
            .min(MOST_SCORES / summary.labels.len().max(1));
        let share =
            (most as f64 / groups.rows.len() as f64).max(100.0 / groups.count as f64).min(1.0);
        let [chosen, _] = groups.take(share);
        let sample = Loaded::of(Subset { all: samples, rows: chosen })?;
        let (rows, regrouped) =
            (sample.rows(), Groups::of(&sample, &spec.classes(summary)?, spec)?);
        // Each fold encodes all the rows.
        let affordable = (MOST_BYTES / 4 / (rows * groups.row_bytes).max(1)).clamp(1, 5);
        let parts: Vec<_> = match fraction {
            Some(fraction) => vec![regrouped.take(fraction.max(0.1))],
            None => (0..(5 * ENOUGH_HELD_OUT).div_ceil(regrouped.count).min(affordable))
                .map(|fold| regrouped.split(|group| group % 5 == fold))
                .collect(),
        };
        let mut weight = 0.0;
        sample.scan(0..rows, &mut |batch| {
            (0..batch.rows()).for_each(|row| weight += batch.weight(row));
            Ok(())
        })?;
        let mean_weight = (weight / rows as f64).max(1e-30);
        Ok(Self {
            summary,
            rows,
            row_bytes: groups.row_bytes,
            mean_weight,
            sample,
            parts,
            room,
            observer,
            work: 0.into(),
        })
    }

    pub fn training(&self, fold: usize) -> Subset<'_> {
        Subset { all: &self.sample, rows: self.parts[fold][1].clone() }
    }

    pub fn is_spent(&self) -> bool {
        self.work.load(Relaxed) > MOST_WORK
    }

    /// Whether every sample can have this many more values.
    pub fn can_add(&self, values: usize) -> bool {
        values * self.summary.rows as usize <= MOST_VALUES
    }

    pub fn report(&self, change: &str, Candidate { spec, standing, .. }: &Candidate, kept: bool) {
        let description =
            format!("{change} ({}, l2 {:.3e})", spec.method().name, spec.l2.unwrap_or_default());
        self.observer.tried(Trial {
            description,
            metric: standing.metric,
            value: standing.value,
            kept,
        });
    }

    /// Validates a spec and, if asked, walks its penalty up or down for as long as that helps.
    pub fn tune(&self, mut spec: Spec, walks: bool) -> Result<Candidate> {
        let quiet = &Quiet(self.observer);
        let prepare = |fold: usize| {
            let held_out = Subset { all: &self.sample, rows: self.parts[fold][0].clone() };
            Prepared::of_parts(
                (&self.training(fold), Some(&held_out)),
                self.summary,
                &spec,
                None,
                self.room,
                quiet,
            )
        };
        let folds: Vec<_> = (0..self.parts.len()).into_par_iter().map(prepare).collect();
        let folds = folds.into_iter().collect::<Result<Vec<_>>>()?;
        let validate = |l2: f64, near: &[Planes]| {
            let fit = |(at, fold): (usize, &Prepared)| {
                let (planes, epochs) = solve(&spec, l2, &fold.data, near.get(at), quiet)?;
                self.work.fetch_add(epochs * work(&fold.data), Relaxed);
                let held_out =
                    fold.held_out.as_ref().map(|rows| HeldOut::score(rows, &planes, 1.0, quiet));
                Ok((planes, held_out.transpose()?.unwrap_or_default()))
            };
            let (planes, scores): (Vec<_>, Vec<_>) =
                folds.par_iter().enumerate().map(fit).collect::<Result<_>>()?;
            let held_out = scores.into_iter().reduce(HeldOut::join).unwrap_or_default();
            Result::<_>::Ok(Fit { l2, standing: held_out.standing(spec.metric), held_out, planes })
        };

        let start = spec.l2.unwrap_or(1.0);
        let mut best = validate(start, &[])?;
        for factor in [L2_STEP, L2_STEP.recip()].into_iter().filter(|_| walks) {
            for _ in (0..6).take_while(|_| !self.is_spent()) {
                let next = validate(best.l2 * factor, &best.planes)?;
                // A lighter penalty is slower and riskier, so it must show a real gain.
                if !next.standing.beats(&best.standing, if factor > 1.0 { 0.0 } else { 0.5 }) {
                    break;
                }
                best = next;
            }
            if best.l2 != start {
                break;
            }
        }
        let Fit { l2, standing, held_out, planes } = best;
        spec.l2 = Some(l2);
        Ok(Candidate {
            residuals: residuals(&spec, &folds[0].data, &planes[0])?,
            spec,
            held_out,
            standing,
        })
    }
}

fn loss(spec: &Spec) -> Loss {
    match spec.algorithm {
        Some(Algorithm::Logistic) => Loss::Log,
        Some(Algorithm::Svm) => Loss::SquaredHinge,
        _ => Loss::Squared,
    }
}

/// About how many vector operations an epoch takes.
fn work(data: &Dataset) -> usize {
    let dense = data.rows * data.widths.0;
    (dense / 16 + 8 * data.rows + 2 * data.widths.1) * data.planes()
        + (data.numbers - dense) * data.planes().div_ceil(8)
}

/// Solves well enough to compare with other trials. Also returns how many epochs that took.
pub fn solve(
    spec: &Spec,
    l2: f64,
    data: &Dataset,
    near: Option<&Planes>,
    observer: &dyn Observer,
) -> Result<(Planes, usize)> {
    let mut solver = Problem { loss: loss(spec), l2, tolerance: 3e-3 }.solver(data, near)?;
    let mut epochs = 0;
    while !solver.is_solved() && epochs < 150 {
        epochs += 1;
        solver.epoch(Some(Random::new(spec.seed(), epochs as u64)), observer)?;
    }
    Ok((solver.planes(false), epochs))
}

/// Each row's weighted pull on each plane, which is large where the planes fit it badly.
pub fn residuals(spec: &Spec, data: &Dataset, planes: &Planes) -> Result<Vec<f32>> {
    let mut scorer = planes.scorer(1.0);
    let mut residuals = Vec::with_capacity(data.rows * planes.count());
    data.scan(0..data.rows, |rows| {
        for example in rows {
            let scores = vectorised!(simd => scorer.score(simd, example.row));
            for (plane, &score) in scores.iter().enumerate() {
                let target = target(Planes::class_of(plane, data.classes), example.truth);
                let (_, pull) = loss(spec).at(score, target);
                residuals.push((f64::from(example.weight) * pull / data.target_deviation) as f32);
            }
        }
        Ok(())
    })?;
    Ok(residuals)
}

/// Lets a trial be cancelled, and keeps its epochs out of the job's events.
struct Quiet<'a>(&'a dyn Observer);

impl Observer for Quiet<'_> {
    fn advance(&self, _rows: usize) -> Result<()> {
        self.0.advance(0)
    }
}
