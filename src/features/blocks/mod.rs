//! One file for each kind of feature. Jobs, `Learn` and `Predict` all encode through these.
//!
//! A block numbers its own features from 0, and the encoder places them among the others'.

mod attribute;
mod axis;
mod block;
mod bounds;
mod categories;
mod conditions;
mod dates;
mod grid;
mod index_set;
mod index_survey;
mod indices;
mod numbers;
mod routes;
mod running;
mod tree;
mod words;

pub use attribute::{Attribute, BLOCK_ROWS, Binning, Bins, MISSING, MOST_BINS, Measure, UNSEEN};
pub use axis::{Axis, Distribution};
pub use block::Block;
pub use bounds::Bounds;
pub use categories::Categories;
pub use conditions::Conditions;
pub use dates::{DateSurvey, Dates};
pub use grid::Grid;
pub use index_set::{IndexSet, with_most_indices};
pub use index_survey::IndexSurvey;
pub use indices::Indices;
pub use numbers::{Numbers, Rescaling};
pub use routes::Routes;
pub use running::{Running, Welford};
pub use tree::{FIRST_LEAF, Split, Tree};
pub use words::{Scratch, Weighting, Words};
