//! `TrainingService`.

use std::sync::Arc;

use futures_util::stream::{self, BoxStream, StreamExt};
use tonic::{Request, Response, Status, Streaming};

use super::access::{Scope, admit};
use super::handlers::{Handlers, Reply};
use super::inbound::{self, Sink};
use crate::error::{Error, Invalid, Result, refuse};
use crate::proto::training_service_server::TrainingService;
use crate::proto::{self as pb, Sent, job_id, job_ref};
use crate::service::{
    JobRecord, JobRef, OpenUpload, PageRequest, RequestId, Rows, UploadHeader, jobs, learned_rows,
    learning, uploads, watch,
};

impl Sink for OpenUpload {
    fn rows(&self) -> usize {
        self.rows()
    }

    fn append(&mut self, rows: &Rows) -> Result<()> {
        self.append(&rows.batch)
    }
}

impl Handlers {
    /// A job, if its model is within the caller's scope.
    async fn job(&self, scope: &Scope, job: JobRef) -> Result<Arc<JobRecord>, Status> {
        if let JobRef::LatestOf(model) = &job {
            scope.check(model)?;
        }
        let job = jobs::get(&self.registry, job).await?;
        scope.check(&job.model_name)?;
        Ok(job)
    }
}

#[tonic::async_trait]
impl TrainingService for Handlers {
    async fn add_samples(
        &self,
        request: Request<Streaming<pb::AddSamplesRequest>>,
    ) -> Reply<pb::AddSamplesResponse> {
        let (mut first, stream) = inbound::open(self.context(), request).await?;
        let (name, model) = (first.model.clone(), self.model(&first.model)?);
        let header = UploadHeader {
            request_id: RequestId::new(first.request_id.clone())?,
            file_layout: first.file_layout.take().map(Into::into),
        };
        let upload = uploads::begin(&model, header).await?;

        let mut is_committed = false;
        let unpack = |message: pb::AddSamplesRequest| {
            if std::mem::replace(&mut is_committed, message.commit) {
                refuse!(Invalid::field(
                    "commit",
                    "is followed by another message; set it only on the last"
                ));
            }
            inbound::check_model(&name, &message.model)?;
            Sent::new(message.rows, message.columns)
        };
        let upload = inbound::drain(&model, first, stream, upload, unpack).await?;
        if !is_committed {
            refuse!(Error::Uncommitted);
        }
        let upload = uploads::commit(upload).await?;
        Ok(Response::new(pb::AddSamplesResponse { upload: Some(upload.into()) }))
    }

    async fn list_uploads(
        &self,
        request: Request<pb::ListUploadsRequest>,
    ) -> Reply<pb::ListUploadsResponse> {
        let pb::ListUploadsRequest { model, page_size, page_token, request_id } = admit(request)?;
        let (request_id, page) =
            (RequestId::new(request_id)?, PageRequest { size: page_size, token: page_token });
        let page = uploads::list(&self.model(&model)?, request_id, page).await?;
        let uploads = page.items.into_iter().map(Into::into).collect();
        Ok(Response::new(pb::ListUploadsResponse { uploads, next_page_token: page.next_token }))
    }

    async fn delete_upload(
        &self,
        request: Request<pb::DeleteUploadRequest>,
    ) -> Reply<pb::DeleteUploadResponse> {
        let pb::DeleteUploadRequest { model, id } = admit(request)?;
        uploads::delete(&self.model(&model)?, id).await?;
        Ok(Response::new(pb::DeleteUploadResponse {}))
    }

    async fn start_job(
        &self,
        request: Request<pb::StartJobRequest>,
    ) -> Reply<pb::StartJobResponse> {
        let request = admit(request)?.try_into()?;
        let job = jobs::start(&self.registry, request).await?;
        Ok(Response::new(pb::StartJobResponse { job: Some(pb::Job::full(&job)) }))
    }

