//! Storing, listing and deleting uploads.

use std::sync::Arc;
use std::time::SystemTime;

use super::model::{Edit, Model};
use super::{Page, PageRequest, Service};
use crate::data::{Batch, FileLayout, Summary};
use crate::error::{Error, Result, quote, refuse};
use crate::store::{RequestId, SegmentState, SegmentWriter, Table, UploadRecord};

/// What the first message of an upload says.
pub struct UploadHeader {
    pub model: String,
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
        self.summary.check_size()?;
        if self.header.request_id.is_some() {
            self.content_hash = self.content_hash.wrapping_add(batch.content_hash());
        }
        self.segment.append(batch)
    }
}

enum Admission<'a> {
    New(Box<Edit<'a>>),
    RetryOf(Box<UploadRecord>),
}

impl Service {
    pub fn begin_upload(&self, header: UploadHeader) -> Result<OpenUpload> {
        header.file_layout.iter().try_for_each(FileLayout::check)?;
        let (model, segment) = (self.model(&header.model)?, self.store.new_segment()?);
        Ok(OpenUpload { model, header, summary: Summary::default(), content_hash: 0, segment })
    }

    pub fn commit_upload(&self, upload: OpenUpload) -> Result<UploadRecord> {
        let OpenUpload { model, header, summary, content_hash, segment } = upload;
        summary.check_has_columns()?;
        // The long sync comes before the lock, so that other writers need not wait for it.
        let (created, request_id) = (SystemTime::now(), header.request_id);
        let mut upload = UploadRecord {
            id: 0,
            created,
            request_id,
            summary,
            column_order: Arc::new(
                header.file_layout.iter().flat_map(|layout| layout.columns.clone()).collect(),
            ),
            content_hash,
            segment: segment.finish()?,
            learned_rows_before: 0,
        };
        let mut edit = match self.admit_upload(&model, &upload) {
            Ok(Admission::New(edit)) => edit,
            Ok(Admission::RetryOf(first)) => {
                return self.store.discard(upload.segment.id).and(Ok(*first));
            }
            Err(refusal) => return self.store.discard(upload.segment.id).and(Err(refusal)),
        };
        edit.record.last_upload += 1;
        upload.id = edit.record.last_upload;
        upload.learned_rows_before = edit.record.log.rows;
        edit.record.file_layout = header.file_layout.or(edit.record.file_layout.take());
        edit.change.put(model.tables.uploads().at(upload.id), &upload)?;
        if let Some(request_id) = &upload.request_id {
            edit.change.put(model.tables.upload_receipts().at(request_id), &upload.id)?;
        }
        edit.commit_with_segment(&self.store, upload.segment.id)?;
        self.monitor.count_rows("uploaded", upload.summary.rows as usize);
        Ok(upload)
    }

    /// Checks again under the lock, since other uploads may have been committed meanwhile.
    fn admit_upload<'a>(&self, model: &'a Model, upload: &UploadRecord) -> Result<Admission<'a>> {
        let mut edit = model.edit(&self.store)?;
        if let Some(request_id) = &upload.request_id
            && let Some(first) = self.upload_with_request_id(model, request_id)?
        {
            if first.content_hash == upload.content_hash {
                return Ok(Admission::RetryOf(Box::new(first)));
            }
            refuse!(Error::AlreadyExists(format!(
                "the request id {} belongs to upload {}, which has other rows; use a new id",
                quote(request_id.as_str()),
                first.id
            )));
        }
        edit.record.admit(&upload.summary)?;
        edit.record.samples.add(&upload.summary);
        edit.record.samples.check_size()?;
        Ok(Admission::New(Box::new(edit)))
    }

    fn upload_with_request_id(
        &self,
        model: &Model,
        id: &RequestId,
    ) -> Result<Option<UploadRecord>> {
        let receipt = self.store.records.get(&model.tables.upload_receipts().at(id))?;
        receipt.map(|upload| self.upload(model, upload)).transpose()
    }

    pub(super) fn upload(&self, model: &Model, id: u32) -> Result<UploadRecord> {
        let upload = self.store.records.get(&model.tables.uploads().at(id))?;
        upload.ok_or_else(|| {
            Error::NotFound(format!("{} has no upload {id}", quote(&model.record().name)))
        })
    }

    pub fn list_uploads(
        &self,
        model: &str,
        request_id: Option<RequestId>,
        page: &PageRequest,
    ) -> Result<Page<UploadRecord>> {
        let model = self.model(model)?;
        // Waits out any commit, so that what is listed is on disk.
        let _edit = model.edit_ignoring_log()?;
        let id = |upload: &UploadRecord| upload.id;
        match request_id {
            Some(wanted) => {
                page.collect(self.upload_with_request_id(&model, &wanted)?.map(Ok).into_iter(), id)
            }
            None => page
                .collect(self.store.records.forwards(model.tables.uploads(), page.previous()?), id),
        }
    }

    pub fn delete_upload(&self, model: &str, id: u32) -> Result<()> {
        let model = self.model(model)?;
        let mut edit = model.edit_ignoring_log()?;
        let upload = self.upload(&model, id)?;
        let mut jobs = self.active_jobs_of(&model).into_iter().map(|job| job.record());
        if let Some(job) = jobs.find(|job| job.uploads.contains(&id)) {
            let job = job.id;
            refuse!(Error::NotReady(format!(
                "job {job} reads upload {id}; wait for it or cancel it"
            )));
        }
        // Summed afresh, so that columns and labels that only it had are forgotten.
        edit.record.samples = Summary::default();
        for other in self.store.records.forwards(model.tables.uploads(), None) {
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
        edit.commit(&self.store)?;
        self.prepared.forget(model.tables.0);
        self.store.erase_segments(&[upload.segment.id])
    }
}
