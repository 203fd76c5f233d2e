//! What some rows hold, and what a model allows them to hold.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::labels::check_spellings;
use super::schema::check_name;
use super::{Batch, Kind, LabelCounts, Limits, Role, Schema, Task, Truth};
use crate::error::{Invalid, Result, list_quoted, refuse};

/// How many values each column lacks. Complete columns are left out.
pub type MissingCounts = BTreeMap<String, u64>;

/// What some labelled rows hold. It does not depend on how they were cut into batches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub rows: u64,
    pub task: Option<Task>,
    pub schema: Schema,
    pub labels: LabelCounts,
    /// How many values each column has.
    present: BTreeMap<String, u64>,
}

impl Summary {
    pub fn of(batch: &Batch) -> Result<Self> {
        let truth = batch.required_truth()?;
        let mut summary =
            Self { rows: batch.rows() as u64, task: Some(truth.task()), ..Self::default() };
        for column in batch.columns() {
            let kind = column.values.kind();
            let present = batch.rows() * kind.values_per_row() - column.values.count_missing();
            summary.schema.insert(column.name.clone(), kind);
            summary.present.insert(column.name.clone(), present as u64);
        }
        if let Truth::Labels(labels) = truth {
            let mut counts = HashMap::new();
            labels.iter().for_each(|label| *counts.entry(label).or_insert(0) += 1);
            summary.labels = counts.into_iter().map(|(label, rows)| (label.into(), rows)).collect();
        }
        Ok(summary)
    }

    /// No rows, but the shape of some.
    pub fn shaped(task: Task, schema: Schema, labels: &[String]) -> Self {
        let labels = labels.iter().map(|label| (label.clone(), 0)).collect();
        Self { task: Some(task), schema, labels, ..Self::default() }
    }

    /// Adds rows that [`Declaration::admit`] has let through.
    pub fn add(&mut self, other: &Self) {
        fn add_counts(totals: &mut BTreeMap<String, u64>, counts: &BTreeMap<String, u64>) {
            counts.iter().for_each(|(key, count)| *totals.entry(key.clone()).or_default() += count);
        }
        self.rows += other.rows;
        self.task = self.task.or(other.task);
        self.schema.extend(other.schema.clone());
        add_counts(&mut self.labels, &other.labels);
        add_counts(&mut self.present, &other.present);
    }

    /// Checks that there is something in them to learn from.
    pub fn check_has_columns(&self) -> Result<(), Invalid> {
        if !self.schema.is_empty() {
            return Ok(());
        }
        let lacking = if self.rows == 0 { "there are none" } else { "they have no columns" };
        let problem = format!("{lacking}; send rows with `values`, `sparse`, `text` or `fields`");
        Err(Invalid::field("rows", problem))
    }

    pub fn check_size(&self, limits: &Limits) -> Result<()> {
        limits.columns.check(self.schema.len())?;
        limits.width.check(self.schema.values().map(|kind| kind.width()).sum())?;
        limits.classes.check(self.labels.len())
    }

    pub fn missing(&self) -> MissingCounts {
        let missing = |(name, kind): (&String, &Kind)| {
            let present = self.present.get(name).copied().unwrap_or_default();
            let missing = self.rows * kind.values_per_row() as u64 - present;
            (missing > 0).then(|| (name.clone(), missing))
        };
        self.schema.iter().filter_map(missing).collect()
    }
}

/// What was fixed when a model was created. An empty part is left to the uploads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Declaration {
    pub task: Option<Task>,
    pub schema: Schema,
    pub roles: BTreeMap<String, Role>,
    pub labels: BTreeSet<String>,
}

impl Declaration {
    pub fn new(
        task: Option<Task>,
        columns: Vec<(String, Kind, Option<Role>)>,
        labels: Vec<String>,
        limits: &Limits,
    ) -> Result<Self> {
        limits.columns.check(columns.len())?;
        limits.classes.check(labels.len())?;
        let mut declared = Self { task, labels: labels.into_iter().collect(), ..Self::default() };
        for label in &declared.labels {
            check_name(label)
                .map_err(|problem| Invalid::field("labels", format!("one {problem}")))?;
            declared.task.get_or_insert(Task::Classification).admit(Task::Classification)?;
        }
        for (name, kind, role) in columns {
            let invalid = |problem: &str| Invalid::column(&name, problem);
            check_name(&name).map_err(|problem| invalid(&format!("its name {problem}")))?;
            kind.check(&name, limits)?;
            if role.is_some() && kind != Kind::String {
                refuse!(invalid("only a string column has a role"));
            }
            if declared.schema.insert(name.clone(), kind).is_some() {
                refuse!(invalid("appears twice; give each column its own name"));
            }
            declared.roles.extend(role.map(|role| (name, role)));
        }
        limits.width.check(declared.schema.values().map(|kind| kind.width()).sum())?;
        Ok(declared)
    }

    /// Checks that `new` rows may join the `stored` ones.
    pub fn admit(&self, stored: &Summary, new: &Summary) -> Result<(), Invalid> {
        if let (Some(task), Some(sent)) = (self.task.or(stored.task), new.task) {
            task.admit(sent)?;
        }
        for (name, &sent) in &new.schema {
            match self.schema.get(name).or(stored.schema.get(name)) {
                Some(kind) => kind.admit(name, sent)?,
                None if self.schema.is_empty() => {}
                None => {
                    let known = list_quoted(self.schema.keys());
                    return Err(Invalid::column(
                        name,
                        format!("is not declared; send only {known}"),
                    ));
                }
            }
        }
        let mut labels =
            new.labels.keys().filter(|label| !stored.labels.contains_key(*label)).peekable();
        if self.labels.is_empty() && labels.peek().is_some() {
            return check_spellings(stored.labels.keys().chain(labels));
        }
        labels.find(|label| !self.labels.contains(*label)).map_or(Ok(()), |label| {
            let known = list_quoted(&self.labels);
            Err(Invalid::label(label, format!("is not declared; send only {known}")))
        })
    }
}
