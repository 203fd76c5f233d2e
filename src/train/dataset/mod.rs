//! Encoded samples, ready for any number of epochs.

mod budget;
mod encoded;
mod shard;
mod shards;
mod spill;

pub use budget::{MakeRoom, MemoryBudget, Reservation, Shortage};
pub use encoded::{Dataset, Products};
pub use shard::{Encoding, Example, Examples, Shard};
