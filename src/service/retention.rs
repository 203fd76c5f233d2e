//! Removing versions and jobs, and the opt-in limit on how many a model keeps.

use std::sync::Arc;

use super::model::Model;
use super::writer::Edit;
use crate::error::Result;
use crate::store::{Change, JobRecord, ModelTables, Retention, Table};

pub async fn set(model: &Arc<Model>, retention: Retention) -> Result<()> {
    model
        .write(move |writer| {
            let mut edit = writer.edit_ignoring_log()?;
            edit.record.retention = retention;
            prune(&mut edit)?;
            edit.change.is_urgent = true;
            if !edit.to_forget.is_empty() {
                edit.change.erase();
            }
            edit.commit()
        })
        .await
}

/// Adds to an edit the removal of all but the newest, sparing what is in use.
pub(super) fn prune(edit: &mut Edit) -> Result<()> {
    let (Retention { versions, jobs }, model) = (edit.record.retention, edit.model.clone());
    let records = &model.context.store.records;
    if let Some(kept) = versions {
        let being_added = edit.record.last_version - model.record().last_version;
        let newest_first = records.backwards(model.tables.versions(), None);
        for version in newest_first.skip((kept.get() - being_added) as usize) {
            let number = version?.number;
            if use_of_version(edit, number).is_none() {
                remove_version(edit, number);
            }
        }
    }
    if let Some(kept) = jobs {
        for job in records.backwards(model.tables.jobs(), None).skip(kept.get() as usize) {
            let job = job?;
            if job.state.is_finished() {
                remove_job(&mut edit.change, &job);
            }
        }
    }
    Ok(())
}

/// Why a version must stay, if it must.
pub(super) fn use_of_version(edit: &Edit, number: u32) -> Option<String> {
    if edit.record.serving == Some(number) {
        return Some("is being served; serve another first".into());
    }
    let jobs = edit.model.context.jobs.of(edit.record.id);
    let job = jobs.iter().find(|job| job.record().spec.initial_version() == Some(number))?;
    Some(format!("is where job {} starts from; wait for it or cancel it", job.id))
}

pub(super) fn remove_version(edit: &mut Edit, number: u32) {
    edit.change.remove(edit.model.tables.weights().at(number));
    edit.change.remove(edit.model.tables.versions().at(number));
    edit.to_forget.push(number);
}

/// The job must have finished.
pub(super) fn remove_job(change: &mut Change, job: &JobRecord) {
    let tables = ModelTables(job.place.model);
    change.remove(Table::job_places().at(job.id));
    change.remove(tables.jobs().at(job.place.turn));
    change.clear(tables.events(job.place.turn));
    if let Some(request_id) = &job.request_id {
        change.remove(tables.job_receipts().at(request_id));
    }
}
