//! Jobs and their events.

use uuid::Uuid;

use super::timestamp;
use crate::error::{Error, Invalid, Result, quote};
use crate::proto as pb;
use crate::proto::watch_job_response::Event as SentEvent;
use crate::service::{
    Event, Failure, JobOrder, JobRecord, JobRef, JobRequest, JobState, RequestId, Watched,
};
use crate::train::{Convergence, Epoch, StopReason, Trial};

pub(crate) fn job_id(id: &str) -> Result<Uuid> {
    if id.is_empty() {
        return Err(Invalid::field("id", "is missing; send the job's id").into());
    }
    Uuid::parse_str(id).map_err(|_| Error::NotFound(format!("there is no job {}", quote(id))))
}

pub(crate) fn job_ref(id: &str, model: String) -> Result<JobRef> {
    if id.is_empty() && !model.is_empty() {
        Ok(JobRef::LatestOf(model))
    } else {
        job_id(id).map(JobRef::Id)
    }
}

impl TryFrom<pb::StartJobRequest> for JobRequest {
    type Error = Invalid;

    fn try_from(request: pb::StartJobRequest) -> Result<Self, Invalid> {
        let mut uploads = request.upload_ids;
        uploads.sort_unstable();
        uploads.dedup();
        Ok(Self {
            model: request.model,
            order: JobOrder {
                spec: request.spec.unwrap_or_default().try_into()?,
                includes_learned_rows: request.include_learned_rows.unwrap_or(uploads.is_empty()),
                uploads,
                promotes: request.promote.unwrap_or(true),
            },
            request_id: RequestId::new(request.request_id)?,
        })
    }
}

impl pb::Job {
    /// Without the parts that can be large.
    pub(crate) fn brief(record: &JobRecord) -> Self {
        let mut job = Self {
            id: record.id.to_string(),
            model: record.model_name.clone(),
            rows: record.rows,
            create_time: timestamp(record.created),
            start_time: record.started.and_then(timestamp),
            end_time: record.ended.and_then(timestamp),
            ..Self::default()
        };
        let state = match &record.state {
            JobState::Queued => pb::JobState::Queued,
            JobState::Running => pb::JobState::Running,
            JobState::Cancelled => pb::JobState::Cancelled,
            JobState::Failed { message, cause } => {
                job.message = message.clone();
                job.set_stop_reason(match cause {
                    Failure::Diverged => pb::StopReason::Diverged,
                    Failure::Damaged => pb::StopReason::DataLoss,
                    Failure::Exhausted => pb::StopReason::ResourceExhausted,
                    Failure::Other => pb::StopReason::Unspecified,
                });
                pb::JobState::Failed
            }
            JobState::Succeeded { version, promoted, report, replay } => {
                job.replayed_rows = replay.replayed_rows;
                job.skipped_rows = replay.skipped_rows;
                (job.version, job.promoted) = (Some(*version), Some(*promoted));
                (job.epochs, job.message) = (report.epochs, report.message.clone());
                job.convergence = report.convergence.map(Into::into);
                job.set_stop_reason(report.stop_reason.into());
                pb::JobState::Succeeded
            }
        };
        Self { state: state.into(), ..job }
    }

    pub(crate) fn full(record: &JobRecord) -> Self {
        Self {
            spec: Some((&record.spec).into()),
            upload_ids: record.uploads.clone(),
            ..Self::brief(record)
        }
    }
}

impl From<StopReason> for pb::StopReason {
    fn from(reason: StopReason) -> Self {
        match reason {
            StopReason::Converged => Self::Converged,
            StopReason::MaxEpochs => Self::MaxEpochs,
            StopReason::Plateau => Self::Plateau,
            StopReason::Validation => Self::Validation,
            StopReason::Diverged => Self::Diverged,
        }
    }
}

impl From<Convergence> for pb::Convergence {
    fn from(Convergence { updates, radius, margin, bound }: Convergence) -> Self {
        Self { updates: Some(updates), radius: Some(radius), margin: Some(margin), bound }
    }
}

impl From<(u64, Watched)> for pb::WatchJobResponse {
    fn from((sequence, watched): (u64, Watched)) -> Self {
        let event = match watched {
            Watched::Event(Event::Epoch(Epoch { number, mistakes, loss, validation })) => {
                SentEvent::Epoch(pb::Epoch { number, mistakes, loss: Some(loss), validation })
            }
            Watched::Event(Event::Progress { epoch, fraction }) => {
                SentEvent::Progress(pb::Progress { epoch, fraction: Some(fraction) })
            }
            Watched::Event(Event::Trial(Trial { description, metric, value, kept })) => {
                SentEvent::Trial(pb::Trial {
                    description,
                    metric: pb::Metric::encode(Some(metric)),
                    value: Some(value),
                    kept: Some(kept),
                })
            }
            Watched::Event(Event::Note(note)) => SentEvent::Note(note),
            Watched::Finished(job) => SentEvent::Job(pb::Job::full(&job)),
        };
        Self { sequence, event: Some(event) }
    }
}
