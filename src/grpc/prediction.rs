//! `PredictionService`.

use futures_util::stream::{self, BoxStream, StreamExt};
use tonic::{Request, Response, Status, Streaming};

use super::access::{Scope, admit};
use super::handlers::{Handlers, Reply};
use super::inbound::{self, Sink};
use crate::error::Result;
use crate::proto::prediction_service_server::PredictionService;
use crate::proto::{self as pb, Sent};
use crate::service::{OpenEvaluation, Rows, evaluation, prediction};

impl Sink for OpenEvaluation {
    fn rows(&self) -> usize {
        self.rows()
    }

    fn append(&mut self, rows: &Rows) -> Result<()> {
        self.append(rows)
    }
}

impl Handlers {
    async fn answer(&self, request: pb::PredictRequest) -> Result<pb::PredictResponse> {
        let (asked, pb::PredictRequest { model, rows, columns, version, .. }) =
            ((&request).into(), request);
        let rows = Sent::new(rows, columns)?.without_truth(self.limits())?;
        Ok(prediction::predict(&self.model(&model)?, version, rows, asked).await?.into())
    }
}

#[tonic::async_trait]
impl PredictionService for Handlers {
    async fn predict(&self, request: Request<pb::PredictRequest>) -> Reply<pb::PredictResponse> {
        Ok(Response::new(self.answer(admit(request)?).await?))
    }

    type PredictStreamStream = BoxStream<'static, Result<pb::PredictStreamResponse, Status>>;

    async fn predict_stream(
        &self,
        request: Request<Streaming<pb::PredictStreamRequest>>,
    ) -> Reply<Self::PredictStreamStream> {
        let (scope, requests) = Scope::of(request)?;
        let start = (self.clone(), scope, requests, String::new());
        let replies =
            stream::try_unfold(start, async |(handlers, scope, mut requests, mut model)| {
                let Some(message) = handlers.context().until_stopped(requests.message()).await??
                else {
                    return Ok(None);
                };
                let request = message.request.unwrap_or_default();
                if !request.model.is_empty() {
                    model.clone_from(&request.model);
                }
                scope.check(&model)?;
                let response = Some(
                    handlers.answer(pb::PredictRequest { model: model.clone(), ..request }).await?,
                );
                Ok(Some((
                    pb::PredictStreamResponse { response },
                    (handlers, scope, requests, model),
                )))
            });
        Ok(Response::new(replies.boxed()))
    }

    async fn evaluate(
        &self,
        request: Request<Streaming<pb::EvaluateRequest>>,
    ) -> Reply<pb::EvaluateResponse> {
        let (first, stream) = inbound::open(self.context(), request).await?;
        let (name, model) = (first.model.clone(), self.model(&first.model)?);
        let evaluation =
            evaluation::begin(&model, first.version, first.decision.map(Into::into)).await?;
        let unpack = |message: pb::EvaluateRequest| {
            inbound::check_model(&name, &message.model)?;
            Sent::new(message.rows, message.columns)
        };
        let evaluation = inbound::drain(&model, first, stream, evaluation, unpack).await?;
        Ok(Response::new(model.offload(|_| evaluation.finish()).await?.into()))
    }
}
