//! Lists of numbers as plain little-endian bytes, on the wire and on disk.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;
use serde::de::{Error, Visitor};
use serde::{Deserializer, Serializer};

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
    deserializer.deserialize_bytes(Numbers(PhantomData)).map(List::from)
}

/// Takes bytes that are only lent for a moment, as a stream's are.
struct Numbers<T>(PhantomData<T>);

impl<T: Pod> Visitor<'_> for Numbers<T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("numbers as bytes")
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Vec<T>, E> {
        from_bytes(bytes).ok_or_else(|| E::custom("a partial number"))
    }
}
