//! The form of every stored value: a format number, MessagePack with field names, and a CRC-32.

use std::io::{self, BufReader, BufWriter, Read, Write};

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
        return Err(mismatch());
    };
    check_format(u16::from_le_bytes(*format))?;
    rmp_serde::from_slice(value).map_err(|error| Error::Damaged(error.to_string()))
}

/// [`append`] for a value that is too large to hold twice.
pub fn write(value: &impl Serialize, out: impl Write) -> Result<()> {
    let mut out = BufWriter::new(Checksummed { stream: out, crc: crc32fast::Hasher::new() });
    out.write_all(&FORMAT.to_le_bytes())?;
    rmp_serde::encode::write_named(&mut out, value)
        .map_err(|error| Error::Internal(error.to_string()))?;
    let Checksummed { mut stream, crc } = out.into_inner().map_err(io::Error::from)?;
    Ok(stream.write_all(&crc.finalize().to_le_bytes())?)
}

/// [`decode`] for a stream of a known length.
pub fn read<T: DeserializeOwned>(stream: impl Read, length: usize) -> Result<T> {
    let (mut format, mut checksum) = ([0; 2], [0; 4]);
    let stream = stream.take(length.saturating_sub(checksum.len()) as u64);
    let mut input = BufReader::new(Checksummed { stream, crc: crc32fast::Hasher::new() });
    input.read_exact(&mut format).map_err(|_| mismatch())?;
    let value = rmp_serde::from_read(&mut input);
    io::copy(&mut input, &mut io::sink())?;
    let Checksummed { stream, crc } = input.into_inner();
    stream.into_inner().read_exact(&mut checksum)?;
    if crc.finalize() != u32::from_le_bytes(checksum) {
        return Err(mismatch());
    }
    check_format(u16::from_le_bytes(format))?;
    value.map_err(|error| Error::Damaged(error.to_string()))
}

fn mismatch() -> Error {
    Error::Damaged("a checksum does not match".into())
}

struct Checksummed<S> {
    stream: S,
    crc: crc32fast::Hasher,
}

impl<S: Write> Write for Checksummed<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.stream.write(bytes)?;
        self.crc.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

impl<S: Read> Read for Checksummed<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.stream.read(buffer)?;
        self.crc.update(&buffer[..read]);
        Ok(read)
    }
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
    type Value = (String, f64);
    let (mut bytes, mut streamed) = (Vec::new(), Vec::new());
    append(&("weights", 1.5), &mut bytes).unwrap();
    write(&("weights", 1.5), &mut streamed).unwrap();
    assert_eq!(bytes, streamed);

    for decode in [decode::<Value>, |bytes: &[u8]| read(bytes, bytes.len())] {
        assert_eq!(decode(&bytes).unwrap(), ("weights".into(), 1.5));
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1;
            assert!(matches!(decode(&damaged), Err(Error::Damaged(_))));
            assert!(matches!(decode(&bytes[..at]), Err(Error::Damaged(_))));
        }
    }
}
