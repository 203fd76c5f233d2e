//! prost's codec, with a look at each message before it is decoded.

use std::sync::Arc;

use bytes::Buf;
use prost::Message;
use tonic::Status;
use tonic::codec::{self, DecodeBuf, Decoder};
use tonic_prost::{ProstDecoder, ProstEncoder};

pub trait Meter: Send + Sync {
    fn admit(&self, message: &[u8]) -> Result<(), Status>;
    /// About how much memory the last message took.
    fn decoded_bytes(&self) -> usize;
}

tokio::task_local! {
    /// Set while the server works on a call. tonic gives a codec no other way to know the call.
    pub static METER: Arc<dyn Meter>;
}

#[derive(Default)]
pub struct Codec<T, U>(std::marker::PhantomData<(T, U)>);

impl<T: Message + 'static, U: Message + Default + 'static> codec::Codec for Codec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = Metered<U>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::default()
    }

    fn decoder(&mut self) -> Self::Decoder {
        Metered(ProstDecoder::default())
    }
}

pub struct Metered<U>(ProstDecoder<U>);

impl<U: Message + Default> Decoder for Metered<U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        METER.try_with(|meter| meter.admit(buffer.chunk())).unwrap_or(Ok(()))?;
        self.0.decode(buffer)
    }
}
