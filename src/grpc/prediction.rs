//! `PredictionService`.

use tonic::{Request, Response, Streaming};

use super::inbound::{self, Sink};
use super::{Handlers, Reply};
use crate::error::Result;
use crate::proto::prediction_service_server::PredictionService;
use crate::proto::{self as pb, Sent};
use crate::service::{OpenEvaluation, Rows};

impl Sink for OpenEvaluation {
    fn rows(&self) -> usize {
        self.rows()
    }

    fn append(&mut self, rows: &Rows) -> Result<()> {
        self.append(rows)
    }
}

#[tonic::async_trait]
impl PredictionService for Handlers {
    async fn predict(&self, request: Request<pb::PredictRequest>) -> Reply<pb::PredictResponse> {
        let asked = request.get_ref().into();
        let pb::PredictRequest { model, rows, columns, version, .. } = request.into_inner();
        let rows = Sent::new(rows, columns)?.without_truth()?;
        Ok(Response::new(self.0.predict(&model, version, rows, asked).await?.into()))
    }

    async fn evaluate(
        &self,
        request: Request<Streaming<pb::EvaluateRequest>>,
    ) -> Reply<pb::EvaluateResponse> {
        let mut stream = request.into_inner();
        let first = inbound::first_message(&self.0, &mut stream).await?;
        let model = first.model.clone();
        let evaluation =
            self.0.begin_evaluation(&model, first.version, first.decision.map(Into::into)).await?;
        let unpack = |message: pb::EvaluateRequest| {
            inbound::check_model(&model, &message.model)?;
            Sent::new(message.rows, message.columns)
        };
        let evaluation = inbound::drain(&self.0, first, stream, evaluation, unpack).await?;
        Ok(Response::new(self.0.offload(|_| evaluation.finish()).await?.into()))
    }
}
