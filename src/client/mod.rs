//! A Rust client: the generated stubs, and the calls that take more than one message.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_stream::wrappers::ReceiverStream;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Error as TransportError};
use tonic::{Code, Request, Status};

use crate::proto as pb;
use crate::proto::model_service_client::ModelServiceClient;
use crate::proto::prediction_service_client::PredictionServiceClient;
use crate::proto::training_service_client::TrainingServiceClient;
use crate::proto::watch_job_response::Event;

const REPLY_BYTES: usize = 1 << 30;

/// A connection to a server. Clones share it.
#[derive(Clone, Debug)]
pub struct Client {
    channel: Connection,
}

type Connection = InterceptedService<Channel, Bearer>;

/// What a protected server asks of its clients.
#[derive(Clone, Default)]
pub struct Credentials {
    pub token: Option<String>,
    /// A certificate authority to trust, in PEM. It turns TLS on.
    pub authority: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("a token has only visible ASCII characters")]
    Token,
    #[error(transparent)]
    Transport(#[from] TransportError),
}

/// Adds a token, if there is one, to every call.
#[derive(Clone, Debug)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request.metadata_mut().insert("authorization", value.clone());
        }
        Ok(request)
    }
}

impl Client {
    /// Connects to `HOST:PORT`, and again whenever the connection is lost. It uses TLS after
    /// `https://`, with an authority, or to send a token beyond loopback unless after `http://`.
    pub async fn connect(address: &str, credentials: Credentials) -> Result<Self, ConnectError> {
        let Credentials { token, authority } = credentials;
        let token =
            token.map(|token| format!("Bearer {}", token.trim()).parse::<AsciiMetadataValue>());
        let mut token = token.transpose().map_err(|_| ConnectError::Token)?;
        token.iter_mut().for_each(|value| value.set_sensitive(true));

        let host = address.trim_start_matches("https://").trim_start_matches("http://");
        let exposes_token = token.is_some() && host == address && !is_loopback(host);
        let is_secure = authority.is_some() || address.starts_with("https://") || exposes_token;
        let mut endpoint = Endpoint::from_shared(format!(
            "{}://{host}",
            if is_secure { "https" } else { "http" }
        ))?;
        if is_secure {
            endpoint = endpoint.tls_config(match authority {
                Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
                None => ClientTlsConfig::new().with_native_roots(),
            })?;
        }
        // A job may be quiet for long, so only pings can tell that its server has vanished.
        let endpoint = endpoint
            .http2_keep_alive_interval(Duration::from_secs(60))
            .keep_alive_timeout(Duration::from_secs(120));
        let channel = endpoint.connect_timeout(Duration::from_secs(10)).connect().await?;
        Ok(Self { channel: InterceptedService::new(channel, Bearer(token)) })
    }

    /// Talks over a stream that is already open.
    pub async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self, TransportError> {
        let mut stream = Some(TokioIo::new(stream));
        let connector = tower::service_fn(move |_| {
            std::future::ready(stream.take().ok_or_else(|| io::Error::other("the server has gone")))
        });
        let channel =
            Endpoint::from_static("http://perceptd").connect_with_connector(connector).await?;
        Ok(Self { channel: InterceptedService::new(channel, Bearer(None)) })
    }

    pub fn models(&self) -> ModelServiceClient<Connection> {
        ModelServiceClient::new(self.channel.clone()).max_decoding_message_size(REPLY_BYTES)
    }

    pub fn training(&self) -> TrainingServiceClient<Connection> {
        TrainingServiceClient::new(self.channel.clone()).max_decoding_message_size(REPLY_BYTES)
    }

    pub fn prediction(&self) -> PredictionServiceClient<Connection> {
        PredictionServiceClient::new(self.channel.clone()).max_decoding_message_size(REPLY_BYTES)
    }

    pub async fn find_model(&self, name: &str) -> Result<Option<pb::Model>, Status> {
        match self.models().get_model(pb::GetModelRequest { name: name.into() }).await {
            Err(status) if status.code() == Code::NotFound => Ok(None),
            reply => Ok(reply?.into_inner().model),
        }
    }

