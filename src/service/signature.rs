//! What a state takes and gives, for callers who send numbers by position.

use std::sync::Arc;

use super::model::Model;
use crate::data::{Kind, Schema, Task, natural_order};
use crate::error::Result;
use crate::live::State;
use crate::store::ModelRecord;

pub struct Signature {
    pub task: Task,
    pub classes: usize,
    pub has_probabilities: bool,
    schema: Schema,
    order: Arc<Vec<String>>,
    record: Arc<ModelRecord>,
}

impl Signature {
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Whether the model has ever had such a column, though this state may not read it.
    pub fn has_had(&self, name: &String) -> bool {
        let record = &self.record;
        [&self.schema, &record.declared.schema, &record.samples.schema]
            .iter()
            .any(|schema| schema.contains_key(name))
            || self.order.contains(name)
    }

    /// In the order of the file that it was trained on, and else by name.
    pub fn columns(&self) -> Vec<(&String, Kind)> {
        let mut columns: Vec<_> =
            self.order.iter().filter_map(|name| Some((name, *self.schema.get(name)?))).collect();
        if columns.len() != self.schema.len() {
            columns = self.schema.iter().map(|(name, &kind)| (name, kind)).collect();
            columns.sort_by(|a, b| natural_order(a.0, b.0));
        }
        columns
    }
}

pub async fn of(model: &Arc<Model>, number: Option<u32>) -> Result<Signature> {
    if let Some(signature) = model.read_now(number, |state| describe(model.record(), state)) {
        return Ok(signature);
    }
    model.read(number, |model, reading| Ok(describe(model.record(), reading.state()))).await
}

/// Holding on to the encoder, and not a copy of its schema, would make Learn copy it.
fn describe(record: Arc<ModelRecord>, state: &State) -> Signature {
    let predictor = state.predictor();
    Signature {
        task: predictor.head.task(),
        classes: predictor.head.classes().len(),
        has_probabilities: predictor.calibration.is_some(),
        schema: predictor.encoder.schema().clone(),
        order: match &record.file_layout {
            Some(layout) if state.version == 0 => Arc::new(layout.columns.clone()),
            _ => state.column_order.clone(),
        },
        record,
    }
}
