//! Makes any call with JSON, as grpcurl does.

use std::sync::LazyLock;

use futures_util::{Stream, StreamExt};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::Value;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::Channel;
use tonic::{Request, Status, Streaming};

pub static POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(perceptd::proto::DESCRIPTORS).unwrap());

/// The client keeps tonic's default limit of 4 MiB on a reply.
pub async fn open(
    (channel, token): (Channel, Option<String>),
    rpc: &str,
    messages: impl Stream<Item = Value> + Send + 'static,
) -> Result<Streaming<Value>, Status> {
    let mut methods = POOL.services().flat_map(|service| service.methods().collect::<Vec<_>>());
    let method = methods.find(|method| method.name() == rpc).unwrap();
    let path = format!("/{}/{rpc}", method.parent_service().full_name()).parse().unwrap();
    let input = method.input();
    let messages =
        messages.map(move |json| DynamicMessage::deserialize(input.clone(), json).unwrap());
    let mut client = tonic::client::Grpc::new(channel);
    client.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
    let mut request = Request::new(messages);
    if let Some(token) = token {
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    }
    Ok(client.streaming(request, path, Json(method.output())).await?.into_inner())
}

pub fn to_json(descriptor: MessageDescriptor, bytes: impl bytes::Buf) -> Value {
    let options = SerializeOptions::new().stringify_64_bit_integers(false);
    let message = DynamicMessage::decode(descriptor, bytes).unwrap();
    message.serialize_with_options(serde_json::value::Serializer, &options).unwrap()
}

#[derive(Clone)]
struct Json(MessageDescriptor);

impl Codec for Json {
    type Encode = DynamicMessage;
    type Decode = Value;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Json {
    type Item = DynamicMessage;
    type Error = Status;

    fn encode(
        &mut self,
        message: DynamicMessage,
        buffer: &mut EncodeBuf<'_>,
    ) -> Result<(), Status> {
        message.encode(buffer).map_err(|error| Status::internal(error.to_string()))
    }
}

impl Decoder for Json {
    type Item = Value;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Value>, Status> {
        Ok(Some(to_json(self.0.clone(), buffer)))
    }
}
