//! What is stored about models, uploads, jobs and versions.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{LogMark, LogRecord};
use crate::data::{Declaration, FileLayout, Role, Schema, Summary, Task};
use crate::error::{Error, Invalid};
use crate::live::LearnSpec;
use crate::metrics::Metrics;
use crate::search::{Report, Spec};
use crate::train::{Epoch, Trial};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelRecord {
    pub id: Uuid,
    pub name: String,
    pub created: SystemTime,
    pub declared: Declaration,
    /// All its uploads together.
    pub samples: Summary,
    pub file_layout: Option<FileLayout>,
    /// That of its newest version.
    #[serde(default)]
    pub column_order: Arc<Vec<String>>,
    pub serving: Option<u32>,
    /// The turn of whatever chose the served version. Only a later turn may displace it.
    pub serving_turn: u64,
    /// Each job, and each call that chooses the served version, takes the next turn.
    pub last_turn: u64,
    pub last_upload: u32,
    pub last_version: u32,
    pub learn_spec: LearnSpec,
    pub retention: Retention,
    pub log: LogRecord,
}

impl ModelRecord {
    pub fn task(&self) -> Option<Task> {
        self.declared.task.or(self.samples.task)
    }

    /// The declared columns, or else those of its samples.
    pub fn schema(&self) -> Schema {
        let parts = [&self.declared.schema, &self.samples.schema, &self.log.summary.schema];
        parts.into_iter().flatten().map(|(name, &kind)| (name.clone(), kind)).collect()
    }

    /// Checks that rows may join its uploaded and its learned ones.
    pub fn admit(&self, new: &Summary) -> Result<(), Invalid> {
        [&self.samples, &self.log.summary]
            .into_iter()
            .try_for_each(|stored| self.declared.admit(stored, new))
    }
}

/// How many of the newest to keep; all if `None`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Retention {
    pub versions: Option<NonZeroU32>,
    pub jobs: Option<NonZeroU32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServingReceipt {
    pub version: u32,
    pub set_aside: u64,
}

/// Makes a call safe to retry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestId(String);

impl RequestId {
    /// `None` for an empty one.
    pub fn new(id: String) -> Result<Option<Self>, Invalid> {
        if id.len() > 128 {
            return Err(Invalid::field("request_id", "is over 128 bytes long; shorten it"));
        }
        Ok((!id.is_empty()).then_some(Self(id)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UploadRecord {
    pub id: u32,
    pub created: SystemTime,
    pub request_id: Option<RequestId>,
    pub summary: Summary,
    /// The columns of the file that it came from, if that is known.
    pub column_order: Arc<Vec<String>>,
    /// With a request id, a hash of the rows that tells a retry from a mistake.
    pub content_hash: u64,
    pub segment: Segment,
    /// How many rows the model had ever learned when it was stored.
    #[serde(default)]
    pub learned_rows_before: u64,
}

/// A finished segment file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub id: Uuid,
    pub bytes: u64,
    pub index_offset: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum SegmentState {
    Live,
    /// The user has deleted it, but its file may remain.
    Deleted,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: Uuid,
    pub place: JobPlace,
    pub model_name: String,
    pub request_id: Option<RequestId>,
    pub spec: Spec,
    pub uploads: Vec<u32>,
    /// The log as it was when the job was accepted, if it trains on the learned rows.
    pub learned: Option<LogRecord>,
    pub mark: LogMark,
    pub column_order: Arc<Vec<String>>,
    pub promotes: bool,
    pub rows: u64,
    pub state: JobState,
    pub created: SystemTime,
    pub started: Option<SystemTime>,
    pub ended: Option<SystemTime>,
    /// How many times the server has died, and not merely stopped, while it ran.
    pub crashes: u32,
    /// Once it has finished, the sequence number of its last event, which is this record.
    pub last_sequence: u64,
}

impl JobRecord {
    /// The first learned row that its version is taught. Earlier ones were either among its samples
    /// or are older than those, and may well be out of date.
    pub fn first_row_to_replay(&self, uploads: &[UploadRecord]) -> u64 {
        match &self.learned {
            Some(log) => log.rows,
            None => uploads.iter().map(|upload| upload.learned_rows_before).max().unwrap_or(0),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JobPlace {
    pub model: Uuid,
    pub turn: u64,
}

/// What a job is asked to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobOrder {
    pub spec: Spec,
    /// Ascending, or empty for all.
    pub uploads: Vec<u32>,
    pub includes_learned_rows: bool,
    pub promotes: bool,
}

/// What was asked for under a request id.
#[derive(Debug, Serialize, Deserialize)]
pub struct JobReceipt {
    pub job: Uuid,
    pub order: JobOrder,
}

/// What became of the learned rows that a job did not train on, when its version was served.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Replay {
    pub replayed_rows: u64,
    /// Those that were learned before its newest upload.
    pub skipped_rows: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum JobState {
    Queued,
    Running,
    Succeeded {
        version: u32,
        promoted: bool,
        report: Report,
        #[serde(default)]
        replay: Replay,
    },
    Failed {
        message: String,
        cause: Failure,
    },
    Cancelled,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Failure {
    Diverged,
    Damaged,
    Exhausted,
    Other,
}

impl JobState {
    pub fn failed(error: &Error) -> Self {
        let cause = match error {
            Error::Diverged { .. } => Failure::Diverged,
            Error::Damaged(_) => Failure::Damaged,
            Error::OverLimit(_) | Error::Busy(_) | Error::DiskFull => Failure::Exhausted,
            _ => Failure::Other,
        };
        Self::Failed { message: error.disclose(), cause }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Succeeded { .. } => "succeeded",
            Self::Failed { .. } => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn is_finished(&self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventRecord {
    pub sequence: u64,
    pub event: Event,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    Epoch(Epoch),
    Progress { epoch: Option<u32>, fraction: f64 },
    Note(String),
    Trial(Trial),
}

/// What can be said about a version without loading its weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VersionRecord {
    pub number: u32,
    pub created: SystemTime,
    pub schema: Schema,
    pub roles: BTreeMap<String, Role>,
    pub classes: Vec<String>,
    pub feature_count: u64,
    pub has_probabilities: bool,
    pub training: Option<Training>,
    /// The order in which it takes columns that are sent by position.
    pub column_order: Arc<Vec<String>>,
    /// Where a rollback to it returns to.
    pub mark: LogMark,
    /// It is taught the learned rows from this one on, unless it is served exactly.
    pub first_row_to_replay: u64,
}

/// How a job or a merge made a version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Training {
    /// Nil after a merge, which has no training metrics either.
    pub job: Uuid,
    pub spec: Spec,
    pub metrics: Metrics,
    pub validation: Option<Metrics>,
}

/// What an exported file holds. `L` is a learner, or a reference to one.
#[derive(Serialize, Deserialize)]
pub struct Export<L> {
    pub learner: L,
    pub column_order: Arc<Vec<String>>,
    pub training: Option<Training>,
    pub file_layout: Option<FileLayout>,
    pub learn_spec: LearnSpec,
}
