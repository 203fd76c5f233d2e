//! Caps the network's connections, so that uploads, logs and jobs still find file descriptors.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::{Stream, stream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Sleep, sleep};
use tonic::transport::server::Connected;

use crate::grpc::Admitted;

/// A connection past the limit stays this long, so that its calls can be told why they are refused.
const REFUSAL_TIME: Duration = Duration::from_secs(1);

pub struct Connection {
    stream: TcpStream,
    /// If it is past the limit.
    ends: Option<Pin<Box<Sleep>>>,
    _places: [Option<OwnedSemaphorePermit>; 2],
}

/// Admits `most` connections, and refuses a quarter as many at a time. Others wait to be accepted.
pub fn accept(listener: TcpListener, most: usize) -> impl Stream<Item = io::Result<Connection>> {
    let admitted = Arc::new(Semaphore::new(most));
    let open = Arc::new(Semaphore::new(most + most / 4 + 1));
    stream::unfold((listener, admitted, open), async |(listener, admitted, open)| {
        let place = open.clone().acquire_owned().await.ok();
        let connection = listener.accept().await.map(|(stream, _)| {
            stream.set_nodelay(true).ok();
            let admission = admitted.clone().try_acquire_owned().ok();
            let ends = admission.is_none().then(|| Box::pin(sleep(REFUSAL_TIME)));
            Connection { stream, ends, _places: [place, admission] }
        });
        Some((connection, (listener, admitted, open)))
    })
}

impl Connected for Connection {
    type ConnectInfo = Admitted;

    fn connect_info(&self) -> Admitted {
        Admitted(self.ends.is_none())
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.ends.as_mut().is_some_and(|ends| ends.as_mut().poll(context).is_ready()) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
