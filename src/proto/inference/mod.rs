//! The messages and stubs of the Open Inference Protocol.

mod inputs;
mod outputs;
mod tensor;

pub(crate) use outputs::Output;

#[allow(clippy::all, rustdoc::all)]
mod generated {
    tonic::include_proto!("inference");
}
pub use generated::*;

use crate::error::{Error, Result, quote};

/// `None` for the live state.
pub(crate) fn version_number(version: &str) -> Result<Option<u32>> {
    let unknown = |_| {
        Error::NotFound(format!(
            "there is no version {}; send a number, or nothing",
            quote(version)
        ))
    };
    (!version.is_empty()).then(|| version.parse().map_err(unknown)).transpose()
}
