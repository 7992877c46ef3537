//! tonic's protobuf codec, with buffers that start small. Most messages are far below its 8 KiB, and
//! each call takes four such buffers.

use std::marker::PhantomData;

use prost::Message;
use tonic::codec::BufferSettings;
use tonic_prost::{ProstDecoder, ProstEncoder};

const FIRST_BYTES: usize = 512;
/// The most bytes of a stream's messages that are sent in one batch.
const BATCH_BYTES: usize = 32 * 1024;

#[derive(Default)]
pub(crate) struct Codec<T, U>(PhantomData<(T, U)>);

impl<T: Message + 'static, U: Message + Default + 'static> tonic::codec::Codec for Codec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = ProstDecoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::new(FIRST_BYTES, BATCH_BYTES))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::new(FIRST_BYTES, BATCH_BYTES))
    }
}
