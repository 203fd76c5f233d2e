//! Format 1's records that held a spec or a predictor.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Deserialize;
use uuid::Uuid;

use super::predictor::Predictor;
use super::spec::Spec;
use crate::data::{FileLayout, Role, Schema};
use crate::live::{self, LearnSpec, Learner, Progress};
use crate::metrics::Metrics;
use crate::store::records::{self, JobPlace, JobState, RequestId};
use crate::store::{LogMark, LogRecord};

#[derive(Deserialize)]
pub struct Training {
    pub job: Uuid,
    spec: Spec,
    metrics: Metrics,
    validation: Option<Metrics>,
}

impl Training {
    pub fn convert(self) -> records::Training {
        let Self { job, spec, metrics, validation } = self;
        let spec =
            if metrics.classes.len() > 2 { spec.convert_multiclass() } else { spec.convert() };
        records::Training { job, spec, metrics, validation }
    }
}

#[derive(Deserialize)]
pub struct VersionRecord {
    number: u32,
    created: SystemTime,
    schema: Schema,
    roles: BTreeMap<String, Role>,
    classes: Vec<String>,
    feature_count: u64,
    has_probabilities: bool,
    pub training: Option<Training>,
    mark: LogMark,
}

impl VersionRecord {
    /// What it did not hold is as for a version that has seen every learned row.
    pub fn convert(self) -> records::VersionRecord {
        records::VersionRecord {
            number: self.number,
            created: self.created,
            schema: self.schema,
            roles: self.roles,
            classes: self.classes,
            feature_count: self.feature_count,
            has_probabilities: self.has_probabilities,
            training: self.training.map(Training::convert),
            column_order: Arc::default(),
            first_row_to_replay: self.mark.rows,
            mark: self.mark,
        }
    }
}

#[derive(Deserialize)]
pub struct JobRecord {
    id: Uuid,
    place: JobPlace,
    model_name: String,
    request_id: Option<RequestId>,
    spec: Spec,
    uploads: Vec<u32>,
    learned: Option<LogRecord>,
    mark: LogMark,
    column_order: Arc<Vec<String>>,
    promotes: bool,
    rows: u64,
    state: JobState,
    created: SystemTime,
    started: Option<SystemTime>,
    ended: Option<SystemTime>,
    crashes: u32,
    last_sequence: u64,
}

impl JobRecord {
    pub fn convert(self) -> records::JobRecord {
        records::JobRecord {
            id: self.id,
            place: self.place,
            model_name: self.model_name,
            request_id: self.request_id,
            spec: self.spec.convert(),
            uploads: self.uploads,
            learned: self.learned,
            mark: self.mark,
            column_order: self.column_order,
            promotes: self.promotes,
            rows: self.rows,
            state: self.state,
            created: self.created,
            started: self.started,
            ended: self.ended,
            crashes: self.crashes,
            last_sequence: self.last_sequence,
        }
    }
}

#[derive(Deserialize)]
pub struct JobReceipt {
    job: Uuid,
    spec: Spec,
    uploads: Vec<u32>,
    promotes: bool,
}

impl JobReceipt {
    pub fn convert(self) -> records::JobReceipt {
        let Self { job, spec, uploads, promotes } = self;
        let includes_learned_rows = uploads.is_empty();
        let order =
            records::JobOrder { spec: spec.convert(), uploads, includes_learned_rows, promotes };
        records::JobReceipt { job, order }
    }
}

#[derive(Deserialize)]
pub struct State {
    pub version: u32,
    learned_rows: u64,
    progress: Progress,
    predictor: Predictor,
}

impl State {
    pub fn convert(
        self,
        training: Option<&records::Training>,
    ) -> Result<live::State, &'static str> {
        Ok(live::State {
            version: self.version,
            column_order: self.predictor.column_order.clone(),
            learned_rows: self.learned_rows,
            progress: self.progress,
            learner: self.predictor.convert(training)?,
        })
    }
}

#[derive(Deserialize)]
pub struct Export {
    predictor: Predictor,
    training: Option<Training>,
    file_layout: Option<FileLayout>,
    learn_spec: LearnSpec,
}

impl Export {
    pub fn convert(self) -> Result<records::Export<Learner>, &'static str> {
        let training = self.training.map(Training::convert);
        Ok(records::Export {
            column_order: self.predictor.column_order.clone(),
            learner: self.predictor.convert(training.as_ref())?,
            training,
            file_layout: self.file_layout,
            learn_spec: self.learn_spec,
        })
    }
}
