//! Making or choosing a version. That can take seconds, so it is done beside the model's writer,
//! which is handed only the brief steps.
//!
//! A model has one such turn at a time. So during it the next version's number, what is served, what
//! is set aside and the log's file all stay as they are, and the log only grows.

use std::sync::Arc;
use std::time::SystemTime;

use super::context::offload;
use super::loaded::Loaded;
use super::model::Model;
use super::retention;
use super::writer::Edit;
use crate::data::Task;
use crate::error::Result;
use crate::live::State;
use crate::store::{LogMark, Staged, Training, VersionRecord};

pub struct VersionTurn {
    pub model: Arc<Model>,
}

/// A version whose weights are on disk, and that no record names yet.
pub struct NewVersion {
    record: VersionRecord,
    task: Task,
    weights: Staged,
}

/// Runs blocking work in a model's next turn. Once begun, it ends even if the caller goes away.
pub async fn take<T: Send + 'static>(
    model: &Arc<Model>,
    work: impl FnOnce(&VersionTurn) -> Result<T> + Send + 'static,
) -> Result<T> {
    let of_model = model.version_turn.clone().lock_owned().await;
    model.recovered_record().await?;
    let of_server = model.context.version_turns.clone().acquire_owned().await;
    let turn = VersionTurn { model: model.clone() };
    offload(move || {
        let _held = (of_model, of_server);
        turn.model.touch();
        // Whatever went wrong, the cause is plainer if the model has been deleted meanwhile.
        work(&turn).or_else(|error| {
            turn.model.write_blocking(|writer| writer.check_open()).and(Err(error))
        })
    })
    .await
}

impl VersionTurn {
    /// Has the writer take a step, and waits for it.
    pub fn on_writer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Edit) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.model.write_blocking(|writer| work(&mut writer.edit()?))
    }

    /// Gives a state the next number, and writes its weights.
    pub fn stage(&self, loaded: &mut Loaded, training: Option<Training>) -> Result<NewVersion> {
        let model = &self.model;
        loaded.state.version = model.record().last_version + 1;
        let key = model.tables.weights().at(loaded.state.version);
        let weights =
            model.context.store.records.stage(key, &loaded.state.learner, loaded.bytes())?;
        let record = VersionRecord { training, ..describe(&loaded.state) };
        Ok(NewVersion { record, task: loaded.state.predictor().head.task(), weights })
    }

    /// Stores a version that no job made, and may serve it exactly as it is.
    pub fn add_given(
        &self,
        state: State,
        training: Option<Training>,
        promotes: bool,
        also: impl FnOnce(&mut Edit) + Send + 'static,
    ) -> Result<VersionRecord> {
        let shape = state.predictor().shape();
        self.model.record().admit(&shape)?;
        let mut loaded = Loaded::new(&self.model.context, state);
        let version = self.stage(&mut loaded, training)?;
        self.on_writer(move |edit| {
            edit.record.admit(&shape)?;
            let turn = edit.next_turn();
            let version = version.add_to(edit, edit.record.log.mark(), edit.record.log.rows)?;
            if promotes {
                edit.serve_exactly(loaded, turn);
            }
            also(edit);
            retention::prune(edit)?;
            edit.commit()?;
            Ok(version)
        })
    }
}

impl NewVersion {
    pub fn add_to(
        self,
        edit: &mut Edit,
        mark: LogMark,
        first_row_to_replay: u64,
    ) -> Result<VersionRecord> {
        let version = VersionRecord { mark, first_row_to_replay, ..self.record };
        edit.change.complete(self.weights);
        edit.change.put(edit.model.tables.versions().at(version.number), &version)?;
        edit.record.last_version = version.number;
        edit.record.column_order = version.column_order.clone();
        edit.record.declared.task = Some(self.task);
        Ok(version)
    }
}

pub fn describe(state: &State) -> VersionRecord {
    let predictor = state.predictor();
    VersionRecord {
        number: state.version,
        created: SystemTime::now(),
        schema: predictor.encoder.schema().clone(),
        roles: predictor.encoder.roles(),
        classes: predictor.head.classes().to_vec(),
        feature_count: predictor.encoder.feature_count() as u64,
        has_probabilities: predictor.calibration.is_some(),
        training: None,
        column_order: state.column_order.clone(),
        mark: LogMark::default(),
        first_row_to_replay: 0,
    }
}
