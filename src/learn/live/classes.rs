//! Classes that join a predictor while it learns.

use std::sync::Arc;

use super::LearnSpec;
use crate::data::order_classes;
use crate::learn::planes::Planes;
use crate::learn::probability::Probabilities;
use crate::learn::{Algorithm, Predictor};

impl Predictor {
    /// A label's position among the classes, which it joins if it is new.
    pub(super) fn class_of(&mut self, label: &str, squares: &mut Planes, spec: LearnSpec) -> usize {
        if let Some(known) = self.classes.iter().position(|class| class == label) {
            return known;
        }
        match self.classes.len() {
            0 => {}
            1 => {
                // Nothing has been learned from one class, so the two can still take their usual order.
                let both = order_classes(vec![self.classes[0].clone(), label.into()], None);
                self.classes = Arc::new(both.unwrap_or_default());
                let has_log_odds = matches!(spec.algorithm, None | Some(Algorithm::Sgd));
                self.probabilities = has_log_odds.then(|| Probabilities::calibrated(1.0, &[]));
                return usize::from(self.classes[1] == label);
            }
            2 => {
                self.split_plane();
                *squares = squares.rearranged(&[Some((0, 1.0)), Some((0, 1.0)), None]);
            }
            count => {
                let lowest = self.planes.biases.iter().copied().fold(f64::MAX, f64::min);
                self.planes.push();
                squares.push();
                self.planes.biases[count] = lowest;
            }
        }
        Arc::make_mut(&mut self.classes).push(label.into());
        self.classes.len() - 1
    }

    /// Gives each of two classes a plane, and makes room for a third that does not win yet. One of
    /// the two always scores 0 or more, and the positive one goes first so that it still wins a tie.
    fn split_plane(&mut self) {
        let threshold = std::mem::take(&mut self.threshold);
        self.planes.biases[0] -= threshold / self.gain;
        if threshold != 0.0 {
            self.probabilities
                .iter_mut()
                .for_each(|probabilities| probabilities.offset_scores(threshold));
        }
        // The two scores will be twice as far apart as the one was from 0.
        let scale = if self.optimiser.is_joint { 0.5 } else { 1.0 };
        self.planes = self.planes.rearranged(&[Some((0, scale)), Some((0, -scale)), None]);
        self.planes.biases[2] = -self.optimiser.unit / self.gain;
        Arc::make_mut(&mut self.classes).reverse();
        if let Some(Probabilities::Calibrated { slope, offsets }) = &mut self.probabilities {
            *slope /= 2.0 * f64::from(scale);
            offsets.reverse();
        }
    }
}
