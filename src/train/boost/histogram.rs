//! Sums of gradients and curvatures in each bin of each lane, and the best cut that they show.
//!
//! A row's two numbers are rounded and packed into one integer. One addition then counts both, and a
//! node's histogram is exactly its parent's less its sibling's.

use super::lanes::{COARSE_BINS, Cut, Lanes};
use crate::kernel::LANES;

/// A gradient in the high half, and a curvature in the low half.
pub type Packed = i64;

/// A sample's gradients, like its curvatures, are scaled to add up to this at most.
pub const PACKED_TOTAL: f32 = (1 << 29) as f32;

#[inline(always)]
pub fn pack(gradient: i32, curvature: i32) -> Packed {
    (i64::from(gradient) << 32) + i64::from(curvature)
}

#[inline(always)]
fn unpack(packed: Packed) -> (f32, f32) {
    ((packed >> 32) as i32 as f32, packed as i32 as f32)
}

#[derive(Clone)]
#[repr(align(64))]
pub struct Histogram([[Packed; LANES]; COARSE_BINS]);

/// In the units of packed curvatures.
#[derive(Clone, Copy)]
pub struct Penalties {
    pub l2: f32,
    pub least_curvature: f32,
}

/// Each lane's best cut of one kind.
struct Best {
    gains: [f32; LANES],
    /// Empty bins tie, and the cut is then made halfway through them.
    first_bins: [u32; LANES],
    last_bins: [u32; LANES],
}

impl Histogram {
    pub const EMPTY: Self = Self([[0; LANES]; COARSE_BINS]);

    #[inline(always)]
    pub fn fill(&mut self, rows: &[u32], bins: &[[u8; LANES]], packed: &[Packed], width: usize) {
        *self = Self::EMPTY;
        match width {
            ..=4 => self.add::<4>(rows, bins, packed),
            5..=8 => self.add::<8>(rows, bins, packed),
            9..=12 => self.add::<12>(rows, bins, packed),
            _ => self.add::<LANES>(rows, bins, packed),
        }
    }

    /// Vector gathers and scatters are slower here than plain additions, so it is kept out of line.
    #[inline(never)]
    fn add<const WIDTH: usize>(&mut self, rows: &[u32], bins: &[[u8; LANES]], packed: &[Packed]) {
        let packed = &packed[..bins.len()];
        for &row in rows {
            let (bins, packed) = (&bins[row as usize], packed[row as usize]);
            for (lane, &bin) in bins[..WIDTH].iter().enumerate() {
                self.0[usize::from(bin) % COARSE_BINS][lane] += packed;
            }
        }
    }

    #[inline(always)]
    pub fn subtract(&mut self, other: &Self) {
        for (ours, theirs) in self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened()) {
            *ours -= theirs;
        }
    }

    /// The cut that lowers the loss most, and by how much, once each lane's gain is multiplied by its
    /// preference.
    #[inline(always)]
    pub fn best_cut(
        &self,
        lanes: &Lanes,
        preferences: &[f32; LANES],
        penalties: Penalties,
    ) -> Option<(Cut, f32)> {
        let total: Packed = self.0.iter().map(|bins| bins[0]).sum();
        let (mut best, mut best_gain) = (None, 0.0);
        for is_alternative in
            [false, true].into_iter().take(1 + usize::from(lanes.has_alternatives))
        {
            let Best { gains, first_bins, last_bins } =
                self.scan(lanes, total, is_alternative, penalties);
            for lane in 0..lanes.width {
                if gains[lane] * preferences[lane] > best_gain {
                    best_gain = gains[lane] * preferences[lane];
                    let (first, high) =
                        (first_bins[lane] as u8, first_bins[lane].midpoint(last_bins[lane]) as u8);
                    best = Some(match is_alternative {
                        true if lanes.is_category[lane] => Cut { lane, low: first, high: first },
                        _ => Cut { lane, low: is_alternative.into(), high },
                    });
                }
            }
        }
        Some((best?, best_gain))
    }

    /// The usual cut has all the bins up to some one. The alternative has one bin of categories, or
    /// leaves a number's missing values outside.
    #[inline(always)]
    fn scan(
        &self,
        lanes: &Lanes,
        total: Packed,
        is_alternative: bool,
        penalties: Penalties,
    ) -> Best {
        let Penalties { l2, least_curvature } = penalties;
        let (total_gradient, total_curvature) = unpack(total);
        let step = total_gradient / total_curvature;
        let mut best = Best { gains: [0.0; LANES], first_bins: [0; LANES], last_bins: [0; LANES] };
        let mut insides = [0; LANES];
        // A mask of the sum so far.
        let kept =
            lanes.is_category.map(|is_category| if is_alternative & is_category { 0 } else { -1 });
        for (sums, bin) in self.0.iter().zip(0..).skip(is_alternative.into()) {
            for lane in 0..LANES {
                insides[lane] = (insides[lane] & kept[lane]) + sums[lane];
                let (gradient, inside) = unpack(insides[lane]);
                let outside = (total - insides[lane]) as i32 as f32;
                // What the node's own step leaves of the gradient inside, and so minus that outside.
                let rest = gradient - step * inside;
                let gain = rest * rest / ((inside + l2) * (outside + l2)) * (total_curvature + l2);
                let is_allowed = (inside >= least_curvature)
                    & (outside >= least_curvature)
                    & (rest * lanes.directions[lane] >= 0.0);
                let gain = if is_allowed { gain } else { 0.0 };
                let (leads, ties) = (gain > best.gains[lane], gain == best.gains[lane]);
                best.gains[lane] = if leads { gain } else { best.gains[lane] };
                best.first_bins[lane] = if leads { bin } else { best.first_bins[lane] };
                let goes_on = leads | (ties & (best.last_bins[lane] + 1 == bin));
                best.last_bins[lane] = if goes_on { bin } else { best.last_bins[lane] };
            }
        }
        best
    }
}
