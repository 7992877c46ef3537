//! The server's side of the local token, which [`gateraft_proto::local`] describes.

use std::io;

use futures::Stream;
use gateraft_proto::credentials::are_equal;
use gateraft_proto::local::{LINE_BYTES, LINE_START, LocalToken};
use gateraft_proto::port::{Accepted, Port};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::connection::{Identified, Peer, identify};

/// Takes the local token from each connection that starts with one. A connection with a wrong one
/// is dropped, so that a client which read the token of an earlier process tries again.
pub fn accept_local(
    token: LocalToken,
    port: Port,
) -> impl Stream<Item = Identified<BufReader<Accepted>>> {
    // The stream owns the token, which so ends with the listener.
    identify(port, move |stream| read_token(stream, format!("{LINE_START}{}\n", token.as_str())))
}

async fn read_token(stream: Accepted, expected: String) -> io::Result<(BufReader<Accepted>, Peer)> {
    // The buffer is only for a look at the first byte. Larger reads pass it by.
    let (mut stream, mut line) = (BufReader::with_capacity(1, stream), [0; LINE_BYTES]);
    if stream.fill_buf().await? != &LINE_START.as_bytes()[..1] {
        return Ok((stream, Peer::Other));
    }
    stream.read_exact(&mut line).await?;
    match are_equal(&String::from_utf8_lossy(&line), &expected) {
        true => Ok((stream, Peer::Account)),
        false => Err(io::Error::other("the local token is wrong")),
    }
}
