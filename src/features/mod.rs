//! Encoders, which turn columns into the rows that weights multiply. An encoder is a list of blocks.

mod attributes;
pub mod blocks;
mod codes;
mod coverage;
mod curves;
mod date_columns;
pub mod date_order;
mod encoder;
mod feature;
mod fit;
mod identifiers;
mod input;
mod layout;
mod level;
mod moment;
mod ngrams;
mod raw;
mod roles;
mod running_moments;
mod scaling;
mod spec;
mod spellings;
mod strangers;
mod term_counts;
mod tokenizer;
mod variants;
mod vocabulary;
mod wild_values;

pub use attributes::{MOST_POSITIONS, fit_attributes};
pub use coverage::Coverage;
pub use curves::BinnedInput;
pub use encoder::{Binding, Encoder, NewColumns};
pub use feature::{Feature, Part};
pub use fit::{TermsMet, fit_encoder};
pub use input::Input;
pub use layout::PlacedBlock;
pub use level::Level;
pub use ngrams::{Grain, Splitter};
pub use raw::{implied_features, raw_encoder};
pub use running_moments::{OUTLIER_DEVIATIONS, RunningMoments};
pub use scaling::{Affine, Moments, Scaling};
pub use spec::{Direction, FeatureSpec};
pub use spellings::Spellings;
pub use strangers::StrangersByColumn;
pub use tokenizer::Tokenizer;
pub use vocabulary::Vocabulary;
pub use wild_values::{sound_among, sound_targets};

/// About how much memory an encoder takes for each feature.
pub const FEATURE_BYTES: usize = 32;
