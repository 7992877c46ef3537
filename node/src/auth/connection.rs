//! Connections whose other end has been identified, before any call is made on them.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use gateraft_proto::Connection;
use gateraft_proto::port::{Accepted, Port, Usage};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::timeout;
use tonic::transport::server::Connected;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// What the other end of a connection has shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    /// A replica's certificate.
    Replica,
    /// The local token, so it is a process of this replica's account.
    Account,
    Other,
}

/// What each call is told about its connection.
#[derive(Clone)]
pub struct Origin {
    pub(super) peer: Peer,
    pub(crate) usage: Usage,
}

pub struct Identified<C>(C, Origin);

/// Takes every connection, and asks nothing of it.
pub fn accept_all(port: Port) -> impl Stream<Item = Identified<Accepted>> {
    identify(port, async |stream| Ok((stream, Peer::Other)))
}

/// Does a handshake on each incoming connection. One whose handshake fails is dropped.
pub(super) fn identify<C, F: Future<Output = io::Result<(C, Peer)>>>(
    port: Port,
    handshake: impl Fn(Accepted) -> F,
) -> impl Stream<Item = Identified<C>> {
    let incoming = stream::unfold(port, async |mut port| Some((port.accept().await.0, port)));
    let shake = move |plain: Accepted| {
        let (usage, shaking) = (plain.usage.clone(), handshake(plain));
        async move {
            let shaken = timeout(HANDSHAKE_TIMEOUT, shaking).await.ok()?;
            let (stream, peer) =
                shaken.inspect_err(|error| tracing::debug!("a handshake failed: {error}")).ok()?;
            Some(Identified(stream, Origin { peer, usage }))
        }
    };
    // The port bounds how many are under way.
    incoming.map(shake).buffer_unordered(usize::MAX).filter_map(std::future::ready)
}

impl<C> Connected for Identified<C> {
    type ConnectInfo = Origin;

    fn connect_info(&self) -> Origin {
        self.1.clone()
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
