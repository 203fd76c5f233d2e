//! The part of a training spec that decides the encoder.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Input, Level, Tokenizer, identifiers, roles};
use crate::data::{Kind, Role, Samples, Schema, Task, natural_order};
use crate::error::{Invalid, Result, list_quoted};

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
        let mut undecided = Vec::new();
        for (name, &kind) in schema {
            if kind == Kind::String
                && !self.ignored.contains(name)
                && !self.roles.contains_key(name)
            {
                undecided.push(name.as_str());
            }
        }
        let mut spec = self.clone();
        spec.roles.extend(roles::infer(samples, &undecided)?);
        Ok(spec)
    }

    pub fn has_text(&self) -> bool {
        self.roles.iter().any(|(name, &role)| role == Role::Text && !self.ignored.contains(name))
    }

    /// Everything that can be binned or paired. Every string column must have its role.
    pub fn inputs(&self, schema: &Schema) -> Vec<Input> {
        let mut columns: Vec<_> =
            schema.iter().filter(|(name, _)| !self.ignored.contains(*name)).collect();
        columns.sort_by(|(a, _), (b, _)| natural_order(a, b));
        let mut inputs = Vec::new();
        for (name, &kind) in columns {
            let is_category = self.roles.get(name) == Some(&Role::Category);
            let count = if is_category { 1 } else { kind.width() };
            inputs.extend((0..count).map(|position| Input {
                column: name.clone(),
                kind,
                position,
            }));
        }
        inputs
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
        if schema.is_empty() {
            return Err(Invalid::field(
                "rows",
                "the stored ones have no columns; add some that do",
            ));
        }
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
