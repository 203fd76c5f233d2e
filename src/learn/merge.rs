//! The weighted mean of some predictors, as in iterative parameter mixing (McDonald, Hall and
//! Mann, 2010).

use super::dataset::{Dataset, Encoding};
use super::held_out::HeldOut;
use super::probability::Probabilities;
use super::{Metrics, Observer, Predictor, Room, Spec};
use crate::data::{Samples, Summary};
use crate::error::{Error, Result, refuse};

/// Takes predictors one at a time, so that only two are ever in memory.
pub struct Merger {
    /// All but its weights go into the result.
    first: Predictor,
    rows: f64,
    /// Sums over the predictors, of rows × each weight, bias or threshold.
    weights: Vec<f64>,
    biases: Vec<f64>,
    threshold: f64,
    curvatures: Vec<f32>,
}

impl Merger {
    /// It has none yet, not even `first`.
    pub fn like(first: Predictor) -> Self {
        let planes = &first.planes;
        Self {
            rows: 0.0,
            weights: vec![0.0; planes.matrix.flat().len()],
            biases: vec![0.0; planes.count()],
            threshold: 0.0,
            curvatures: vec![0.0; planes.features()],
            first,
        }
    }

    /// By default it stands for the rows that it was trained on.
    pub fn add(&mut self, part: &Predictor, rows: Option<f64>) -> Result<()> {
        if part.classes != self.first.classes || !part.encoder.is_same(&self.first.encoder) {
            let problem =
                "their features or classes differ; train them from one version, with keep_features";
            refuse!(Error::NotReady(format!("the versions cannot be merged, as {problem}")));
        }
        let rows = rows.unwrap_or(part.optimiser.rows());
        let (planes, scale) = (&part.planes, rows * part.gain);
        for (sum, &weight) in self.weights.iter_mut().zip(planes.matrix.flat()) {
            *sum += scale * f64::from(weight);
        }
        self.biases.iter_mut().zip(&planes.biases).for_each(|(sum, bias)| *sum += scale * bias);
        let curvatures = self.curvatures.iter_mut().zip(part.optimiser.curvatures(rows));
        curvatures.for_each(|(sum, curvature)| *sum += curvature);
        self.first.probabilities.take_if(|ours| Some(&*ours) != part.probabilities.as_ref());
        self.threshold += rows * part.threshold;
        self.rows += rows;
        Ok(())
    }

    pub fn finish(self) -> Result<Predictor> {
        let Self { first, rows, weights, biases, threshold, curvatures } = self;
        let mut planes = first.planes;
        planes
            .matrix
            .flat_mut()
            .iter_mut()
            .zip(weights)
            .for_each(|(mean, sum)| *mean = (sum / rows) as f32);
        planes.biases = biases.into_iter().map(|sum| sum / rows).collect();
        if !planes.is_finite() {
            refuse!(Error::NotReady("the versions' weights are too large to merge".into()));
        }
        let optimiser = first.optimiser.with_curvatures(curvatures, rows);
        Ok(Predictor { planes, gain: 1.0, threshold: threshold / rows, optimiser, ..first })
    }
}

impl Predictor {
    /// Fits its probabilities on rows that it has not seen, and measures it on them. `summary` has
    /// all its classes, and `spec` says how they were weighted and where the threshold lies.
    pub fn validate(
        &mut self,
        (samples, summary): (&dyn Samples, &Summary),
        spec: &Spec,
        room: &Room,
        observer: &dyn Observer,
    ) -> Result<Metrics> {
        let class_weights = spec.class_weights(&self.classes, summary);
        let encoding = Encoding::new(&self.encoder, &self.classes, &class_weights);
        let data = Dataset::encode(samples, &encoding.for_held_out_rows(), room)?;
        let held_out = HeldOut::score(&data, &self.planes, self.gain, observer)?;
        if let Some(slope) = held_out.slope() {
            let probabilities = Probabilities::calibrated(slope, &class_weights);
            self.threshold =
                spec.threshold.map_or(Ok(self.threshold), |at| at.score(Some(&probabilities)))?;
            self.probabilities = Some(probabilities);
        }
        Ok(held_out.metrics(&self.classes, self.probabilities.as_ref(), self.threshold))
    }
}
