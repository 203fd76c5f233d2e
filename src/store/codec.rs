//! The form of every stored value: a format number, MessagePack with field names, and a CRC-32.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// That of all that is written. Samples, events and most records are the same in format 1.
pub const FORMAT: u16 = 2;

pub fn append(value: &impl Serialize, bytes: &mut Vec<u8>) -> Result<()> {
    let start = bytes.len();
    bytes.extend(FORMAT.to_le_bytes());
    rmp_serde::encode::write_named(bytes, value)
        .map_err(|error| Error::Internal(error.to_string()))?;
    bytes.extend(crc32fast::hash(&bytes[start..]).to_le_bytes());
    Ok(())
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let checked = bytes
        .split_last_chunk()
        .filter(|(checked, checksum)| crc32fast::hash(checked) == u32::from_le_bytes(**checksum));
    let Some((format, value)) = checked.and_then(|(checked, _)| checked.split_first_chunk()) else {
        return Err(Error::Damaged("a checksum does not match".into()));
    };
    check_format(u16::from_le_bytes(*format))?;
    rmp_serde::from_slice(value).map_err(|error| Error::Damaged(error.to_string()))
}

pub fn is_format_1(bytes: &[u8]) -> bool {
    bytes.starts_with(&1u16.to_le_bytes())
}

pub fn check_format(format: u16) -> Result<()> {
    if (1..=FORMAT).contains(&format) {
        return Ok(());
    }
    Err(Error::NotReady(format!(
        "the data is in format {format}, but this perceptd reads up to format {FORMAT}; upgrade it"
    )))
}

#[test]
fn a_change_to_any_byte_is_noticed() {
    let mut bytes = Vec::new();
    append(&("weights", 1.5), &mut bytes).unwrap();
    assert_eq!(decode::<(String, f64)>(&bytes).unwrap(), ("weights".into(), 1.5));

    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1;
        assert!(matches!(decode::<(String, f64)>(&damaged), Err(Error::Damaged(_))));
        assert!(matches!(decode::<(String, f64)>(&bytes[..at]), Err(Error::Damaged(_))));
    }
}
