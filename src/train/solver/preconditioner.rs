//! A first guess at the inverse of the objective's curvature, for L-BFGS to correct.
//!
//! A table's features are few and much alike: lines beside curves, and categories that add up to the
//! bias. With only each weight's own curvature they take hundreds of steps, and with the whole matrix
//! about ten.

use super::Problem;
use crate::error::Result;
use crate::kernel::{LANES, vectorised};
use crate::model::Planes;
use crate::train::dataset::{Dataset, Products};

/// The whole matrix may cost as much as this many passes over the rows.
const AFFORDABLE_PASSES: usize = 24;
const MOST_FEATURES: usize = 1024;
/// It is estimated from at least this many rows for each feature, if there are so many.
const ROWS_FOR_EACH_FEATURE: usize = 32;
/// Rounding must not leave it without a Cholesky factor.
const RIDGE: f64 = 1e-5;

pub enum Preconditioner {
    /// One over each weight's curvature.
    Diagonal(Planes),
    /// The rows of the Cholesky factor, up to the diagonal. The bias comes after the features.
    Factor(Vec<Vec<f64>>),
}

impl Preconditioner {
    pub fn new(problem: Problem, data: &Dataset) -> Result<Self> {
        if Self::bytes(data) > 0
            && let Some(factor) = cholesky(curvature_matrix(problem, data)?)
        {
            return Ok(Self::Factor(factor));
        }
        // Without the factor, rare features that overlap would all overshoot together.
        let mut planes = data.curvatures(problem.loss, 10.0 * problem.l2)?;
        for curvature in planes.matrix.flat_mut() {
            if *curvature > 0.0 {
                *curvature = curvature.recip();
            }
        }
        for curvature in &mut planes.biases {
            *curvature = curvature.recip();
        }
        Ok(Self::Diagonal(planes))
    }

    /// The memory for the whole matrix, or 0 if that would not repay its cost.
    pub fn bytes(data: &Dataset) -> usize {
        let (size, row_values) = (data.widths.total() + 1, data.values / data.rows + 1);
        if size > MOST_FEATURES {
            return 0;
        }
        let sums =
            data.rows.min(ROWS_FOR_EACH_FEATURE * size) * row_values * size.div_ceil(2 * LANES);
        let pass = data.rows * (row_values + 16) * data.head.planes().div_ceil(2);
        if sums + size.pow(3) / 16 <= AFFORDABLE_PASSES * pass { 12 * size * size } else { 0 }
    }

    /// How far to trust it for the first step.
    pub fn first_scale(&self, data: &Dataset) -> f64 {
        match self {
            Self::Diagonal(_) => data.rows as f64 / (data.values + data.rows) as f64,
            Self::Factor(_) => 1.0,
        }
    }

    pub fn apply(&self, scale: f64, mut planes: Planes) -> Planes {
        let factor = match self {
            Self::Diagonal(inverses) => return planes.times(scale, inverses),
            Self::Factor(factor) => factor,
        };
        let features = planes.features();
        for plane in 0..planes.count() {
            let weights = (0..features).map(|feature| f64::from(planes.weight(plane, feature)));
            let mut vector: Vec<_> = weights.chain([planes.biases[plane]]).collect();
            vectorised!(_simd => {
                for (at, row) in factor.iter().enumerate() {
                    vector[at] = (vector[at] - dot(&row[..at], &vector[..at])) / row[at];
                }
                for (at, row) in factor.iter().enumerate().rev() {
                    let solved = vector[at] / row[at];
                    vector[..at].iter_mut().zip(row).for_each(|(other, own)| *other -= solved * own);
                    vector[at] = solved;
                }
            });
            for (feature, solved) in vector[..features].iter().enumerate() {
                *planes.weight_mut(plane, feature) = (scale * solved) as f32;
            }
            planes.biases[plane] = scale * vector[features];
        }
        planes
    }
}

/// Its rows, up to the diagonal.
fn curvature_matrix(Problem { loss, l2, .. }: Problem, data: &Dataset) -> Result<Vec<Vec<f64>>> {
    let (dense, features) = (data.widths.dense, data.widths.total());
    let stride = data.rows.div_ceil(ROWS_FOR_EACH_FEATURE * (features + 1));
    let products =
        data.products.get_or_init(|| sum_products(data, stride)).as_ref().map_err(Clone::clone)?;
    let scale = loss.usual_curvature() * stride as f64;
    let mut matrix = Vec::new();
    for (at, products) in products.iter().enumerate() {
        let mut row: Vec<_> =
            products.as_flattened()[..=at].iter().map(|&sum| scale * f64::from(sum)).collect();
        row[at] *= 1.0 + RIDGE;
        if at < features {
            // The sample may have passed over the rows of a rare feature.
            let unsampled = if at < dense { 0.0 } else { (stride - 1) as f64 * data.mean_weight() };
            row[at] += l2 + loss.usual_curvature() * unsampled;
        }
        matrix.push(row);
    }
    Ok(matrix)
}

/// Σ xxᵀ over evenly spaced rows, with a 1 for the bias. Each row of it goes past the diagonal to the
/// end of a group of lanes.
fn sum_products(data: &Dataset, stride: usize) -> Result<Products> {
    let (dense, features) = (data.widths.dense, data.widths.total());
    let mut sums: Products = (0..=features).map(|at| vec![[0.0; LANES]; at / LANES + 1]).collect();
    let mut spread = vec![[0.0; LANES]; features / LANES + 1];
    data.pick((0..data.rows).step_by(stride), |example| {
        let values = || example.row.values(dense).chain([(features, 1.0)]);
        spread.fill([0.0; LANES]);
        values().for_each(|(at, value)| spread.as_flattened_mut()[at] = value);
        vectorised!(_simd => for (at, value) in values().filter(|_| example.counts()) {
            for (sums, others) in sums[at].iter_mut().zip(&spread) {
                *sums = std::array::from_fn(|lane| sums[lane] + example.weight * value * others[lane]);
            }
        });
        Ok(())
    })?;
    Ok(sums)
}

/// `None` if the matrix is not positive definite.
fn cholesky(mut matrix: Vec<Vec<f64>>) -> Option<Vec<Vec<f64>>> {
    vectorised!(_simd => for at in 0..matrix.len() {
        let (done, rest) = matrix.split_at_mut(at);
        let row = &mut rest[0];
        for (column, earlier) in done.iter().enumerate() {
            row[column] = (row[column] - dot(&row[..column], &earlier[..column])) / earlier[column];
        }
        row[at] = (row[at] - dot(&row[..at], &row[..at])).sqrt();
    });
    matrix
        .iter()
        .all(|row| row.last().is_some_and(|diagonal| diagonal.is_normal()))
        .then_some(matrix)
}

#[inline(always)]
fn dot(one: &[f64], other: &[f64]) -> f64 {
    let ((ours, our_rest), (theirs, their_rest)) = (one.as_chunks::<8>(), other.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (ours, theirs) in ours.iter().zip(theirs) {
        for lane in 0..8 {
            sums[lane] += ours[lane] * theirs[lane];
        }
    }
    let [a, b, c, d, e, f, g, h] = sums;
    let rest: f64 = our_rest.iter().zip(their_rest).map(|(ours, theirs)| ours * theirs).sum();
    (((a + e) + (c + g)) + ((b + f) + (d + h))) + rest
}
