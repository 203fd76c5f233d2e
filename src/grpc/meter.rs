//! The memory that one call holds, from the bytes that arrive to the replies that await their reader.

use std::sync::Arc;

use bytes::Bytes;

use super::methods::Method;
use crate::data::limits::{Limit, USUAL_GROWTH};
use crate::data::{Memory, Purpose, Share};
use crate::error::Result;
use crate::service::Context;

/// How much a client may send on a stream before any of it is read.
pub const STREAM_WINDOW_BYTES: u32 = 8 << 20;

/// A shorter message cannot grow enough to be worth weighing.
const LEAST_WEIGHED_BYTES: usize = 4096;
/// Shorter replies are bounded well enough by the number of streams.
const LEAST_COUNTED_REPLY_BYTES: usize = 16 << 10;

pub struct CallMemory {
    method: &'static Method,
    memory: Arc<Memory>,
    expansion: Limit,
    /// What has come since the last message was decoded.
    arriving: Share,
    decoded: Share,
    /// A stream keeps the buffer of its longest request, and that of its longest reply.
    request_buffer: Share,
    reply_buffer: Option<Arc<Share>>,
    /// What a client may send ahead while it reads nothing.
    window: Share,
}

/// It stays counted until the connection has sent it, which may be after its call has ended.
struct CountedReply {
    data: Bytes,
    _share: Arc<Share>,
}

impl AsRef<[u8]> for CountedReply {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl CallMemory {
    pub fn new(method: &'static Method, Context { memory, limits, .. }: &Context) -> Self {
        Self {
            method,
            memory: memory.clone(),
            expansion: limits.expansion,
            arriving: memory.share(Purpose::Request),
            decoded: memory.share(Purpose::Request),
            request_buffer: memory.share(Purpose::Request),
            reply_buffer: None,
            window: memory.share(Purpose::Reply),
        }
    }

    pub fn receive(&mut self, bytes: usize) -> Result<()> {
        self.arriving.grow_by(bytes)
    }

    pub fn decode(&mut self, message: &[u8]) -> Result<()> {
        let mut bytes = USUAL_GROWTH * message.len();
        if message.len() >= LEAST_WEIGHED_BYTES {
            bytes = self.method.weigh(message);
            // What came over the wire may have been compressed.
            let usual = USUAL_GROWTH * self.arriving.bytes().min(message.len());
            self.expansion.check(bytes.saturating_sub(usual))?;
        }
        self.arriving.set(0);
        self.decoded.set(0);
        if self.method.takes_stream {
            self.request_buffer.grow_to(message.len())?;
        }
        self.decoded.grow_to(bytes)
    }

    pub fn decoded_bytes(&self) -> usize {
        self.decoded.bytes()
    }

    /// A handler that waits for the next message of a stream has done with the last.
    pub fn await_more(&mut self) {
        if self.method.takes_stream {
            self.decoded.set(0);
        }
    }

    pub fn is_between_messages(&self) -> bool {
        self.arriving.bytes() == 0
    }

    pub fn send(&mut self, data: Bytes) -> Result<Bytes> {
        if data.len() < LEAST_COUNTED_REPLY_BYTES {
            return Ok(data);
        }
        let mut share = self.memory.share(Purpose::Reply);
        if self.method.may_be_refused_late() {
            share.grow_to(data.len())?;
        } else {
            share.set(data.len());
        }
        let share = Arc::new(share);
        if self.reply_buffer.as_ref().is_none_or(|longest| longest.bytes() <= share.bytes()) {
            self.reply_buffer = Some(share.clone());
        }
        Ok(Bytes::from_owner(CountedReply { data, _share: share }))
    }

    /// The client has stopped reading replies.
    pub fn stall(&mut self) -> Result<()> {
        self.decoded.set(0);
        self.window.grow_to(STREAM_WINDOW_BYTES as usize)
    }

    pub fn resume(&mut self) {
        self.window.set(0);
    }
}
