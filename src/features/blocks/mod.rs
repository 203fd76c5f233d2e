//! One file for each kind of feature. Jobs, `Learn` and `Predict` all encode through these.
//!
//! A block numbers its own features from 0, and the encoder places them among the others'.

mod axis;
mod block;
mod bounds;
mod categories;
mod dates;
mod grid;
mod index_set;
mod index_survey;
mod indices;
mod numbers;
mod running;
mod words;

pub use axis::{Axis, Distribution};
pub use block::Block;
pub use bounds::Bounds;
pub use categories::Categories;
pub use dates::{DateSurvey, Dates};
pub use grid::Grid;
pub use index_set::{IndexSet, with_most_indices};
pub use index_survey::IndexSurvey;
pub use indices::Indices;
pub use numbers::{Numbers, Rescaling};
pub use running::{Running, Welford};
pub use words::{Scratch, Weighting, Words};
