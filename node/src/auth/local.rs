//! The server's side of the local token, which [`gateraft_proto::local`] describes.

use std::io;

use futures::Stream;
use gateraft_proto::credentials::are_equal;
use gateraft_proto::local::{LINE_BYTES, LINE_START, LocalToken};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::connection::{Identified, Peer, identify};

/// Takes the local token from each connection that starts with one. A connection with a wrong one
/// is dropped, so that a client which read the token of an earlier process tries again.
pub fn accept_local(
    token: LocalToken,
    incoming: impl Stream<Item = io::Result<TcpStream>>,
) -> impl Stream<Item = io::Result<Identified<TcpStream>>> {
    // The stream owns the token, which so ends with the listener.
    identify(incoming, move |stream| {
        read_token(stream, format!("{LINE_START}{}\n", token.as_str()))
    })
}

async fn read_token(mut stream: TcpStream, expected: String) -> io::Result<Identified<TcpStream>> {
    let mut line = [0; LINE_BYTES];
    stream.peek(&mut line[..1]).await?;
    if line[0] != LINE_START.as_bytes()[0] {
        return Ok(Identified(stream, Peer::Other));
    }
    stream.read_exact(&mut line).await?;
    match are_equal(&String::from_utf8_lossy(&line), &expected) {
        true => Ok(Identified(stream, Peer::Account)),
        false => Err(io::Error::other("the local token is wrong")),
    }
}
