//! Fitting and applying encoders, which turn columns into the rows that weights multiply.

mod axis;
mod categories;
mod coverage;
mod curves;
mod encoder;
mod feature;
mod fit;
mod grid;
mod growth;
mod identifiers;
mod index_survey;
mod indices;
mod input;
mod live;
mod ngrams;
mod numbers;
mod roles;
mod running;
mod soundness;
mod term_counts;
mod tokenizer;
mod vocabulary;
mod words;

use std::collections::{BTreeMap, BTreeSet};

pub use coverage::Coverage;
pub use encoder::Encoder;
pub use feature::{Feature, Part};
pub use grid::Cells;
pub use indices::with_most_indices;
pub use input::Input;
pub use running::Running;
use serde::{Deserialize, Serialize};
pub use tokenizer::Tokenizer;

use crate::data::{Kind, Role, Samples, Schema, Task};
use crate::error::{Invalid, Result, list_quoted};

/// How much is done to columns on their way to the weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Level {
    Raw,
    Standard,
    /// Standard, with whatever else a search finds to help.
    Auto,
}

/// The part of a training spec that decides the encoder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FeatureSpec {
    pub level: Option<Level>,
    pub tokenizer: Option<Tokenizer>,
    pub ignored: BTreeSet<String>,
    pub roles: BTreeMap<String, Role>,
    pub bins: Option<u32>,
    pub ngrams: Option<bool>,
    pub pairs: Vec<[String; 2]>,
}

impl FeatureSpec {
    /// The same, with a role for every string column that is read.
    pub fn with_roles(&self, samples: &dyn Samples, schema: &Schema) -> Result<Self> {
        let is_undecided =
            |name: &String| !self.ignored.contains(name) && !self.roles.contains_key(name);
        let strings =
            schema.iter().filter(|(name, kind)| **kind == Kind::String && is_undecided(name));
        let mut spec = self.clone();
        spec.roles.extend(roles::infer(
            samples,
            &Vec::from_iter(strings.map(|(name, _)| name.as_str())),
        )?);
        Ok(spec)
    }

    /// Ignores the columns that look like identifiers, and returns their names. If there is nothing
    /// else to learn from, they stay, and strings among them are read for their parts.
    pub fn ignore_identifiers(
        &mut self,
        samples: &dyn Samples,
        schema: &Schema,
        task: Task,
    ) -> Result<Vec<String>> {
        let mut found = identifiers::find(samples, schema, task)?;
        let is_paired = |name: &String| self.pairs.iter().flatten().any(|paired| paired == name);
        found.retain(|name| {
            !self.ignored.contains(name) && !self.roles.contains_key(name) && !is_paired(name)
        });
        if found.len() + self.ignored.len() == schema.len() {
            let strings = found.drain(..).filter(|name| schema[name] == Kind::String);
            self.roles.extend(strings.map(|name| (name, Role::Text)));
        }
        self.ignored.extend(found.iter().cloned());
        Ok(found)
    }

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
        if self.bins.is_some_and(|bins| bins > 1024) || self.pairs.len() > 1024 {
            return Err(Invalid::field("features", "has over 1024 bins or pairs; ask for fewer"));
        }
        if self.ignored.len() == schema.len() {
            return Err(Invalid::field("ignored_columns", "leaves no column to learn from"));
        }
        Ok(())
    }
}
