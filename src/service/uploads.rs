//! Storing, listing and deleting uploads.

use std::sync::Arc;
use std::time::SystemTime;

use super::model::Model;
use super::page::{Page, PageRequest};
use super::published::Published;
use super::writer::{Edit, Writer};
use crate::data::{Batch, FileLayout, Summary};
use crate::error::{Error, Result, quote, refuse};
use crate::store::{RequestId, SegmentState, SegmentWriter, Table, UploadRecord};

/// What the first message of an upload says.
pub struct UploadHeader {
    pub request_id: Option<RequestId>,
    pub file_layout: Option<FileLayout>,
}

/// An upload under way. Dropping it stores nothing.
pub struct OpenUpload {
    model: Arc<Model>,
    header: UploadHeader,
    summary: Summary,
    content_hash: u64,
    segment: SegmentWriter,
}

impl OpenUpload {
    pub fn rows(&self) -> usize {
        self.summary.rows as usize
    }

    pub fn append(&mut self, batch: &Batch) -> Result<()> {
        if batch.rows() == 0 {
            return Ok(());
        }
        let (record, new) = (self.model.record(), Summary::of(batch)?);
        record
            .admit(&new)
            .and_then(|()| record.declared.admit(&self.summary, &new))
            .map_err(|fault| batch.locate(fault))?;
        self.summary.add(&new);
        self.summary.check_size(&self.model.context.limits)?;
        if self.header.request_id.is_some() {
            self.content_hash = self.content_hash.wrapping_add(batch.content_hash());
        }
        self.segment.append(batch)
    }
}

pub async fn begin(model: &Arc<Model>, header: UploadHeader) -> Result<OpenUpload> {
    if let Some(layout) = &header.file_layout {
        layout.check(&model.context.limits)?;
    }
    let segment = model.offload(|model| model.context.store.new_segment()).await?;
    let (model, summary) = (model.clone(), Summary::default());
    Ok(OpenUpload { model, header, summary, content_hash: 0, segment })
}

pub async fn commit(upload: OpenUpload) -> Result<UploadRecord> {
    let OpenUpload { model, header, summary, content_hash, segment } = upload;
    summary.check_has_columns()?;
    let UploadHeader { request_id, file_layout } = header;
    // The long sync is not the writer's. Posting from its thread leaves no gap for the caller to leave in.
    let posted = model.offload(move |model| {
        let upload = UploadRecord {
            id: 0,
            created: SystemTime::now(),
            request_id,
            summary,
            column_order: Arc::new(
                file_layout.iter().flat_map(|layout| layout.columns.clone()).collect(),
            ),
            content_hash,
            segment: segment.finish()?,
            learned_rows_before: 0,
        };
        Ok(model.write(|writer| add(writer, upload, file_layout)))
    });
    posted.await?.await
}

fn add(
    writer: &mut Writer,
    mut upload: UploadRecord,
    layout: Option<FileLayout>,
) -> Result<UploadRecord> {
    let model = writer.model.clone();
    let discard = || model.context.store.discard(upload.segment.id);
    let mut edit = writer.edit().or_else(|error| discard().and(Err(error)))?;
    match admit(&mut edit, &upload) {
        Ok(None) => {}
        Ok(Some(first)) => return discard().and(Ok(first)),
        Err(refusal) => return discard().and(Err(refusal)),
    }
    edit.record.last_upload += 1;
    upload.id = edit.record.last_upload;
    upload.learned_rows_before = edit.record.log.rows;
    edit.record.file_layout = layout.or(edit.record.file_layout.take());
    edit.change.put(model.tables.uploads().at(upload.id), &upload)?;
    if let Some(request_id) = &upload.request_id {
        edit.change.put(model.tables.upload_receipts().at(request_id), &upload.id)?;
    }
    edit.commit_with_segment(upload.segment.id)?;
    model.context.monitor.count_rows("uploaded", upload.summary.rows as usize);
    Ok(upload)
}

/// Checks again, since other uploads may have been committed meanwhile. For a retry, it returns the
/// first upload.
fn admit(edit: &mut Edit, upload: &UploadRecord) -> Result<Option<UploadRecord>> {
    if let Some(request_id) = &upload.request_id
        && let Some(first) = with_request_id(&edit.model, request_id)?
    {
        if first.content_hash == upload.content_hash {
            return Ok(Some(first));
        }
        refuse!(Error::AlreadyExists(format!(
            "the request id {} belongs to upload {}, which has other rows; use a new id",
            quote(request_id.as_str()),
            first.id
        )));
    }
    edit.record.admit(&upload.summary)?;
    edit.record.samples.add(&upload.summary);
    edit.record.samples.check_size(&edit.model.context.limits)?;
    Ok(None)
}

fn with_request_id(model: &Published, id: &RequestId) -> Result<Option<UploadRecord>> {
    let receipt = model.context.store.records.get(&model.tables.upload_receipts().at(id))?;
    match receipt.map(|upload| model.upload(upload)) {
        // It is still being committed, or has just been deleted.
        Some(Err(Error::NotFound(_))) => Ok(None),
        found => found.transpose(),
    }
}

pub async fn list(
    model: &Arc<Model>,
    request_id: Option<RequestId>,
    page: PageRequest,
) -> Result<Page<UploadRecord>> {
    model
        .offload(move |model| {
            let id = |upload: &UploadRecord| upload.id;
            if let Some(wanted) = request_id {
                return page.collect(with_request_id(model, &wanted)?.map(Ok).into_iter(), id);
            }
            let last = model.record().last_upload;
            let is_published =
                |upload: &Result<UploadRecord>| !matches!(upload, Ok(new) if new.id > last);
            let stored =
                model.context.store.records.forwards(model.tables.uploads(), page.previous()?);
            page.collect(stored.take_while(is_published), id)
        })
        .await
}

pub async fn delete(model: &Arc<Model>, id: u32) -> Result<()> {
    model.write(move |writer| remove(&mut writer.edit_ignoring_log()?, id)).await
}

fn remove(edit: &mut Edit, id: u32) -> Result<()> {
    let model = edit.model.clone();
    let (upload, context) = (model.upload(id)?, &model.context);
    let jobs = context.jobs.of(edit.record.id);
    if let Some(job) = jobs.iter().find(|job| job.record().uploads.contains(&id)) {
        let job = job.id;
        refuse!(Error::NotReady(format!("job {job} reads upload {id}; wait for it or cancel it")));
    }
    // Summed afresh, so that columns and labels that only it had are forgotten.
    edit.record.samples = Summary::default();
    for other in context.store.records.forwards(model.tables.uploads(), None) {
        let other = other?;
        if other.id != id {
            edit.record.samples.add(&other.summary);
        }
    }
    edit.change.erase();
    edit.change.remove(model.tables.uploads().at(id));
    edit.change.put(Table::segments().at(upload.segment.id), &SegmentState::Deleted)?;
    if let Some(request_id) = &upload.request_id {
        edit.change.remove(model.tables.upload_receipts().at(request_id));
    }
    edit.commit()?;
    context.prepared.forget(edit.record.id);
    context.store.erase_segments(&[upload.segment.id])
}
