//! One call from its first byte to its status: the memory that it holds, and how it ended.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body::Frame;
use parking_lot::Mutex;
use tokio::time::{Sleep, sleep};
use tonic::body::Body;
use tonic::codegen::http::HeaderMap;
use tonic::{Code, Status};

use super::budget::{self, Share};
use super::methods::Method;
use crate::data::limits::{EXPANSION, IDLE, USUAL_GROWTH};
use crate::error::Result;
use crate::proto::{METER, Meter};
use crate::service::Monitor;

/// A shorter message cannot grow enough to be worth weighing.
const LEAST_WEIGHED_BYTES: usize = 4096;

type Polled = Poll<Option<Result<Frame<Bytes>, Status>>>;

pub struct Call {
    method: &'static Method,
    monitor: Arc<Monitor>,
    began: Instant,
    state: Mutex<State>,
}

struct State {
    /// What has come since the last message was decoded.
    arriving: Share,
    decoded: Share,
    /// A stream keeps the buffer of its longest message.
    buffer: Share,
    stream: Share,
    code: Code,
}

impl Call {
    pub fn begin(method: &'static Method, monitor: Arc<Monitor>) -> Arc<Self> {
        let [arriving, decoded, buffer] = [(); 3].map(|()| budget::BYTES.nothing());
        let state = State {
            arriving,
            decoded,
            buffer,
            stream: budget::STREAMS.nothing(),
            code: Code::Cancelled,
        };
        Arc::new(Self { method, monitor, began: Instant::now(), state: Mutex::new(state) })
    }

    pub fn count_stream(&self) -> Result<()> {
        if self.method.is_streaming { self.state.lock().stream.grow(1) } else { Ok(()) }
    }

    /// Notes the status, if these headers or trailers have it.
    pub fn see(&self, headers: &HeaderMap) {
        if let Some(status) = headers.get(Status::GRPC_STATUS) {
            self.state.lock().code = Code::from_bytes(status.as_bytes());
        }
    }

    pub fn request_body(self: &Arc<Self>, body: Body) -> Body {
        Body::new(RequestBody { call: self.clone(), body, patience: None })
    }

    pub fn reply_body(self: Arc<Self>, body: Body) -> Body {
        Body::new(ReplyBody { call: self, body })
    }
}

impl Meter for Call {
    fn admit(&self, message: &[u8]) -> Result<(), Status> {
        let is_short = message.len() < LEAST_WEIGHED_BYTES;
        let bytes =
            if is_short { USUAL_GROWTH * message.len() } else { self.method.weigh(message) };
        let mut state = self.state.lock();
        // What came over the wire may have been compressed.
        if !is_short {
            EXPANSION.check(
                bytes.saturating_sub(USUAL_GROWTH * state.arriving.amount().min(message.len())),
            )?;
        }
        state.arriving.clear();
        state.decoded.clear();
        if self.method.takes_stream {
            let more = message.len().saturating_sub(state.buffer.amount());
            state.buffer.grow(more)?;
        }
        Ok(state.decoded.grow(bytes)?)
    }

    fn decoded_bytes(&self) -> usize {
        self.state.lock().decoded.amount()
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let method: &'static str = &self.method.name;
        self.monitor.call_ended(method, name(self.state.get_mut().code), self.began.elapsed());
    }
}

fn name(code: Code) -> &'static str {
    const NAMES: [&str; 17] = [
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
    ];
    NAMES[code as usize]
}

struct RequestBody {
    call: Arc<Call>,
    body: Body,
    patience: Option<Pin<Box<Sleep>>>,
}

impl http_body::Body for RequestBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let Self { call, body, patience } = &mut *self;
        let (polled, mut state) = (Pin::new(body).poll_frame(context), call.state.lock());
        if let Poll::Ready(frame) = polled {
            let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
            state.arriving.grow(data.map_or(0, Bytes::len)).map_err(Status::from)?;
            *patience = None;
            return Poll::Ready(frame);
        }
        if call.method.takes_stream {
            // The handler is waiting for the next message, so it has done with the last.
            state.decoded.clear();
        }
        if call.method.name == "PredictStream" && state.arriving.amount() == 0 {
            return Poll::Pending;
        }
        let timer = patience
            .get_or_insert_with(|| Box::pin(sleep(Duration::from_secs(IDLE.most() as u64))));
        ready!(timer.as_mut().poll(context));
        Poll::Ready(Some(Err(IDLE.refusal().into())))
    }
}

struct ReplyBody {
    call: Arc<Call>,
    body: Body,
}

impl http_body::Body for ReplyBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let Self { call, body } = &mut *self;
        // A stream of replies may go on reading requests.
        let frame = ready!(METER.sync_scope(call.clone(), || Pin::new(body).poll_frame(context)));
        frame
            .iter()
            .flatten()
            .filter_map(Frame::trailers_ref)
            .for_each(|trailers| call.see(trailers));
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
