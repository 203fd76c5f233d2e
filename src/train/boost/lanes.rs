//! The attributes that one tree may test, each in a vector lane of its own.
//!
//! A tree sees an attribute's bins joined into a few coarse ones, which keeps its histograms small.
//! Each tree shifts their edges at random, so that together they still cut at every bin.

use super::table::Table;
use crate::features::blocks::{Bins, MISSING, Split};
use crate::kernel::LANES;
use crate::train::Random;

/// The first is for missing values.
pub const COARSE_BINS: usize = 32;

/// What a spec asks of an attribute.
#[derive(Clone, Copy)]
pub struct Restriction {
    /// Attributes of one column count once towards the limit on interactions.
    pub column: usize,
    /// 1 if the score may only rise with it, −1 if it may only fall, and else 0.
    pub direction: f32,
}

#[derive(Default)]
pub struct Lanes {
    /// How many are in use.
    pub width: usize,
    pub attributes: [usize; LANES],
    /// A bin is multiplied by its factor, has its offset added, and is divided by 256.
    factors: [u16; LANES],
    offsets: [u16; LANES],
    pub is_category: [bool; LANES],
    pub directions: [f32; LANES],
    /// A bit for each lane of the same column.
    pub siblings: [u16; LANES],
    /// Whether any has categories or missing values, and so a second kind of split.
    pub has_alternatives: bool,
}

/// The coarse bins from `low` to `high` of one lane.
#[derive(Clone, Copy, Default)]
pub struct Cut {
    pub lane: usize,
    pub low: u8,
    pub high: u8,
}

impl Lanes {
    pub fn new(
        chosen: &[usize],
        table: &Table,
        restrictions: &[Restriction],
        random: &mut Random,
    ) -> Self {
        let mut lanes = Self { width: chosen.len(), ..Self::default() };
        for (lane, &attribute) in chosen.iter().enumerate() {
            let Restriction { column, direction } = restrictions[attribute];
            let steps = usize::from(table.highest_bin(attribute)).max(2) - 1;
            lanes.attributes[lane] = attribute;
            lanes.factors[lane] = (256 * (COARSE_BINS - 2) / steps).min(256) as u16;
            lanes.offsets[lane] = random.below(256) as u16;
            lanes.is_category[lane] = table.attributes[attribute].is_category();
            lanes.directions[lane] = direction;
            for (other, &its_attribute) in chosen.iter().enumerate() {
                lanes.siblings[lane] |=
                    u16::from(restrictions[its_attribute].column == column) << other;
            }
            lanes.has_alternatives |=
                lanes.is_category[lane] && steps > 1 || table.has_missing(attribute);
        }
        lanes
    }

    /// One lane's coarse bins in a block.
    #[inline(always)]
    pub fn coarse_bins(&self, lane: usize, block: &[Bins]) -> Bins {
        let (mut bins, factor, offset) =
            (block[self.attributes[lane]], self.factors[lane], self.offsets[lane]);
        for bin in &mut bins {
            let scaled = u16::from(bin.wrapping_sub(1)).wrapping_mul(factor).wrapping_add(offset);
            *bin = if *bin == MISSING { 0 } else { ((scaled >> 8) as u8).wrapping_add(1) };
        }
        bins
    }

    /// The same cut of the attribute's own bins, with no children yet.
    pub fn split(&self, Cut { lane, low, high }: Cut) -> Split {
        let (factor, offset) = (usize::from(self.factors[lane]), usize::from(self.offsets[lane]));
        let last_bin = |coarse: u8| match usize::from(coarse) {
            0 => 0,
            coarse => ((256 * coarse - 1 - offset) / factor + 1).min(254) as u8,
        };
        let low = low.checked_sub(1).map_or(0, |before| last_bin(before) + 1);
        let attribute = self.attributes[lane] as u16;
        Split { attribute, low, span: last_bin(high) - low, ..Split::default() }
    }
}
