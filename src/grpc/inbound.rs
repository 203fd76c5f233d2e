//! Reads a client's stream of rows, for AddSamples and Evaluate alike.

use std::sync::Arc;

use tonic::{Request, Status, Streaming};

use super::access::{Addressed, Scope};
use crate::error::{Invalid, Result, quote};
use crate::proto::{METER, Sent};
use crate::service::{Context, Model, Rows};

/// Small messages are gathered up to this much memory, since each trip off the runtime has its price.
const GATHER_BYTES: usize = 1 << 20;

/// Takes a stream's rows, off the runtime.
pub trait Sink: Send + 'static {
    fn rows(&self) -> usize;
    fn append(&mut self, rows: &Rows) -> Result<()>;
}

/// A stream's first message, which names its model, and the rest.
pub async fn open<M: Addressed>(
    context: &Context,
    request: Request<Streaming<M>>,
) -> Result<(M, Streaming<M>), Status> {
    let (scope, mut stream) = Scope::of(request)?;
    let first = context.until_stopped(stream.message()).await??;
    let first =
        first.ok_or_else(|| Invalid::field("model", "is missing, as the stream had no message"))?;
    scope.check(first.model())?;
    Ok((first, stream))
}

/// Only the first message need name the model, but a later one must not name another.
pub fn check_model(first: &str, later: &str) -> Result<(), Invalid> {
    if later.is_empty() || later == first {
        return Ok(());
    }
    Err(Invalid::field(
        "model",
        format!("changes to {} within the stream; open another", quote(later)),
    ))
}

/// Feeds `first` and the rest of the stream to a sink.
pub async fn drain<M, S: Sink>(
    model: &Arc<Model>,
    first: M,
    mut stream: Streaming<M>,
    mut sink: S,
    mut unpack: impl FnMut(M) -> Result<Sent>,
) -> Result<S, Status> {
    let (mut gathered, mut bytes) = (Vec::new(), 0);
    let mut next = Some(first);
    while let Some(message) = next {
        bytes += METER.with(|meter| meter.decoded_bytes());
        match (unpack(message)?, gathered.last_mut()) {
            (Sent::Rows(more), Some(Sent::Rows(rows))) => rows.extend(more),
            (sent, _) => gathered.push(sent),
        }
        if bytes >= GATHER_BYTES {
            sink = pour(model, std::mem::take(&mut gathered), sink).await?;
            bytes = 0;
        }
        next = model.context.until_stopped(stream.message()).await??;
    }
    Ok(pour(model, gathered, sink).await?)
}

async fn pour<S: Sink>(model: &Arc<Model>, gathered: Vec<Sent>, mut sink: S) -> Result<S> {
    let work = move |model: &Arc<Model>| {
        for sent in gathered {
            let earlier = sink.rows();
            let appended =
                sent.with_truth(&model.context.limits).and_then(|rows| sink.append(&rows));
            appended.map_err(|error| error.after_rows(earlier))?;
        }
        Ok(sink)
    };
    model.offload(work).await
}
