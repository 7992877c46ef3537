//! Bounds the memory that requests take before any rule has seen them.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures::StreamExt;
use gateraft_proto::v1;
use http::Request;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, skip_field};
use prost_types::field_descriptor_proto::Type;
use prost_types::{DescriptorProto, FileDescriptorSet};
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;
use tonic::Status;
use tonic::body::Body;

use crate::errors;
use crate::node::Node;

/// A flag, and the length of the message.
const PREFIX_BYTES: usize = 5;
const REQUEST_BYTES: u32 = 4 * 1024 * 1024;
/// Above any report of a worker, so that none of them waits for room.
const SMALL_REQUEST_BYTES: u32 = 128 * 1024;
/// For all larger requests together.
pub(crate) const ROOM_BYTES: usize = 32 * 1024 * 1024;
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(30);
/// Two bytes on the wire can become hundreds in memory, if they are an empty message.
const MESSAGES_IN_A_REQUEST: usize = 20_000;

/// A large request comes back with its share of the room, which the caller holds until it has answered.
pub(crate) async fn admit(
    node: &Node,
    request: Request<Body>,
) -> Result<(Request<Body>, Option<SemaphorePermit<'_>>), Status> {
    let (head, mut body) = request.into_parts();
    let first = timeout(UPLOAD_TIMEOUT, read_first_message(node, &mut body)).await;
    let (bytes, share) =
        first.map_err(|_| Status::deadline_exceeded("the request has not arrived in time"))??;
    if bytes.len() > 2 * MESSAGES_IN_A_REQUEST
        && count_messages(head.uri.path(), &bytes[PREFIX_BYTES..]) > MESSAGES_IN_A_REQUEST
    {
        return Err(Status::out_of_range(format!(
            "the request has more than {MESSAGES_IN_A_REQUEST} entries, which is the limit"
        )));
    }
    Ok((Request::from_parts(head, rejoin(bytes, body)), share))
}

async fn read_first_message<'a>(
    node: &'a Node,
    body: &mut Body,
) -> Result<(Bytes, Option<SemaphorePermit<'a>>), Status> {
    let mut bytes = BytesMut::new();
    read_on(body, &mut bytes, PREFIX_BYTES).await?;
    let length = bytes.get(1..PREFIX_BYTES).map_or(0, |mut length| length.get_u32());
    if length > REQUEST_BYTES {
        return Err(Status::out_of_range(format!(
            "the request has {length} bytes, and the limit is {REQUEST_BYTES}"
        )));
    }
    let take_room = || node.room_for_requests.try_acquire_many(length);
    let share = (length > SMALL_REQUEST_BYTES).then(take_room).transpose();
    let share = share.map_err(|_| errors::busy(node))?;
    read_on(body, &mut bytes, PREFIX_BYTES + length as usize).await?;
    Ok((bytes.freeze(), share))
}

fn rejoin(start: Bytes, rest: Body) -> Body {
    let frames = BodyStream::new(Body::new(Full::new(start))).chain(BodyStream::new(rest));
    Body::new(StreamBody::new(frames))
}

/// Reads until there are `wanted` bytes, or the body ends.
async fn read_on(body: &mut Body, bytes: &mut BytesMut, wanted: usize) -> Result<(), Status> {
    bytes.reserve(wanted.saturating_sub(bytes.len()));
    while bytes.len() < wanted
        && let Some(frame) = body.frame().await
    {
        bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    Ok(())
}

/// Which fields hold messages.
#[derive(Default)]
struct Schema {
    /// The type of each RPC's request, by its path.
    requests: BTreeMap<String, String>,
    fields: BTreeMap<String, BTreeMap<u32, String>>,
}

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let mut schema = Schema::default();
    for file in FileDescriptorSet::decode(v1::DESCRIPTORS).expect("the build wrote it").file {
        schema.add(&format!(".{}", file.package()), &file.message_type);
        for service in &file.service {
            for method in &service.method {
                let path = format!("/{}.{}/{}", file.package(), service.name(), method.name());
                schema.requests.insert(path, method.input_type().into());
            }
        }
    }
    schema
});

impl Schema {
    fn add(&mut self, scope: &str, messages: &[DescriptorProto]) {
        for message in messages {
            let name = format!("{scope}.{}", message.name());
            self.add(&name, &message.nested_type);
            let nested = message.field.iter().filter(|field| field.r#type() == Type::Message);
            let nested = nested.map(|field| (field.number() as u32, field.type_name().into()));
            self.fields.insert(name, nested.collect());
        }
    }

    /// No type of the API holds itself, so this ends. It stops past the limit, and at bytes that will
    /// not decode anyway.
    fn count(&self, name: &str, mut bytes: &[u8]) -> usize {
        let mut count = 1;
        while count <= MESSAGES_IN_A_REQUEST
            && let Ok((number, kind)) = decode_key(&mut bytes)
        {
            let mut value = bytes;
            if skip_field(kind, number, &mut bytes, DecodeContext::default()).is_err() {
                break;
            }
            if let Some(nested) = self.fields[name].get(&number)
                && kind == WireType::LengthDelimited
                && let Ok(length) = prost::decode_length_delimiter(&mut value)
            {
                count += self.count(nested, &value[..length]);
            }
        }
        count
    }
}

fn count_messages(path: &str, request: &[u8]) -> usize {
    SCHEMA.requests.get(path).map_or(0, |name| SCHEMA.count(name, request))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_counted_at_every_depth_and_text_is_never_taken_for_them() {
        let gate = v1::Gate { checks: vec![v1::Check::default(); 3], ..Default::default() };
        let project = v1::Project {
            gates: vec![gate; 2],
            setup: Some("\u{4a}\0".repeat(100)),
            ..Default::default()
        };
        let request = v1::ApplyProjectRequest { project: Some(project), ..Default::default() };
        let (path, bytes) = ("/gateraft.v1.ProjectService/ApplyProject", request.encode_to_vec());

        assert_eq!(count_messages(path, &bytes), 1 + 1 + 2 + 6);
        assert!((0..bytes.len()).all(|cut| count_messages(path, &bytes[..cut]) == 1));
        // Each pair is an empty task.
        let flood = [0x1a, 0].repeat(1_000_000);
        let count = count_messages("/gateraft.v1.TaskService/ImportTasks", &flood);
        assert_eq!(count, MESSAGES_IN_A_REQUEST + 1);
    }
}
