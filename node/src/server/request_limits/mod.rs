//! Limits the memory that requests can take before they are decoded and checked.

mod schema;

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures::StreamExt;
use http::Request;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tonic::Status;
use tonic::body::Body;

use self::schema::count_messages;
use crate::replica::Replica;

/// The size of gRPC's message prefix: a compression flag and the message's length.
const PREFIX_BYTES: usize = 5;
const REQUEST_BYTES: u32 = 4 * 1024 * 1024;
/// The largest request that needs no share of `ROOM_BYTES`. Every report of a worker is smaller, so
/// large requests cannot keep one out.
const SMALL_REQUEST_BYTES: u32 = 128 * 1024;
/// The memory that all larger requests may take together.
pub(crate) const ROOM_BYTES: usize = 32 * 1024 * 1024;
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(30);
/// The most protobuf messages that one request may hold, nested ones included. An empty message
/// takes two bytes on the wire, but can take hundreds in memory.
const MESSAGES_IN_A_REQUEST: usize = 21_000;

/// Reads a request's first message and checks it against the limits. A large request is returned
/// with its share of `room`, which the caller holds until it has answered.
pub(crate) async fn take_in<'a>(
    replica: &Replica,
    room: &'a Semaphore,
    request: Request<Body>,
) -> Result<(Request<Body>, Option<SemaphorePermit<'a>>), Status> {
    let (head, mut body) = request.into_parts();
    let first = timeout(UPLOAD_TIMEOUT, read_first_message(replica, room, &mut body)).await;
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
    replica: &Replica,
    room: &'a Semaphore,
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
    let take_room = || room.try_acquire_many(length);
    let share = (length > SMALL_REQUEST_BYTES).then(take_room).transpose();
    let share = share.map_err(|_| replica.refuse_as_busy())?;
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
