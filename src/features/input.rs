//! What can be binned or paired: a number column, one position of a vector, or a category column.

use serde::{Deserialize, Serialize};

use super::{Feature, FeatureSpec, Part};
use crate::data::{Batch, Kind, Role, Schema, Values, natural_order};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub column: String,
    kind: Kind,
    position: usize,
}

impl Input {
    /// Every string column must have its role in the spec.
    pub fn all(schema: &Schema, spec: &FeatureSpec) -> Vec<Self> {
        let mut columns: Vec<_> =
            schema.iter().filter(|(name, _)| !spec.ignored.contains(*name)).collect();
        columns.sort_by(|a, b| natural_order(a.0, b.0));
        let inputs = |(name, &kind): (&String, &Kind)| {
            let (column, is_category) =
                (name.clone(), spec.roles.get(name) == Some(&Role::Category));
            let count = if is_category { 1 } else { kind.width() };
            (0..count).map(move |position| Self { column: column.clone(), kind, position })
        };
        columns.into_iter().flat_map(inputs).collect()
    }

    pub(super) fn fits(&self, schema: &Schema) -> bool {
        schema.get(&self.column) == Some(&self.kind) && self.position < self.kind.values_per_row()
    }

    /// Its column, unless the batch has one of another kind, which encoding refuses.
    pub(super) fn values<'a>(&self, batch: &'a Batch) -> Option<&'a Values> {
        batch.column(&self.column).filter(|values| values.kind() == self.kind)
    }

    pub fn is_number(&self) -> bool {
        self.kind != Kind::String
    }

    /// "age", or "values[3]".
    pub fn name(&self) -> String {
        self.feature().to_string()
    }

    pub(super) fn feature(&self) -> Feature {
        let part = if let Kind::Vector(_) = self.kind {
            Part::Position(self.position)
        } else {
            Part::Whole
        };
        Feature { column: self.column.clone(), part }
    }

    #[inline]
    pub(super) fn number(&self, values: Option<&Values>, row: usize) -> f64 {
        values
            .and_then(Values::dense)
            .map_or(f64::NAN, |numbers| numbers.get(row * self.kind.width() + self.position))
    }
}
