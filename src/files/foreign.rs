//! Names the formats that are not read, so that none is mistaken for a table.

use anyhow::{Result, bail};

const SIGNATURES: [(&[u8], &str); 15] = [
    (b"PK\x03\x04", "a zip archive or a workbook"),
    (b"\xd0\xcf\x11\xe0", "an Excel 97 workbook"),
    (b"ARROW1", "an Arrow or Feather file"),
    (b"Obj\x01", "an Avro file"),
    (b"ORC\x0a", "an ORC file"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"\x89HDF", "an HDF5 file"),
    (b"\x80\x04\x95", "a Python pickle"),
    (b"\x80\x05\x95", "a Python pickle"),
    (b"SQLite format", "an SQLite database"),
    (b"<stata_dta>", "a Stata file"),
    (b"$FL2", "an SPSS file"),
    (b"X\n\0\0\0", "an R data file"),
    (b"%PDF-", "a PDF"),
    (b"<?xml", "XML"),
];
const COMPRESSIONS: [(&[u8], &str); 3] =
    [(b"BZh91AY", "bzip2"), (b"\xfd7zXZ", "xz"), (b"\x28\xb5\x2f\xfd", "Zstandard")];

pub fn check_bytes(start: &[u8]) -> Result<()> {
    let named = |known: &[(&[u8], &'static str)]| {
        known.iter().find(|(signature, _)| start.starts_with(signature)).map(|&(_, name)| name)
    };
    if let Some(name) = named(&SIGNATURES) {
        bail!("it is {name}; save it as CSV or Parquet");
    }
    if let Some(name) = named(&COMPRESSIONS) {
        bail!("it is compressed with {name}; unpack it, or use gzip");
    }
    if start.starts_with(b"PAR1\x15") {
        bail!("it is Parquet, which must be read from its end; name a file that is not gzipped");
    }
    Ok(())
}

pub fn check_text(head: &str) -> Result<()> {
    let lines: Vec<_> = head
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.starts_with(['%', '#']))
        .take(20)
        .collect();
    if lines.first().is_some_and(|line| line.to_lowercase().starts_with("@relation")) {
        bail!("it is in Weka's ARFF format; save it as CSV or Parquet");
    }
    if !lines.is_empty() && lines.iter().all(|line| is_vowpal_wabbit(line)) {
        bail!(
            "it is in Vowpal Wabbit's format; write it as CSV, JSON Lines or LIBSVM, or pass --format csv if it is a table"
        );
    }
    Ok(())
}

/// A number, a bar, and then several features or a weighted one. A table has a bar between all cells.
fn is_vowpal_wabbit(line: &str) -> bool {
    let Some((label, features)) = line.split_once(" |") else { return false };
    let is_label = label.split(' ').next().is_some_and(|first| first.parse::<f64>().is_ok());
    let is_weighted = |feature: &str| {
        feature.split_once(':').is_some_and(|(name, value)| {
            !name.ends_with(|c: char| c.is_ascii_digit()) && value.parse::<f64>().is_ok()
        })
    };
    let has_namespace = features.starts_with(char::is_alphabetic) && features.contains(' ');
    is_label && (has_namespace || features.split(' ').any(is_weighted))
}
