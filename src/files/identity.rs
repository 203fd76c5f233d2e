//! The request id under which a file is uploaded, so that the same rows are not stored twice.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

/// Raise it whenever the same decisions would be written differently, or would give other rows.
const REVISION: &str = "r2-";

pub struct Identity {
    file_hash: String,
    decisions_hash: u64,
}

impl Identity {
    /// `None` for a pipe, which can be read only once.
    pub(super) fn of(path: &Path, decisions: &Value) -> Result<Option<Self>> {
        if path == "-" || !path.is_file() {
            return Ok(None);
        }
        let mut file = BufReader::with_capacity(256 << 10, File::open(path)?);
        let mut hash = Xxh3::new();
        while let bytes @ [_, ..] = file.fill_buf()? {
            let length = bytes.len();
            hash.update(bytes);
            file.consume(length);
        }
        let file_hash = format!("{:032x}", hash.digest128());
        Ok(Some(Self { file_hash, decisions_hash: xxh3_64(decisions.to_string().as_bytes()) }))
    }

    pub fn request_id(&self) -> String {
        format!("file-{}/{REVISION}{:016x}", self.file_hash, self.decisions_hash)
    }

    /// Whether another revision stored this file under the id. Only its rows can tell how it was read.
    pub fn may_be(&self, request_id: &str) -> bool {
        parts(request_id)
            .is_some_and(|(file, reading)| file == self.file_hash && !reading.starts_with(REVISION))
    }
}

/// The hash of the file that an upload came from, if it came from one.
pub fn file_of_upload(request_id: &str) -> Option<&str> {
    parts(request_id).map(|(file, _)| file)
}

fn parts(request_id: &str) -> Option<(&str, &str)> {
    request_id.strip_prefix("file-")?.split_once('/')
}
