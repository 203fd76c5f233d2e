//! The Open Inference Protocol, as a translation onto Predict.

use tonic::{Request, Response};

use super::access::admit;
use super::handlers::{Handlers, Reply};
use crate::error::Error;
use crate::proto::inference::grpc_inference_service_server::GrpcInferenceService;
use crate::proto::inference::{self as pb, Output, version_number};
use crate::service::{Asked, PageRequest, prediction, signature, versions};

const NAME: &str = env!("CARGO_PKG_NAME");

#[tonic::async_trait]
impl GrpcInferenceService for Handlers {
    async fn server_live(
        &self,
        _: Request<pb::ServerLiveRequest>,
    ) -> Reply<pb::ServerLiveResponse> {
        Ok(Response::new(pb::ServerLiveResponse { live: true }))
    }

    async fn server_ready(
        &self,
        _: Request<pb::ServerReadyRequest>,
    ) -> Reply<pb::ServerReadyResponse> {
        Ok(Response::new(pb::ServerReadyResponse { ready: true }))
    }

    async fn model_ready(
        &self,
        request: Request<pb::ModelReadyRequest>,
    ) -> Reply<pb::ModelReadyResponse> {
        let pb::ModelReadyRequest { name, version } = admit(request)?;
        let number = version_number(&version);
        let ready = match async { signature::of(&self.model(&name)?, number?).await }.await {
            Err(Error::NotFound(_) | Error::NotReady(_) | Error::Damaged(_)) => false,
            found => found.map(|_| true)?,
        };
        Ok(Response::new(pb::ModelReadyResponse { ready }))
    }

    async fn server_metadata(
        &self,
        _: Request<pb::ServerMetadataRequest>,
    ) -> Reply<pb::ServerMetadataResponse> {
        let (name, version) = (NAME.into(), env!("CARGO_PKG_VERSION").into());
        Ok(Response::new(pb::ServerMetadataResponse { name, version, extensions: Vec::new() }))
    }

    async fn model_metadata(
        &self,
        request: Request<pb::ModelMetadataRequest>,
    ) -> Reply<pb::ModelMetadataResponse> {
        let pb::ModelMetadataRequest { name, version } = admit(request)?;
        let (number, model) = (version_number(&version)?, self.model(&name)?);
        let signature = signature::of(&model, number).await?;
        let versions =
            versions::list(&model, PageRequest { size: 1000, token: String::new() }).await?;
        Ok(Response::new(pb::ModelMetadataResponse {
            name,
            versions: versions
                .items
                .iter()
                .rev()
                .map(|version| version.number.to_string())
                .collect(),
            platform: NAME.into(),
            inputs: signature.inputs(),
            outputs: signature.outputs(),
        }))
    }

    async fn model_infer(
        &self,
        request: Request<pb::ModelInferRequest>,
    ) -> Reply<pb::ModelInferResponse> {
        let mut request = admit(request)?;
        let (number, is_raw) =
            (version_number(&request.model_version)?, !request.raw_input_contents.is_empty());
        let model = self.model(&request.model_name)?;
        let signature = signature::of(&model, number).await?;
        let (outputs, rows) =
            (Output::asked(&request, &signature)?, request.take_rows(&signature, self.limits())?);
        let has = |wanted| outputs.iter().any(|(_, output)| *output == wanted);
        let all_classes = has(Output::Probabilities);
        let asked = Asked {
            all_classes,
            skips_probabilities: !all_classes && !has(Output::Probability),
            ..Asked::default()
        };
        let reply = prediction::predict(&model, number, rows, asked).await?;
        Ok(Response::new(pb::ModelInferResponse::new(request, outputs, is_raw, &reply)))
    }
}
