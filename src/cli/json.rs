//! Messages as the JSON that grpcurl reads and writes.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::Value;

use crate::proto::DESCRIPTORS;

static POOL: LazyLock<Option<DescriptorPool>> =
    LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).ok());

fn descriptor<M>() -> Result<MessageDescriptor> {
    let name = std::any::type_name::<M>().rsplit("::").next().unwrap_or_default();
    let found =
        POOL.as_ref().and_then(|pool| pool.get_message_by_name(&format!("perceptd.v1.{name}")));
    found.with_context(|| format!("there is no message {name}"))
}

pub fn parse<M: Message + Default>(json: &str) -> Result<M> {
    let mut input = serde_json::Deserializer::from_str(json);
    let message = DynamicMessage::deserialize(descriptor::<M>()?, &mut input)?;
    input.end()?;
    Ok(message.transcode_to()?)
}

/// Unlike grpcurl's, its counts are numbers and not strings.
pub fn value<M: Message>(message: &M) -> Result<Value> {
    let message = DynamicMessage::decode(descriptor::<M>()?, &message.encode_to_vec()[..])?;
    let options = SerializeOptions::new().stringify_64_bit_integers(false);
    Ok(message.serialize_with_options(serde_json::value::Serializer, &options)?)
}

pub fn print(value: &Value) -> Result<()> {
    crate::terminal::console::print(format_args!("{value:#}"))
}
