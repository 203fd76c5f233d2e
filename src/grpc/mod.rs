//! Thin gRPC handlers over the service.

mod access;
mod call;
mod front;
mod handlers;
mod inbound;
mod inference;
mod meter;
mod methods;
mod models;
mod prediction;
mod status;
mod training;

use std::sync::Arc;

pub use access::Tokens;
pub use front::{Admitted, Front};
pub use meter::STREAM_WINDOW_BYTES;
use tonic::codec::CompressionEncoding::Gzip;
use tonic::service::Routes;
use tonic_health::ServingStatus;

use self::handlers::Handlers;
use crate::error::{Error, Result};
use crate::proto::DESCRIPTORS;
use crate::proto::inference::grpc_inference_service_server::{self, GrpcInferenceServiceServer};
use crate::proto::model_service_server::{self, ModelServiceServer};
use crate::proto::prediction_service_server::{self, PredictionServiceServer};
use crate::proto::training_service_server::{self, TrainingServiceServer};
use crate::service::Registry;

/// Our three services and the inference protocol, with health and reflection.
pub async fn routes(registry: &Arc<Registry>) -> Result<Routes> {
    let (mut reporter, health) = tonic_health::server::health_reporter();
    let names = [
        "",
        model_service_server::SERVICE_NAME,
        training_service_server::SERVICE_NAME,
        prediction_service_server::SERVICE_NAME,
        grpc_inference_service_server::SERVICE_NAME,
    ];
    for name in names {
        reporter.set_service_status(name, ServingStatus::Serving).await;
    }
    let stopped = registry.context.stopped();
    tokio::spawn(async move {
        stopped.await;
        for name in names {
            // Clearing it ends its watchers' streams, which would hold up the shutdown.
            reporter.set_service_status(name, ServingStatus::NotServing).await;
            reporter.clear_service_status(name).await;
        }
    });
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let internal = |error: tonic_reflection::server::Error| Error::Internal(error.to_string());
    // The generated servers share these methods but no trait. Replies are small or hardly
    // compress, and many clients ask for gzip without wanting it, so they are sent as they are.
    macro_rules! serve {
        ($server:ident) => {
            $server::new(Handlers { registry: registry.clone() })
                .max_decoding_message_size(registry.context.limits.message.most())
                .accept_compressed(Gzip)
        };
    }
    Ok(Routes::new(health.max_decoding_message_size(1024))
        .add_service(reflection().build_v1().map_err(internal)?)
        .add_service(reflection().build_v1alpha().map_err(internal)?)
        .add_service(serve!(GrpcInferenceServiceServer))
        .add_service(serve!(ModelServiceServer))
        .add_service(serve!(TrainingServiceServer))
        .add_service(serve!(PredictionServiceServer))
        .prepare())
}
