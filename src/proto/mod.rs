//! The messages and stubs of the `perceptd.v1` package.

mod codec;
pub mod inference;
mod job;
mod learning;
mod metrics;
mod model;
mod prediction;
mod rows;
mod spec;
mod table;
mod weights;

pub(crate) use codec::{METER, Meter};
pub(crate) use job::{job_id, job_ref};
use prost_types::Timestamp;
pub(crate) use rows::{Field, Sent};

use crate::data::MissingCounts;
use crate::error::Invalid;
use crate::features::StrangersByColumn;

#[allow(clippy::all, rustdoc::all)]
mod generated {
    tonic::include_proto!("perceptd.v1");
}
pub use generated::*;

/// The package's encoded `FileDescriptorSet`, with its comments.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// Lists that only advise are cut to this length.
const MOST_LISTED: usize = 100;

/// prost's own getters would read a value from a newer client as "unspecified".
fn known<E: TryFrom<i32>>(field: &'static str, value: i32) -> Result<E, Invalid> {
    E::try_from(value).map_err(|_| {
        Invalid::field(field, format!("{value} is not a value that this server knows"))
    })
}

fn timestamp(time: std::time::SystemTime) -> Option<Timestamp> {
    Some(time.into())
}

fn missing_counts(counts: MissingCounts) -> Vec<MissingCount> {
    counts
        .into_iter()
        .take(MOST_LISTED)
        .map(|(column, values)| MissingCount { column, values })
        .collect()
}

fn unfamiliar_values(columns: StrangersByColumn) -> Vec<UnfamiliarValues> {
    let listed =
        columns.into_iter().take(MOST_LISTED).map(|(column, strangers)| UnfamiliarValues {
            column,
            rows: strangers.rows,
            example: strangers.example,
            first_row: strangers.first_row + 1,
        });
    listed.collect()
}
