//! What format 1 stored differently, and how each of those things becomes today's.

mod encoder;
mod migration;
mod predictor;
mod records;
mod spec;

pub use migration::migrate;
pub use records::Export;
