//! How trees are grown.

/// A tree sees about this share of the rows, and of over this many a share that falls as they grow.
const ROW_SHARE: f32 = 0.55;
const MANY_ROWS: f32 = 25_000.0;
/// More would not stay in a core's cache.
const MOST_SAMPLED_ROWS: f32 = 65_000.0;

#[derive(Clone, Copy)]
pub struct BoostSettings {
    /// What each leaf's Newton step is multiplied by.
    pub rate: f32,
    pub most_leaves: usize,
    /// The penalty that holds a node's step near its parent's.
    pub l2: f32,
    pub row_share: f32,
    /// The most columns on the way to a leaf.
    pub interactions: u32,
}

impl BoostSettings {
    pub fn for_table(rows: usize, planes: usize, interactions: Option<u32>) -> Self {
        let leaves = 32.0 * libm::pow(rows as f64 / 10_000.0, 0.4);
        Self {
            // Large trees on noisy rows need shorter steps, and many rows leave time for more of them.
            rate: if rows < 100_000 { 0.11 } else { 0.07 },
            most_leaves: (leaves as usize).clamp(20, 128),
            // Many classes share the curvature, and trees of few columns are held back already.
            l2: match interactions {
                Some(..=2) => 0.5,
                _ if planes > 1 => 1.5,
                _ => 3.0,
            },
            row_share: (ROW_SHARE * (MANY_ROWS / rows as f32).min(1.0).sqrt())
                .min(MOST_SAMPLED_ROWS / rows as f32),
            interactions: interactions.unwrap_or(u32::MAX),
        }
    }

    /// For a few trees whose leaves' weights will be learned afresh.
    pub fn for_features(rows: usize, interactions: Option<u32>) -> Self {
        let most_leaves = (rows.isqrt() / 4).clamp(4, 32);
        Self { rate: 0.3, most_leaves, ..Self::for_table(rows, 1, interactions) }
    }
}
