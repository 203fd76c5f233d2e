//! Carries an earlier version's weights over to new features and classes, by name.

use hashbrown::HashMap;

use super::Predictor;
use super::planes::Planes;
use crate::features::Encoder;

impl Predictor {
    /// Planes that score as this predictor does, as far as `encoder` has its features. New features
    /// and classes start at zero.
    pub(super) fn planes_for(&self, encoder: &Encoder, classes: &[String]) -> Planes {
        if *self.classes == classes && self.encoder.is_same(encoder) {
            return self.planes.scaled(self.gain);
        }
        let numbers: HashMap<_, _> = (0..self.planes.features())
            .map(|number| (self.encoder.feature(number).to_string(), number))
            .collect();
        let mut planes = Planes::zeros(Planes::count_for(classes.len()), encoder.widths());
        // Which of our planes each of theirs comes from, and with which sign.
        let source = |plane: usize| {
            let Some(class) = classes.get(plane + usize::from(classes.len() == 2)) else {
                return Some((0, self.gain));
            };
            let at = self.classes.iter().position(|known| known == class)?;
            Some(if self.classes.len() > 2 {
                (at, self.gain)
            } else {
                (0, if at == 1 { self.gain } else { -self.gain })
            })
        };
        let sources: Vec<_> =
            (0..planes.count()).filter_map(|plane| Some((plane, source(plane)?))).collect();
        sources.iter().for_each(|&(plane, (ours, scale))| {
            planes.biases[plane] = scale * self.planes.biases[ours]
        });
        for new in 0..planes.features() {
            let Some(&old) = numbers.get(&encoder.feature(new).to_string()) else { continue };
            let ((old_offset, old_factor), (new_offset, new_factor)) =
                (self.encoder.scaling(old), encoder.scaling(new));
            for &(plane, (ours, scale)) in &sources {
                let as_sent = scale * f64::from(self.planes.weight(ours, old)) * old_factor;
                planes.set_weight(plane, new, (as_sent / new_factor) as f32);
                planes.biases[plane] += as_sent * (new_offset - old_offset);
            }
        }
        planes
    }
}
