//! The file that carries a model to another server: eight magic bytes, then one stored value.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Training, codec};
use crate::data::FileLayout;
use crate::error::{Error, Invalid, Result};
use crate::features::with_most_indices;
use crate::learn::{LearnSpec, Predictor};

const MAGIC: &[u8] = b"PERCEPTD";

#[derive(Serialize, Deserialize)]
pub struct Export<'a> {
    pub predictor: Cow<'a, Predictor>,
    pub training: Option<Training>,
    pub file_layout: Option<FileLayout>,
    pub learn_spec: LearnSpec,
}

impl Export<'_> {
    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut bytes = MAGIC.to_vec();
        codec::append(self, &mut bytes)?;
        Ok(bytes)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let invalid = |problem: String| Error::from(Invalid::field("data", problem));
        let value = bytes
            .strip_prefix(MAGIC)
            .ok_or_else(|| invalid("is not a file from ExportModel".into()))?;
        let damaged = |cause: &str| {
            invalid(format!("is damaged or cut short ({cause:.200}); export it again"))
        };
        // Every index has a weight somewhere in the file.
        let decoded = with_most_indices(value.len() / size_of::<f32>(), || codec::decode(value));
        let export: Self = decoded.map_err(|error| {
            if let Error::Damaged(cause) = error { damaged(&cause) } else { error }
        })?;
        if export.predictor.is_sound() {
            Ok(export)
        } else {
            Err(damaged("its parts do not fit together"))
        }
    }
}
