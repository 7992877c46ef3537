//! Connections whose other end has been identified, before any call is made on them.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::{Stream, StreamExt};
use gateraft_proto::Connection;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::timeout;
use tonic::transport::server::Connected;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// The most handshakes under way at once. It is so high that sockets which send nothing time out,
/// or exhaust the file descriptors, before they fill it and keep others out.
const HANDSHAKES_IN_FLIGHT: usize = 32_768;

/// What the other end of a connection has shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    /// A replica's certificate.
    Replica,
    /// The local token, so it is a process of this replica's account.
    Account,
    Other,
}

pub struct Identified<C>(pub(super) C, pub(super) Peer);

/// Does a handshake on each incoming connection. One whose handshake fails is dropped.
pub(super) fn identify<C, D, F: Future<Output = io::Result<Identified<D>>>>(
    incoming: impl Stream<Item = io::Result<C>>,
    handshake: impl Fn(C) -> F,
) -> impl Stream<Item = io::Result<Identified<D>>> {
    let shake = move |plain: io::Result<C>| {
        let shaking = plain.map(&handshake);
        async move {
            let shaken = match shaking {
                Ok(shaking) => timeout(HANDSHAKE_TIMEOUT, shaking).await.ok()?,
                Err(error) => return Some(Err(error)),
            };
            shaken.inspect_err(|error| tracing::debug!("a handshake failed: {error}")).ok().map(Ok)
        }
    };
    incoming.map(shake).buffer_unordered(HANDSHAKES_IN_FLIGHT).filter_map(std::future::ready)
}

impl<C> Connected for Identified<C> {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.1
    }
}

impl<C: Connection> AsyncRead for Identified<C> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl<C: Connection> AsyncWrite for Identified<C> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
