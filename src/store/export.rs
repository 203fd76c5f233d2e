//! The file that carries a model to another server: eight magic bytes, then one stored value.

use std::io::Write;

use super::pieces::Pieces;
use super::{Export, codec, format_1};
use crate::error::{Error, Invalid, Result};
use crate::features::blocks::with_most_indices;
use crate::live::Learner;

const MAGIC: &[u8] = b"PERCEPTD";
const PIECE_BYTES: usize = 1 << 20;

/// Sends the file a piece at a time, so that the weights are never held twice.
pub fn encode_export(
    export: &Export<&Learner>,
    send: &mut dyn FnMut(Vec<u8>) -> Result<()>,
) -> Result<()> {
    let mut pieces = Pieces::new(PIECE_BYTES, send);
    let written = pieces
        .write_all(MAGIC)
        .map_err(Error::from)
        .and_then(|()| codec::write(export, &mut pieces));
    let last = pieces.finish(written)?;
    send(last)
}

pub fn decode_export(bytes: &[u8]) -> Result<Export<Learner>> {
    let Some(value) = bytes.strip_prefix(MAGIC) else {
        return Err(Invalid::field("data", "is not a file from ExportModel").into());
    };
    // Every index has a weight somewhere in the file.
    let decoded = with_most_indices(value.len() / size_of::<f32>(), || decode(value));
    decoded.map_err(|error| match error {
        Error::Damaged(cause) => {
            let problem = format!("is damaged or cut short ({cause:.200}); export it again");
            Invalid::field("data", problem).into()
        }
        other => other,
    })
}

fn decode(value: &[u8]) -> Result<Export<Learner>> {
    let export: Export<Learner> = if codec::is_format_1(value) {
        let old: format_1::Export = codec::decode(value)?;
        old.convert().map_err(|cause| Error::Damaged(cause.into()))?
    } else {
        codec::decode(value)?
    };
    if !export.learner.is_sound() {
        return Err(Error::Damaged("its parts do not fit together".into()));
    }
    Ok(export)
}
