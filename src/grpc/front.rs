//! What every request passes before its handler: the token, the limits and the monitor.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tonic::body::Body;
use tonic::codegen::http::{self, HeaderValue, StatusCode, header};
use tonic::service::Routes;
use tower::ServiceExt;

use super::access::{Tokens, authorise};
use super::call::Call;
use super::methods::Method;
use crate::proto::METER;
use crate::service::{Registry, measure};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Response = http::Response<Body>;

/// Whether a request's connection is within the limit. One that does not say is.
#[derive(Clone, Copy)]
pub struct Admitted(pub bool);

#[derive(Clone)]
pub struct Front {
    registry: Arc<Registry>,
    routes: Routes,
    /// Shared with its clones.
    streams: Arc<Semaphore>,
    /// Without them, anyone may do anything.
    tokens: Option<Tokens>,
}

impl Front {
    pub fn new(registry: Arc<Registry>, routes: Routes) -> Self {
        let streams = Arc::new(Semaphore::new(registry.context.limits.streams.most()));
        Self { registry, routes, streams, tokens: None }
    }

    pub fn with_tokens(self, tokens: Option<Tokens>) -> Self {
        Self { tokens, ..self }
    }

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
        let context = &self.registry.context;
        let mut refusal = scope.map(|scope| request.extensions_mut().insert(scope)).err();
        if let Some(Admitted(false)) = request.extensions().get() {
            refusal = Some(context.limits.connections.shortage().into());
        }
        let route = async |request| {
            self.routes.oneshot(request).await.unwrap_or_else(|never| match never {})
        };
        let Some(method) = Method::at(request.uri().path()) else {
            return if let Some(status) = refusal {
                status.into_http()
            } else {
                route(request).await
            };
        };
        let mut stream = None;
        if refusal.is_none() && (method.takes_stream || method.gives_stream) {
            stream = self.streams.clone().try_acquire_owned().ok();
            refusal = stream.is_none().then(|| context.limits.streams.shortage().into());
        }
        let call = Call::begin(method, context, stream);
        let reply = match refusal {
            None => {
                METER.scope(call.clone(), route(request.map(|body| call.request_body(body)))).await
            }
            Some(status) => status.into_http(),
        };
        call.see(reply.headers());
        reply.map(|body| call.reply_body(body))
    }

    async fn metrics(&self) -> Response {
        let streams =
            self.registry.context.limits.streams.most() - self.streams.available_permits();
        let text = measure::measure(self.registry.clone(), streams);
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
