//! Seeded randomness. Only the generator comes from a library: PCG's output is fixed by its
//! definition, whereas a library's shuffle may change and with it every trained weight.

use rand_pcg::Pcg64;
use rand_pcg::rand_core::Rng;

use crate::kernel::Widths;
use crate::model::Planes;

pub struct Random(Pcg64);

impl Random {
    /// Streams of one seed are independent. Epochs use their numbers, which start at 1.
    pub fn new(seed: u64, stream: u64) -> Self {
        Self(Pcg64::new(seed.into(), stream.into()))
    }

    #[inline]
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Uniform between −1 and 1.
    fn signed(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 52) as f64 - 1.0
    }

    /// Draws every weight and bias uniformly from ±`spread`.
    pub fn planes(&mut self, count: usize, widths: Widths, spread: f64) -> Planes {
        let mut planes = Planes::zeros(count, widths);
        for plane in 0..count {
            for feature in 0..widths.total() {
                *planes.weight_mut(plane, feature) = (spread * self.signed()) as f32;
            }
            planes.biases[plane] = spread * self.signed();
        }
        planes
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.below(last + 1));
        }
    }
}
