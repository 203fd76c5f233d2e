//! What is stored about models, uploads, jobs and versions.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::data::{Declaration, FileLayout, Role, Schema, Summary, Task};
use crate::error::Invalid;
use crate::learn::{Epoch, Metrics, Report, Spec, Trial};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelRecord {
    pub id: Uuid,
    pub name: String,
    pub created: SystemTime,
    pub declared: Declaration,
    /// All its uploads together.
    pub samples: Summary,
    pub file_layout: Option<FileLayout>,
    pub serving: Option<u32>,
    /// The turn of whatever chose the served version. Only a later turn may displace it.
    pub serving_turn: u64,
    /// Each job, and each call that chooses the served version, takes the next turn.
    pub last_turn: u64,
    pub last_upload: u32,
    pub last_version: u32,
}

impl ModelRecord {
    pub fn task(&self) -> Option<Task> {
        self.declared.task.or(self.samples.task)
    }

    pub fn schema(&self) -> &Schema {
        if self.declared.schema.is_empty() { &self.samples.schema } else { &self.declared.schema }
    }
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
    /// With a request id, a hash of the rows that tells a retry from a mistake.
    pub content_hash: u64,
    pub segment: Segment,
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

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JobPlace {
    pub model: Uuid,
    pub turn: u64,
}

/// What was asked for under a request id.
#[derive(Debug, Serialize, Deserialize)]
pub struct JobReceipt {
    pub job: Uuid,
    pub spec: Spec,
    pub uploads: Vec<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum JobState {
    Queued,
    Running,
    Succeeded { version: u32, promoted: bool, report: Report },
    Failed { message: String, diverged: bool },
    Cancelled,
}

impl JobState {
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
}

/// How a job made a version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Training {
    pub job: Uuid,
    pub spec: Spec,
    pub metrics: Metrics,
    pub validation: Option<Metrics>,
}
