//! Lists of numbers as plain little-endian bytes, on the wire and on disk.

use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serializer, de::Error};

#[cfg(target_endian = "big")]
compile_error!("numbers are read and written in place, as little-endian bytes");

/// Copies whole numbers out of bytes of any alignment.
pub fn from_bytes<T: Pod>(bytes: &[u8]) -> Option<Vec<T>> {
    let numbers = bytes.chunks_exact(size_of::<T>());
    numbers.remainder().is_empty().then(|| numbers.map(bytemuck::pod_read_unaligned).collect())
}

/// For `#[serde(with = "plain")]`.
pub fn serialize<T: Pod, S: Serializer>(numbers: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytemuck::cast_slice(numbers))
}

pub fn deserialize<'de, T: Pod, List: From<Vec<T>>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<List, D::Error> {
    let numbers = from_bytes(<&[u8]>::deserialize(deserializer)?);
    numbers.map(List::from).ok_or_else(|| Error::custom("a partial number"))
}
