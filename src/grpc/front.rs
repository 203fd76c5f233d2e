//! What every request passes before its handler: the token, the limits and the monitor.

use std::sync::Arc;

use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::{self, HeaderValue, StatusCode, header};
use tonic::service::Routes;
use tower::ServiceExt;

use super::access::{Tokens, authorise};
use super::budget;
use super::call::Call;
use super::methods::Method;
use crate::proto::METER;
use crate::service::Service;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Response = http::Response<Body>;

#[derive(Clone)]
pub struct Front {
    pub service: Arc<Service>,
    pub routes: Routes,
    /// Without them, anyone may do anything.
    pub tokens: Option<Tokens>,
}

impl Front {
    pub async fn answer(self, mut request: http::Request<Body>) -> Response {
        let scope = authorise(self.tokens.as_ref(), &request);
        if (request.method(), request.uri().path()) == (&http::Method::GET, "/metrics") {
            return if scope.is_ok() {
                self.metrics().await
            } else {
                plain(StatusCode::UNAUTHORIZED, "send a valid token\n")
            };
        }
        // Any web page can make a browser post to loopback, but not with this content type.
        let content = request.headers().get(header::CONTENT_TYPE);
        if !content.is_some_and(is_grpc) {
            return plain(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "this port serves gRPC, and GET /metrics\n",
            );
        }
        let scope = scope.map(|scope| _ = request.extensions_mut().insert(scope));
        let route = async |request| {
            self.routes.oneshot(request).await.unwrap_or_else(|never| match never {})
        };
        let Some(method) = Method::at(request.uri().path()) else {
            return if let Err(status) = scope { status.into_http() } else { route(request).await };
        };
        let call = Call::begin(method, self.service.monitor.clone());
        let reply = match scope.and_then(|()| Ok(call.count_stream()?)) {
            Ok(()) => {
                METER.scope(call.clone(), route(request.map(|body| call.request_body(body)))).await
            }
            Err(status) => Status::into_http(status),
        };
        call.see(reply.headers());
        reply.map(|body| call.reply_body(body))
    }

    async fn metrics(&self) -> Response {
        let text = self
            .service
            .offload(|service| Ok(service.measure(budget::BYTES.used(), budget::STREAMS.used())));
        let Ok(text) = text.await else { return plain(StatusCode::INTERNAL_SERVER_ERROR, "") };
        let mut reply = Response::new(Body::new(text));
        reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS));
        reply
    }
}

/// gRPC-Web's types begin in the same way, but its framing differs.
fn is_grpc(content_type: &HeaderValue) -> bool {
    let rest = content_type.as_bytes().strip_prefix(b"application/grpc");
    matches!(rest, Some([] | [b'+' | b';', ..]))
}

fn plain(status: StatusCode, text: &str) -> Response {
    let mut reply = Response::new(Body::new(text.to_owned()));
    *reply.status_mut() = status;
    reply
}
