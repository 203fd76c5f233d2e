//! Wires the service to its listeners.

mod connection;
mod socket;

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{FutureExt, Stream, StreamExt, stream};
pub(crate) use socket::SocketPath;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::server::Connected;
use tonic::transport::{Identity, Server, ServerTlsConfig};

pub use crate::data::Limits;
use crate::error::Error;
pub use crate::grpc::Tokens;
use crate::grpc::{Front, STREAM_WINDOW_BYTES};
pub use crate::service::Config;
use crate::service::Service;

/// How long calls under way have to finish at shutdown.
const DRAIN_TIME: Duration = Duration::from_secs(3);

/// How long checkpoints then have. The logs hold whatever they miss.
const CHECKPOINT_TIME: Duration = Duration::from_secs(20);

/// By default a peer may leave a TLS handshake unfinished for ever.
const HANDSHAKE_TIME: Duration = Duration::from_secs(30);

/// Where calls come from.
pub enum Listener {
    /// The network, and an owner-only socket in the data directory.
    Tcp(TcpListener, Security),
    /// One client in this process.
    InProcess(DuplexStream),
}

/// How the network listener is protected. The socket needs none, since only its owner can open it.
#[derive(Clone, Debug, Default)]
pub struct Security {
    /// Required on any address but loopback.
    pub tokens: Option<Tokens>,
    /// Required there too, unless `allows_plaintext`.
    pub tls: Option<Identity>,
    /// For a network that a proxy or a mesh encrypts.
    pub allows_plaintext: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "anyone who can reach that address could use and delete every model; give the server tokens, or listen on loopback"
    )]
    Unprotected,
    #[error(
        "tokens and rows would cross the network in the clear; pass --tls-cert and --tls-key, or --plaintext if something else encrypts them"
    )]
    Unencrypted,
    #[error("the TLS certificate or key cannot be used")]
    Tls(#[from] tonic::transport::Error),
    #[error("another perceptd is using {0}; stop it, or choose another data directory")]
    Locked(PathBuf),
    #[error(
        "{0} is damaged: {1}. Nothing has been deleted. Use `perceptd restore` to make a new directory from a backup"
    )]
    Damaged(PathBuf, String),
    #[error("cannot use the data directory {0}: {1}")]
    Failed(PathBuf, String),
}

/// Opens the data directory and starts serving. The returned task ends once `shutdown` has
/// completed, calls have drained and the directory is free again.
pub async fn start(
    config: Config,
    listener: Listener,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> Result<JoinHandle<()>, StartError> {
    let limits = config.limits;
    let mut network = tuned(&limits);
    if let Listener::Tcp(tcp, Security { tokens, tls, allows_plaintext }) = &listener {
        let is_local =
            tcp.local_addr().is_ok_and(|address| address.ip().to_canonical().is_loopback());
        if !is_local && tokens.is_none() {
            return Err(StartError::Unprotected);
        }
        if !is_local && tls.is_none() && !allows_plaintext {
            return Err(StartError::Unencrypted);
        }
        if let Some(identity) = tls {
            let tls = ServerTlsConfig::new().identity(identity.clone()).timeout(HANDSHAKE_TIME);
            network = network.tls_config(tls)?;
        }
    }
    let directory = config.data_dir.clone();
    let failed = |error: Error| match error {
        Error::Damaged(cause) => StartError::Damaged(directory.clone(), cause),
        other => StartError::Failed(directory.clone(), other.to_string()),
    };
    let opened = tokio::task::spawn_blocking(move || Service::open(&config)).await;
    let opened = opened.map_err(|error| failed(Error::Internal(error.to_string())))?;
    let service = opened.map_err(failed)?.ok_or_else(|| StartError::Locked(directory.clone()))?;

    let listening = async {
        let registry = &service.registry;
        let front = Front::new(registry.clone(), crate::grpc::routes(registry).await?);
        match listener {
            Listener::InProcess(pipe) => {
                let incoming = stream::iter([Ok(pipe)]).chain(stream::pending());
                Ok((vec![serve(&service, tuned(&limits), front, incoming)], None))
            }
            Listener::Tcp(tcp, Security { tokens, .. }) => {
                let socket = SocketPath::in_directory(&directory)?.bind()?;
                let incoming = connection::accept(tcp, limits.connections.most());
                let mut servers =
                    vec![serve(&service, network, front.clone().with_tokens(tokens), incoming)];
                let Some((socket, file)) = socket else { return Ok((servers, None)) };
                servers.push(serve(
                    &service,
                    tuned(&limits),
                    front,
                    UnixListenerStream::new(socket),
                ));
                Ok((servers, Some(file)))
            }
        }
    };
    let (servers, socket_file) = listening.await.inspect_err(|_| service.stop()).map_err(failed)?;

    Ok(tokio::spawn(async move {
        shutdown.await;
        drop(socket_file);
        service.stop();
        let drained = async {
            join_all(servers).await;
            service.drained().await;
        };
        if tokio::time::timeout(DRAIN_TIME, drained).await.is_err() {
            tracing::warn!("stopping with connections still open");
        }
        if tokio::time::timeout(CHECKPOINT_TIME, service.close()).await.is_err() {
            tracing::warn!("stopping without a checkpoint of every model");
        }
    }))
}

/// Makes a data directory, which must be new or empty, from what the `Backup` call sent.
pub fn restore(backup: impl std::io::Read, data_dir: &Path) -> std::io::Result<()> {
    crate::service::restore(backup, data_dir).map_err(|error| match error {
        Error::Damaged(cause) => std::io::Error::other(format!("it is damaged: {cause}")),
        other => std::io::Error::other(other.to_string()),
    })
}

fn tuned(limits: &Limits) -> Server {
    // Above the limit, so that a stream is refused and not left waiting.
    let most_streams = limits.streams.most() + 1024;
    Server::builder()
        // For Prometheus.
        .accept_http1(true)
        .max_concurrent_streams(most_streams as u32)
        // By default, a client that cancels over 20 calls at once loses its whole connection.
        .http2_max_pending_accept_reset_streams(Some(most_streams))
        // Large frames and windows let an upload keep arriving while its last message is written.
        .max_frame_size(1 << 20)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(16 << 20)
        // A client that has vanished would otherwise hold its upload open for ever.
        .http2_keepalive_interval(Some(Duration::from_secs(60)))
        .http2_keepalive_timeout(Some(Duration::from_secs(120)))
}

fn serve<Io>(
    service: &Service,
    server: Server,
    front: Front,
    incoming: impl Stream<Item = std::io::Result<Io>> + Send + 'static,
) -> JoinHandle<()>
where
    Io: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
{
    let stopped = service.registry.context.stopped();
    let answer = move |request| front.clone().answer(request).map(Ok::<_, Infallible>);
    // Accepting fails at once and for as long as there are no file descriptors to spare.
    let incoming = incoming.then(async |accepted| {
        if accepted.is_err() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        accepted
    });
    let server = server.serve_with_incoming_shutdown(tower::service_fn(answer), incoming, stopped);
    tokio::spawn(
        server.map(|ended| ended.unwrap_or_else(|error| tracing::error!(%error, "serving failed"))),
    )
}
