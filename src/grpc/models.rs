//! `ModelService`.

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::access::{Scope, admit};
use super::handlers::{Handlers, Reply};
use super::inbound;
use crate::data::Purpose;
use crate::error::Error;
use crate::proto as pb;
use crate::proto::model_service_server::ModelService;
use crate::service::transfer::{self, ImportFile};
use crate::service::{
    ModelView, PageRequest, RequestId, WeightsRequest, backup, merging, models, retention,
    rollback, versions, weights,
};

type SendPiece = Box<dyn FnMut(Vec<u8>) -> Result<(), Error> + Send>;

impl Handlers {
    /// A file, as a thread writes it. The thread keeps data from being freed, so it will not wait for ever.
    fn pieces_of<Writing>(
        &self,
        write: impl FnOnce(SendPiece) -> Writing,
    ) -> BoxStream<'static, Result<Bytes, Status>>
    where
        Writing: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let ((sender, pieces), runtime) = (mpsc::channel(2), Handle::current());
        let context = self.context().clone();
        let send = move |piece: Vec<u8>| {
            let idle = context.limits.idle;
            let sent = sender.send_timeout(Bytes::from(piece), idle.seconds());
            runtime.block_on(context.until_stopped(sent))?.map_err(|_| idle.refusal())
        };
        let failure = stream::once(tokio::spawn(write(Box::new(send)))).filter_map(async |ended| {
            ended.unwrap_or(Err(Error::ShuttingDown)).err().map(|error| Err(error.into()))
        });
        ReceiverStream::new(pieces).map(Ok).chain(failure).boxed()
    }
}

#[tonic::async_trait]
impl ModelService for Handlers {
    async fn create_model(
        &self,
        request: Request<pb::CreateModelRequest>,
    ) -> Reply<pb::CreateModelResponse> {
        let new = admit(request)?.decode(self.limits())?;
        let record = models::create(&self.registry, new).await?;
        Ok(Response::new(pb::CreateModelResponse {
            model: Some(pb::Model::full(ModelView { record, serving: None, live: None })),
        }))
    }

    async fn get_model(
        &self,
        request: Request<pb::GetModelRequest>,
    ) -> Reply<pb::GetModelResponse> {
        let name = admit(request)?.name;
        let model = models::get(&self.model(&name)?).await?;
        Ok(Response::new(pb::GetModelResponse { model: Some(pb::Model::full(model)) }))
    }

    async fn list_models(
        &self,
        request: Request<pb::ListModelsRequest>,
    ) -> Reply<pb::ListModelsResponse> {
        let (scope, pb::ListModelsRequest { page_size, page_token }) = Scope::of(request)?;
        let page = PageRequest { size: page_size, token: page_token };
        let page = self.registry.list(scope.prefix(), &page)?;
        let models = page.items.iter().map(|model| pb::Model::brief(model)).collect();
        Ok(Response::new(pb::ListModelsResponse { models, next_page_token: page.next_token }))
    }

    async fn delete_model(
        &self,
        request: Request<pb::DeleteModelRequest>,
    ) -> Reply<pb::DeleteModelResponse> {
        let pb::DeleteModelRequest { name, only_if_empty } = admit(request)?;
        models::delete(&self.registry, &name, only_if_empty).await?;
        Ok(Response::new(pb::DeleteModelResponse {}))
    }

    async fn set_retention(
        &self,
        request: Request<pb::SetRetentionRequest>,
    ) -> Reply<pb::SetRetentionResponse> {
        let pb::SetRetentionRequest { model, retention } = admit(request)?;
        retention::set(&self.model(&model)?, retention.unwrap_or_default().into()).await?;
        Ok(Response::new(pb::SetRetentionResponse {}))
    }

    async fn list_versions(
        &self,
        request: Request<pb::ListVersionsRequest>,
    ) -> Reply<pb::ListVersionsResponse> {
        let pb::ListVersionsRequest { model, page_size: size, page_token: token } = admit(request)?;
        let page = versions::list(&self.model(&model)?, PageRequest { size, token }).await?;
        let versions = page.items.into_iter().map(pb::Version::brief).collect();
        Ok(Response::new(pb::ListVersionsResponse { versions, next_page_token: page.next_token }))
    }

    async fn get_version(
        &self,
        request: Request<pb::GetVersionRequest>,
    ) -> Reply<pb::GetVersionResponse> {
        let pb::GetVersionRequest { model, version } = admit(request)?;
        let version = versions::get(&self.model(&model)?, version).await?;
        Ok(Response::new(pb::GetVersionResponse { version: Some(version.into()) }))
    }

