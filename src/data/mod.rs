//! Columnar batches, schemas and labels. Every way of sending rows becomes a [`Batch`], which is
//! validated once, when it is built.

mod batch;
mod builder;
mod hash;
mod labels;
pub mod limits;
mod machine;
mod memory;
mod numbers;
pub mod plain;
mod schema;
mod sparse;
mod strings;
mod subset;
mod summary;

use std::ops::Range;

pub use batch::{Batch, Column, Truth, Values};
pub use builder::{BatchBuilder, Cell};
pub use labels::{LabelCounts, check_unlike, note_lookalikes, order_classes};
pub use limits::{Limit, Limits};
pub use memory::{Memory, Purpose, Share};
pub(crate) use numbers::with_numbers;
pub use numbers::{Float, Numbers};
pub use schema::{FileLayout, Kind, Role, Schema, Task, check_name, natural_order};
pub(crate) use sparse::with_sparse;
pub use sparse::{Indices, SparseRows, widen};
pub use strings::Strings;
pub use subset::{Complement, Loaded, Subset};
pub use summary::{Declaration, MissingCounts, Summary};

use crate::error::Result;

/// The columns that a row's short fields stand for.
pub const VALUES: &str = "values";
pub const SPARSE: &str = "sparse";
pub const TEXT: &str = "text";

/// Jobs read and encode this many rows at a time, however the rows were sent.
pub const SCAN_ROWS: usize = 4096;

/// Stored rows that can be read in any order, from many threads.
pub trait Samples: Sync {
    fn rows(&self) -> usize;

    /// Passes the rows in order, in batches of any size. Errors number rows within all samples.
    fn scan(&self, rows: Range<usize>, visit: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()>;
}

/// Cuts `0..total` into ranges of `size`, the last of which may be shorter.
pub fn ranges(total: usize, size: usize) -> Vec<Range<usize>> {
    (0..total).step_by(size.max(1)).map(|start| start..total.min(start + size.max(1))).collect()
}