    async fn learn(&self, request: Request<pb::LearnRequest>) -> Reply<pb::LearnResponse> {
        let pb::LearnRequest { model, rows, columns, request_id } = admit(request)?;
        let rows = Sent::new(rows, columns)?.with_truth(self.limits())?;
        let request_id = RequestId::new(request_id)?;
        Ok(Response::new(learning::learn(&self.model(&model)?, request_id, rows).await?.into()))
    }

    async fn list_learned_rows(
        &self,
        request: Request<pb::ListLearnedRowsRequest>,
    ) -> Reply<pb::ListLearnedRowsResponse> {
        let pb::ListLearnedRowsRequest { model, page_size: size, page_token: token } =
            admit(request)?;
        let page = learned_rows::list(&self.model(&model)?, PageRequest { size, token }).await?;
        let days = page.items.into_iter().map(Into::into).collect();
        Ok(Response::new(pb::ListLearnedRowsResponse { days, next_page_token: page.next_token }))
    }

    async fn delete_learned_rows(
        &self,
        request: Request<pb::DeleteLearnedRowsRequest>,
    ) -> Reply<pb::DeleteLearnedRowsResponse> {
        let request = admit(request)?;
        let (times, model) = (request.times()?, request.model);
        let rows = learned_rows::delete(&self.model(&model)?, times).await?;
        Ok(Response::new(pb::DeleteLearnedRowsResponse { rows: Some(rows) }))
    }

    async fn get_job(&self, request: Request<pb::GetJobRequest>) -> Reply<pb::GetJobResponse> {
        let (scope, pb::GetJobRequest { id, model }) = Scope::of(request)?;
        let job = self.job(&scope, job_ref(&id, model)?).await?;
        Ok(Response::new(pb::GetJobResponse { job: Some(pb::Job::full(&job)) }))
    }

    async fn list_jobs(
        &self,
        request: Request<pb::ListJobsRequest>,
    ) -> Reply<pb::ListJobsResponse> {
        let pb::ListJobsRequest { model, page_size, page_token } = admit(request)?;
        let page = PageRequest { size: page_size, token: page_token };
        let page = jobs::list(&self.model(&model)?, page).await?;
        let jobs = page.items.iter().map(|job| pb::Job::brief(job)).collect();
        Ok(Response::new(pb::ListJobsResponse { jobs, next_page_token: page.next_token }))
    }

    type WatchJobStream = BoxStream<'static, Result<pb::WatchJobResponse, Status>>;

    async fn watch_job(
        &self,
        request: Request<pb::WatchJobRequest>,
    ) -> Reply<Self::WatchJobStream> {
        let (scope, pb::WatchJobRequest { id, model, after_sequence }) = Scope::of(request)?;
        let job = self.job(&scope, job_ref(&id, model)?).await?;
        let watch = watch::begin(self.context(), job.id, after_sequence).await?;
        let events = stream::try_unfold(watch, |mut watch| async move {
            Ok(watch.next().await?.map(|event| (event.into(), watch)))
        });
        Ok(Response::new(events.boxed()))
    }

    async fn cancel_job(
        &self,
        request: Request<pb::CancelJobRequest>,
    ) -> Reply<pb::CancelJobResponse> {
        let (scope, request) = Scope::of(request)?;
        let id = self.job(&scope, JobRef::Id(job_id(&request.id)?)).await?.id;
        let job = jobs::cancel(&self.registry, id).await?;
        Ok(Response::new(pb::CancelJobResponse { job: Some(pb::Job::full(&job)) }))
    }

    async fn delete_job(
        &self,
        request: Request<pb::DeleteJobRequest>,
    ) -> Reply<pb::DeleteJobResponse> {
        let (scope, request) = Scope::of(request)?;
        let id = self.job(&scope, JobRef::Id(job_id(&request.id)?)).await?.id;
        jobs::delete(&self.registry, id).await?;
        Ok(Response::new(pb::DeleteJobResponse {}))
    }
}
