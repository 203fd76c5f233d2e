//! A tonic server that decodes Predict and AddSamples and does nothing with them.

use std::convert::Infallible;

use anyhow::Result;
use perceptd::proto as pb;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::server::Grpc;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Streaming};
use tonic_prost::ProstCodec;
use tower::service_fn;

/// Says where it listens as perceptd does, and has the same HTTP/2 settings.
pub async fn serve() -> Result<()> {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into())?.with_nodelay(Some(true));
    println!("listening on {}", incoming.local_addr()?);
    let server = tonic::transport::Server::builder().max_frame_size(1 << 20);
    let server =
        server.initial_stream_window_size(8 << 20).initial_connection_window_size(16 << 20);
    Ok(server.serve_with_incoming(service_fn(answer), incoming).await?)
}

async fn answer(request: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
    let predict =
        async |_: Request<pb::PredictRequest>| Ok(Response::new(pb::PredictResponse::default()));
    let sink = async |mut request: Request<Streaming<pb::AddSamplesRequest>>| {
        while request.get_mut().message().await?.is_some() {}
        Ok(Response::new(pb::AddSamplesResponse::default()))
    };
    Ok(if request.uri().path().ends_with("/Predict") {
        Grpc::new(ProstCodec::default()).unary(service_fn(predict), request).await
    } else {
        Grpc::new(ProstCodec::default()).client_streaming(service_fn(sink), request).await
    })
}
