//! One call from its first byte to its status: the memory that it holds, and how it ended.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{self, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body::Frame;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Sleep, sleep};
use tonic::body::Body;
use tonic::codegen::http::HeaderMap;
use tonic::{Code, Status};

use super::meter::CallMemory;
use super::methods::Method;
use super::status::code_name;
use crate::data::limits::Limit;
use crate::error::Error;
use crate::proto::{METER, Meter};
use crate::service::{Context, Monitor};

/// A reply that has not been taken within this time counts as unread.
const READING_TIME: Duration = Duration::from_millis(100);

type Polled = Poll<Option<Result<Frame<Bytes>, Status>>>;

pub struct Call {
    method: &'static Method,
    monitor: Arc<Monitor>,
    began: Instant,
    idle: Limit,
    _stream: Option<OwnedSemaphorePermit>,
    state: Mutex<State>,
}

struct State {
    memory: CallMemory,
    /// Giving it up frees what the client has sent ahead.
    request: Result<Body, Error>,
    /// When it last gave a reply, if it has not been asked for another.
    unread_since: Option<Instant>,
    is_watched: bool,
    code: Code,
}

impl Call {
    pub fn begin(
        method: &'static Method,
        context: &Context,
        stream: Option<OwnedSemaphorePermit>,
    ) -> Arc<Self> {
        let state = State {
            memory: CallMemory::new(method, context),
            request: Ok(Body::empty()),
            unread_since: None,
            is_watched: false,
            code: Code::Cancelled,
        };
        Arc::new(Self {
            method,
            monitor: context.monitor.clone(),
            began: Instant::now(),
            idle: context.limits.idle,
            _stream: stream,
            state: Mutex::new(state),
        })
    }

    /// Notes the status, if these headers or trailers have it.
    pub fn see(&self, headers: &HeaderMap) {
        if let Some(status) = headers.get(Status::GRPC_STATUS) {
            self.state.lock().code = Code::from_bytes(status.as_bytes());
        }
    }

    pub fn request_body(self: &Arc<Self>, body: Body) -> Body {
        self.state.lock().request = Ok(body);
        Body::new(RequestBody { call: self.clone(), patience: None })
    }

    pub fn reply_body(self: Arc<Self>, body: Body) -> Body {
        Body::new(ReplyBody { call: self, body })
    }

    fn reply_given(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.unread_since = Some(Instant::now());
        if !std::mem::replace(&mut state.is_watched, true) {
            tokio::spawn(watch_unread(Arc::downgrade(self)));
        }
    }

    fn reply_taken(&self) {
        let mut state = self.state.lock();
        state.unread_since = None;
        state.memory.resume();
    }
}

/// Nothing polls a call whose client has stopped reading, though its requests go on arriving.
async fn watch_unread(call: Weak<Call>) {
    loop {
        sleep(READING_TIME).await;
        let Some(call) = call.upgrade() else { return };
        let mut state = call.state.lock();
        let Some(unread_for) = state.unread_since.map(|since| since.elapsed()) else {
            state.is_watched = false;
            return;
        };
        if unread_for < READING_TIME {
            continue;
        }
        let may_wait = if unread_for < call.idle.seconds() {
            state.memory.stall()
        } else {
            Err(call.idle.refusal())
        };
        if let Err(refusal) = may_wait {
            state.memory.resume();
            state.request = Err(refusal);
            return;
        }
    }
}

impl Meter for Call {
    fn admit(&self, message: &[u8]) -> Result<(), Status> {
        Ok(self.state.lock().memory.decode(message)?)
    }

    fn decoded_bytes(&self) -> usize {
        self.state.lock().memory.decoded_bytes()
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let method: &'static str = &self.method.name;
        self.monitor.call_ended(method, code_name(self.state.get_mut().code), self.began.elapsed());
    }
}

struct RequestBody {
    call: Arc<Call>,
    patience: Option<Pin<Box<Sleep>>>,
}

impl http_body::Body for RequestBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Polled {
        let Self { call, patience } = &mut *self;
        let State { memory, request, .. } = &mut *call.state.lock();
        let body = request.as_mut().map_err(|refusal| Status::from(refusal.clone()))?;
        if let Poll::Ready(frame) = Pin::new(body).poll_frame(context) {
            let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
            memory.receive(data.map_or(0, Bytes::len)).map_err(Status::from)?;
            *patience = None;
            return Poll::Ready(frame);
        }
        memory.await_more();
        if call.method.is_conversation() && memory.is_between_messages() {
            return Poll::Pending;
        }
        let timer = patience.get_or_insert_with(|| Box::pin(sleep(call.idle.seconds())));
        ready!(timer.as_mut().poll(context));
        Poll::Ready(Some(Err(call.idle.refusal().into())))
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        self.call.state.lock().request = Ok(Body::empty());
    }
}

struct ReplyBody {
    call: Arc<Call>,
    body: Body,
}

impl http_body::Body for ReplyBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Polled {
        let Self { call, body } = &mut *self;
        if call.method.is_conversation() {
            call.reply_taken();
        }
        // A stream of replies may go on reading requests.
        let polled =
            ready!(METER.sync_scope(call.clone(), || Pin::new(&mut *body).poll_frame(context)));
        let Some(Ok(frame)) = polled else { return Poll::Ready(polled) };
        let frame = match frame.into_data() {
            Ok(data) => {
                let counted = call.state.lock().memory.send(data);
                counted.map(Frame::data).unwrap_or_else(|refusal| {
                    *body = Body::empty();
                    trailers(refusal.into())
                })
            }
            Err(trailers) => trailers,
        };
        match frame.trailers_ref() {
            Some(trailers) => call.see(trailers),
            None if call.method.is_conversation() => call.reply_given(),
            None => {}
        }
        Poll::Ready(Some(Ok(frame)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}

fn trailers(status: Status) -> Frame<Bytes> {
    let mut headers = HeaderMap::new();
    status.add_header(&mut headers).ok();
    Frame::trailers(headers)
}
