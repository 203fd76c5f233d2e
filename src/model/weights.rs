//! Weights as users read them.

use super::{Plane, Predictor, greatest};
use crate::error::{Invalid, list_quoted, quote};
use crate::features::{Affine, BinnedInput};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Units {
    Encoded,
    Original,
}

/// What one number adds to each plane's score. It is straight between the knots.
pub struct Curve {
    pub input: String,
    pub knots: Vec<f64>,
    pub planes: Vec<PlaneCurve>,
}

pub struct PlaneCurve {
    pub label: Option<String>,
    /// One for each knot.
    pub scores: Vec<f64>,
}

/// The weights of some features, given by number, in every plane.
pub fn weights(predictor: &Predictor, numbers: &[usize], units: Units) -> Vec<Plane> {
    let Predictor { encoder, head, planes, gain, .. } = predictor;
    let scaling = |number| match units {
        Units::Encoded => Affine { offset: 0.0, factor: encoder.unit(number) },
        Units::Original => encoder.scaling(number),
    };
    let centred = encoder.centred_features();
    let read = |plane: usize| {
        let weight =
            |number| gain * f64::from(planes.weight(plane, number)) * scaling(number).factor;
        let shift: f64 =
            centred.iter().map(|&number| weight(number) * scaling(number).offset).sum();
        Plane {
            label: head.plane_labels().get(plane).cloned(),
            weights: numbers.iter().map(|&number| weight(number)).collect(),
            bias: gain * planes.biases[plane] - shift,
        }
    };
    (0..planes.count()).map(read).collect()
}

/// The features with the largest weights, by number: in one class's favour, or else in any plane.
pub fn strongest(
    predictor: &Predictor,
    count: usize,
    label: Option<&str>,
) -> Result<Vec<usize>, Invalid> {
    let Predictor { encoder, head, planes, .. } = predictor;
    let mut favoured = None;
    if let Some(label) = label {
        let Some(class) = head.position(label) else {
            let problem = format!("{} is not among {}", quote(label), list_quoted(head.classes()));
            return Err(Invalid::field("label", problem));
        };
        favoured = Some(head.plane_of(class));
    }
    let mut strengths = Vec::new();
    for number in 0..planes.features() {
        let weight = |plane| encoder.unit(number) * f64::from(planes.weight(plane, number));
        let strength = match favoured {
            Some((plane, sign)) => sign * weight(plane),
            None => (0..planes.count()).map(|plane| weight(plane).abs()).fold(0.0, f64::max),
        };
        if strength > 0.0 {
            strengths.push((number, strength));
        }
    }
    let strongest = greatest(strengths, count, |strength| strength);
    Ok(strongest.into_iter().map(|(number, _)| number).collect())
}

/// That of the `nth` binned number.
pub fn curve(predictor: &Predictor, nth: usize) -> Option<Curve> {
    let Predictor { encoder, head, planes, gain, .. } = predictor;
    let binned = BinnedInput::nth(encoder, nth)?;
    let knots = binned.knots();
    let rows: Vec<_> = knots.iter().map(|&knot| binned.features_at(knot)).collect();
    let read = |plane: usize| {
        let term =
            |&(number, value): &(usize, f64)| value * f64::from(planes.weight(plane, number));
        PlaneCurve {
            label: head.plane_labels().get(plane).cloned(),
            scores: rows.iter().map(|row| gain * row.iter().map(term).sum::<f64>()).collect(),
        }
    };
    let planes = (0..planes.count()).map(read).collect();
    Some(Curve { input: binned.input.to_string(), knots, planes })
}
