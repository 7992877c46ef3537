//! Bounds the memory that requests take before any rule has seen them.

mod schema;

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures::StreamExt;
use http::Request;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;
use tonic::Status;
use tonic::body::Body;

use self::schema::count_messages;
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
