//! Stores how a job ended, and then shows it.

use super::active_job::ActiveJob;
use super::context::Context;
use super::retention;
use super::writer::Edit;
use crate::error::Result;
use crate::store::{JobRecord, JobState, Table};

/// Commits an edit together with the job's end. A job whose end cannot be stored stays active, and
/// shows that end, until it can be.
pub fn finish(edit: &mut Edit, job: &ActiveJob, state: JobState) -> Result<()> {
    let mut record = job.close(state);
    let mut stored = store(edit, &record);
    if let (Err(error), JobState::Succeeded { .. }) = (&stored, &record.state) {
        record.state = JobState::failed(error);
        edit.undo();
        stored = store(edit, &record);
    }
    if stored.is_ok() {
        retire(&edit.model.context, job, record)
    } else {
        job.publish(record)
    }
    stored
}

fn store(edit: &mut Edit, job: &JobRecord) -> Result<()> {
    edit.change.is_urgent = !matches!(job.state, JobState::Succeeded { .. });
    edit.change.remove(Table::unfinished_jobs().at(job.id));
    edit.change.put(edit.model.tables.jobs().at(job.place.turn), job)?;
    retention::prune(edit)?;
    edit.commit()
}

/// Shows an end that is on disk.
pub fn retire(context: &Context, job: &ActiveJob, record: JobRecord) {
    context.jobs.remove(job.id);
    context.monitor.job_ended(&record);
    job.publish(record);
}
