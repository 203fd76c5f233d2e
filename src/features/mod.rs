//! Fitting and applying encoders, which turn columns into the rows that weights multiply.

mod categories;
mod coverage;
mod encoder;
mod feature;
mod fit;
mod indices;
mod numbers;
mod roles;
mod tokenizer;
mod vocabulary;
mod words;

use std::collections::{BTreeMap, BTreeSet};

pub use coverage::Coverage;
pub use encoder::Encoder;
pub use feature::{Feature, Part};
use serde::{Deserialize, Serialize};
pub use tokenizer::Tokenizer;

use crate::data::{Kind, Role, Schema};
use crate::error::{Invalid, list_quoted};

/// How much is done to columns on their way to the weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Level {
    Raw,
    Standard,
}

/// The part of a training spec that decides the encoder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FeatureSpec {
    pub level: Option<Level>,
    pub tokenizer: Option<Tokenizer>,
    pub ignored: BTreeSet<String>,
    pub roles: BTreeMap<String, Role>,
}

impl FeatureSpec {
    /// Checks that it names only columns that the rows have, and leaves some to learn from.
    pub fn check(&self, schema: &Schema) -> Result<(), Invalid> {
        let mut named = self.ignored.iter().chain(self.roles.keys());
        if let Some(name) = named.find(|name| !schema.contains_key(*name)) {
            let known = list_quoted(schema.keys());
            return Err(Invalid::column(
                name,
                format!("is not in the samples, which have {known}"),
            ));
        }
        if let Some(name) = self.roles.keys().find(|name| schema[*name] != Kind::String) {
            let problem = format!("is {}; only strings can be text or categories", schema[name]);
            return Err(Invalid::column(name, problem));
        }
        if self.ignored.len() == schema.len() {
            return Err(Invalid::field("ignored_columns", "leaves no column to learn from"));
        }
        Ok(())
    }
}
