//! `ModelService`.

use tonic::{Request, Response};

use super::{Handlers, Reply};
use crate::proto as pb;
use crate::proto::model_service_server::ModelService;
use crate::service::PageRequest;

#[tonic::async_trait]
impl ModelService for Handlers {
    async fn create_model(
        &self,
        request: Request<pb::CreateModelRequest>,
    ) -> Reply<pb::CreateModelResponse> {
        let (name, declared) = request.into_inner().decode()?;
        let model = self.0.offload(|service| service.create_model(name, declared)).await?;
        Ok(Response::new(pb::CreateModelResponse { model: Some(pb::Model::full(&model, None)) }))
    }

    async fn get_model(
        &self,
        request: Request<pb::GetModelRequest>,
    ) -> Reply<pb::GetModelResponse> {
        let name = request.into_inner().name;
        let (model, serving) = self.0.offload(move |service| service.get_model(&name)).await?;
        Ok(Response::new(pb::GetModelResponse { model: Some(pb::Model::full(&model, serving)) }))
    }

    async fn list_models(
        &self,
        request: Request<pb::ListModelsRequest>,
    ) -> Reply<pb::ListModelsResponse> {
        let pb::ListModelsRequest { page_size, page_token } = request.into_inner();
        let page = self.0.list_models(&PageRequest { size: page_size, token: page_token })?;
        let models = page.items.iter().map(|model| pb::Model::brief(model)).collect();
        Ok(Response::new(pb::ListModelsResponse { models, next_page_token: page.next_token }))
    }

    async fn delete_model(
        &self,
        request: Request<pb::DeleteModelRequest>,
    ) -> Reply<pb::DeleteModelResponse> {
        let pb::DeleteModelRequest { name, only_if_empty } = request.into_inner();
        self.0.offload(move |service| service.delete_model(&name, only_if_empty)).await?;
        Ok(Response::new(pb::DeleteModelResponse {}))
    }

    async fn get_weights(
        &self,
        request: Request<pb::GetWeightsRequest>,
    ) -> Reply<pb::GetWeightsResponse> {
        let request = request.into_inner().try_into()?;
        Ok(Response::new(
            self.0.offload(move |service| service.get_weights(&request)).await?.into(),
        ))
    }

    async fn set_weights(
        &self,
        request: Request<pb::SetWeightsRequest>,
    ) -> Reply<pb::SetWeightsResponse> {
        let (model, given) = request.into_inner().decode()?;
        let version = self.0.offload(move |service| service.set_weights(&model, given)).await?;
        Ok(Response::new(pb::SetWeightsResponse { version: Some(version.into()) }))
    }
}
