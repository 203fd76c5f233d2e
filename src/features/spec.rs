//! The part of a training spec that decides the encoder.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::{Input, Level, Tokenizer, codes, date_columns, date_order, identifiers, roles};
use crate::data::{Kind, Role, Samples, Schema, Task, natural_order};
use crate::error::{Invalid, Result, list_quoted, quote};

/// Rounds of boosting.
const MOST_CONDITIONS: u32 = 10_000;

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
    /// Whether numbers are held within range, and unseen values count as the average.
    pub robust: Option<bool>,
    pub hold_targets: Option<bool>,
    pub day_first: Option<bool>,
    /// How many rounds of boosting find conditions.
    pub conditions: Option<u32>,
    /// The most inputs in one condition.
    pub interactions: Option<NonZeroU32>,
    pub monotone: BTreeMap<String, Direction>,
    /// The vector columns that are scaled as a whole, and each one's usual length.
    pub vector_lengths: BTreeMap<String, f64>,
}

/// How the score must go as an input rises.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Direction {
    Up,
    Down,
}

impl Direction {
    pub fn sign(self) -> f32 {
        if self == Self::Up { 1.0 } else { -1.0 }
    }
}

impl FeatureSpec {
    pub fn is_robust(&self) -> bool {
        self.robust == Some(true)
    }

    /// The same, with a role for every string column that is read, and an order for its dates.
    pub fn with_roles(&self, samples: &dyn Samples, schema: &Schema) -> Result<Self> {
        let mut spec = self.clone();
        spec.roles.extend(roles::infer(samples, &self.undecided(schema, Kind::String))?);
        let dates = self
            .roles
            .iter()
            .filter(|&(name, &role)| role == Role::Date && schema.get(name) == Some(&Kind::String));
        let dates: Vec<_> = dates.map(|(name, _)| name.as_str()).collect();
        spec.day_first = if dates.is_empty() {
            None
        } else {
            date_order::day_first(samples, &dates, self.day_first)?
        };
        Ok(spec)
    }

    /// The columns of a kind that are read, and that nothing has been said of.
    fn undecided<'a>(&self, schema: &'a Schema, kind: Kind) -> Vec<&'a str> {
        let is_undecided = |name: &&String| {
            schema[*name] == kind
                && !self.ignored.contains(*name)
                && !self.roles.contains_key(*name)
        };
        schema.keys().filter(is_undecided).map(String::as_str).collect()
    }

    /// Whether a pair or a constraint needs it to stay as it is.
    fn is_named(&self, name: &str) -> bool {
        self.monotone.contains_key(name) || self.pairs.iter().flatten().any(|paired| paired == name)
    }

    pub fn may_pair(&self) -> bool {
        self.monotone.is_empty() && self.interactions != Some(NonZeroU32::MIN)
    }

    /// Gives the columns that hold dates or times that role.
    pub fn find_dates(&mut self, samples: &dyn Samples, schema: &Schema) -> Result<()> {
        let mut columns =
            [Kind::String, Kind::Number].map(|kind| self.undecided(schema, kind)).concat();
        columns.retain(|name| !self.is_named(name));
        let found = date_columns::find(samples, schema, &columns)?;
        self.roles.extend(found.into_iter().map(|name| (name.into(), Role::Date)));
        Ok(())
    }

    /// The number columns that may be better read as categories.
    pub fn possible_codes<'a>(
        &self,
        samples: &dyn Samples,
        schema: &'a Schema,
    ) -> Result<Vec<&'a str>> {
        let mut columns = self.undecided(schema, Kind::Number);
        columns.retain(|name| !self.is_named(name));
        codes::candidates(samples, &columns)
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
            let count = match (self.roles.get(name), kind) {
                (Some(Role::Category | Role::Exact), Kind::String) => 1,
                (Some(_), _) => 0,
                (None, _) => kind.width(),
            };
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
        found.retain(|name| {
            !self.ignored.contains(name) && !self.roles.contains_key(name) && !self.is_named(name)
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
        if let Some((name, _)) = self.roles.iter().find(|(name, role)| !role.suits(schema[*name])) {
            let problem = format!(
                "is {}; only strings can be text, and only strings or numbers can be categories or dates",
                schema[name]
            );
            return Err(Invalid::column(name, problem));
        }
        if self.bins.is_some_and(|bins| bins > 1024) || self.pairs.len() > 1024 {
            return Err(Invalid::field("features", "has over 1024 bins or pairs; ask for fewer"));
        }
        if self.ignored.len() == schema.len() {
            return Err(Invalid::field("ignored_columns", "leaves no column to learn from"));
        }
        for (name, length) in &self.vector_lengths {
            if !matches!(schema.get(name), Some(Kind::Vector(_))) || !(1e-6..=1e6).contains(length)
            {
                let problem = format!(
                    "{} must be a vector column, with a length from 1e-6 to 1e6",
                    quote(name)
                );
                return Err(Invalid::field("vector_lengths", problem));
            }
        }
        self.check_conditions(schema)
    }

    fn check_conditions(&self, schema: &Schema) -> Result<(), Invalid> {
        if self.conditions > Some(MOST_CONDITIONS) {
            return Err(Invalid::field(
                "conditions",
                format!("is over {MOST_CONDITIONS}; ask for fewer"),
            ));
        }
        if self.interactions == Some(NonZeroU32::MIN) && !self.pairs.is_empty() {
            return Err(Invalid::field(
                "interactions",
                "is 1, which allows no pairs; unset either",
            ));
        }
        if self.monotone.is_empty() {
            return Ok(());
        }
        let inputs = self.inputs(schema);
        let numbers: Vec<_> =
            inputs.iter().filter(|input| input.is_number()).map(Input::to_string).collect();
        for name in self.monotone.keys() {
            let problem = if !numbers.contains(name) {
                format!(
                    "is not among the numbers that are read, which are {}",
                    list_quoted(&numbers)
                )
            } else if self.pairs.iter().flatten().any(|paired| paired == name) {
                "is in a pair, which could bend it back; conditions find such effects too".into()
            } else {
                continue;
            };
            return Err(Invalid::field("monotone", format!("{} {problem}", quote(name))));
        }
        Ok(())
    }
}