    async fn delete_version(
        &self,
        request: Request<pb::DeleteVersionRequest>,
    ) -> Reply<pb::DeleteVersionResponse> {
        let pb::DeleteVersionRequest { model, version } = admit(request)?;
        versions::delete(&self.model(&model)?, version).await?;
        Ok(Response::new(pb::DeleteVersionResponse {}))
    }

    async fn set_serving_version(
        &self,
        request: Request<pb::SetServingVersionRequest>,
    ) -> Reply<pb::SetServingVersionResponse> {
        let pb::SetServingVersionRequest { model, version, request_id, keep_learned_rows } =
            admit(request)?;
        let request_id = RequestId::new(request_id)?;
        let rows = rollback::set_serving_version(
            &self.model(&model)?,
            version,
            keep_learned_rows,
            request_id,
        )
        .await?;
        Ok(Response::new(pb::SetServingVersionResponse { set_aside_rows: Some(rows) }))
    }

    type ExportModelStream = BoxStream<'static, Result<pb::ExportModelResponse, Status>>;

    async fn export_model(
        &self,
        request: Request<pb::ExportModelRequest>,
    ) -> Reply<Self::ExportModelStream> {
        let pb::ExportModelRequest { model, version } = admit(request)?;
        let export = transfer::begin_export(&self.model(&model)?, version).await?;
        let pieces = self.pieces_of(|send| export.send(send));
        Ok(Response::new(pieces.map_ok(|data| pb::ExportModelResponse { data }).boxed()))
    }

    type BackupStream = BoxStream<'static, Result<pb::BackupResponse, Status>>;

    async fn backup(&self, request: Request<pb::BackupRequest>) -> Reply<Self::BackupStream> {
        Scope::of(request)?.0.check("")?;
        let pieces = self.pieces_of(|send| backup::back_up(self.registry.clone(), send));
        Ok(Response::new(pieces.map_ok(|data| pb::BackupResponse { data }).boxed()))
    }

    async fn import_model(
        &self,
        request: Request<Streaming<pb::ImportModelRequest>>,
    ) -> Reply<pb::ImportModelResponse> {
        let (pb::ImportModelRequest { model, data }, mut stream) =
            inbound::open(self.context(), request).await?;
        let share = self.context().memory.take(Purpose::Request, data.len())?;
        let mut file = ImportFile { bytes: data.into(), share };
        while let Some(message) = self.context().until_stopped(stream.message()).await?? {
            inbound::check_model(&model, &message.model)?;
            file.share.grow_by(message.data.len())?;
            file.bytes.extend_from_slice(&message.data);
        }
        let version = transfer::import(&self.registry, &model, file).await?;
        Ok(Response::new(pb::ImportModelResponse { version: Some(version.into()) }))
    }

    async fn get_weights(
        &self,
        request: Request<pb::GetWeightsRequest>,
    ) -> Reply<pb::GetWeightsResponse> {
        let request = WeightsRequest::try_from(admit(request)?)?;
        Ok(Response::new(weights::get(&self.model(&request.model)?, request).await?.into()))
    }

    type GetCurvesStream = BoxStream<'static, Result<pb::GetCurvesResponse, Status>>;

    async fn get_curves(
        &self,
        request: Request<pb::GetCurvesRequest>,
    ) -> Reply<Self::GetCurvesStream> {
        let pb::GetCurvesRequest { model, version } = admit(request)?;
        let curves = weights::curves(&self.model(&model)?, version).await?;
        Ok(Response::new(stream::iter(curves).map(|curve| Ok(curve.into())).boxed()))
    }

    async fn set_weights(
        &self,
        request: Request<pb::SetWeightsRequest>,
    ) -> Reply<pb::SetWeightsResponse> {
        let (model, given) = admit(request)?.decode()?;
        let version = versions::set_weights(&self.model(&model)?, given).await?;
        Ok(Response::new(pb::SetWeightsResponse { version: Some(version.into()) }))
    }

    async fn merge_versions(
        &self,
        request: Request<pb::MergeVersionsRequest>,
    ) -> Reply<pb::MergeVersionsResponse> {
        let request = admit(request)?.into();
        let version = merging::merge(&self.registry, request).await?;
        Ok(Response::new(pb::MergeVersionsResponse { version: Some(version.into()) }))
    }
}