    /// All of a model's uploads, oldest first.
    pub async fn list_uploads(&self, model: &str) -> Result<Vec<pb::Upload>, Status> {
        let mut request =
            pb::ListUploadsRequest { model: model.into(), page_size: 1000, ..Default::default() };
        let mut uploads = Vec::new();
        loop {
            let page = self.training().list_uploads(request.clone()).await?.into_inner();
            uploads.extend(page.uploads);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(uploads);
            }
        }
    }

    /// Says whether it created the model.
    pub async fn create_if_absent(&self, request: pb::CreateModelRequest) -> Result<bool, Status> {
        match self.models().create_model(request).await {
            Err(status) if status.code() == Code::AlreadyExists => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    /// Sends `first` and then the chunks, as one upload. If a chunk fails, nothing is stored.
    pub async fn add_samples<E: From<Status> + Send + 'static>(
        &self,
        first: pb::AddSamplesRequest,
        chunks: impl Stream<Item = Result<pb::Columns, E>> + Send + 'static,
    ) -> Result<pb::Upload, E> {
        let message =
            |columns| pb::AddSamplesRequest { columns: Some(columns), ..Default::default() };
        let commit = pb::AddSamplesRequest { commit: true, ..Default::default() };
        let messages =
            chunks.map(move |chunk| chunk.map(message)).chain(stream::iter([Ok(commit)]));
        let reply =
            send(
                first,
                messages,
                |messages| async move { self.training().add_samples(messages).await },
            );
        Ok(reply.await?.upload.unwrap_or_default())
    }

    /// Sends `first` and then the chunks, as one evaluation.
    pub async fn evaluate<E: From<Status> + Send + 'static>(
        &self,
        first: pb::EvaluateRequest,
        chunks: impl Stream<Item = Result<pb::Columns, E>> + Send + 'static,
    ) -> Result<pb::EvaluateResponse, E> {
        let message =
            |columns| pb::EvaluateRequest { columns: Some(columns), ..Default::default() };
        let messages = chunks.map(move |chunk| chunk.map(message));
        send(first, messages, |messages| async move { self.prediction().evaluate(messages).await })
            .await
    }

    /// Passes each of a job's events to `see` once, and returns the finished job. It rides out a
    /// restart of the server.
    pub async fn wait_for_job(
        &self,
        id: &str,
        mut see: impl FnMut(&Event),
    ) -> Result<pb::Job, Status> {
        const PAUSE: Duration = Duration::from_millis(250);
        const MOST_RETRIES: u32 = 40;
        let mut request = pb::WatchJobRequest { id: id.into(), ..Default::default() };
        let mut retries = 0;
        loop {
            let watched = async {
                let mut events = self.training().watch_job(request.clone()).await?.into_inner();
                while let Some(pb::WatchJobResponse { sequence, event }) = events.message().await? {
                    (request.after_sequence, retries) = (sequence, 0);
                    match event {
                        Some(Event::Job(job)) => return Ok(job),
                        event => event.iter().for_each(&mut see),
                    }
                }
                Err(Status::unavailable("the server stopped before the job did"))
            };
            match watched.await {
                // tonic reports a connection that breaks in mid-stream as unknown.
                Err(status)
                    if matches!(status.code(), Code::Unavailable | Code::Unknown)
                        && retries < MOST_RETRIES =>
                {
                    retries += 1;
                    tokio::time::sleep(PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }
}

fn is_loopback(address: &str) -> bool {
    address.starts_with("localhost:")
        || address.parse().is_ok_and(|address: SocketAddr| address.ip().is_loopback())
}

/// Makes a streaming call whose messages may fail. A failure ends the stream, and is returned in
/// place of whatever the server makes of that.
async fn send<
    M: Send + 'static,
    R,
    E: From<Status> + Send + 'static,
    F: Future<Output = Result<tonic::Response<R>, Status>>,
>(
    first: M,
    rest: impl Stream<Item = Result<M, E>> + Send + 'static,
    call: impl FnOnce(ReceiverStream<M>) -> F,
) -> Result<R, E> {
    let (sender, messages) = tokio::sync::mpsc::channel(1);
    let feed = async move {
        let mut all = pin!(stream::iter([Ok(first)]).chain(rest));
        while let Some(message) = all.try_next().await? {
            if sender.send(message).await.is_err() {
                break;
            }
        }
        Ok::<_, E>(())
    };
    let mut reply = pin!(call(ReceiverStream::new(messages)));
    tokio::select! {
        biased;
        fed = feed => {
            // The server has let go of an unfinished upload by the time that it replies.
            let reply = reply.await;
            fed.and_then(|()| Ok(reply?.into_inner()))
        }
        reply = &mut reply => Ok(reply?.into_inner()),
    }
}
