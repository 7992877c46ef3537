//! The connections to the page, and who is at the other end of each.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, Request};
use axum::serve::IncomingStream;
use gateraft_proto::port::{Accepted, Port, Usage};
use gateraft_sandbox::{Connector, connector};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

pub(crate) struct Listener(pub Port);

impl axum::serve::Listener for Listener {
    type Io = Accepted;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Accepted, SocketAddr) {
        self.0.accept().await
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.address()
    }
}

/// Tells the port that the request's connection is in use.
pub(crate) async fn note_request(
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
) -> Request {
    peer.usage.note_request();
    request
}

#[derive(Clone)]
pub(crate) struct Peer {
    pub address: SocketAddr,
    usage: Usage,
    /// It is looked up at most once for all the connection's requests.
    connector: Arc<OnceCell<Connector>>,
}

impl Connected<IncomingStream<'_, Listener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        Self {
            address: *stream.remote_addr(),
            usage: stream.io().usage.clone(),
            connector: Arc::default(),
        }
    }
}

impl Peer {
    /// Who has connected to the page, which is at `page` on loopback.
    pub async fn connector(&self, page: SocketAddr) -> Connector {
        let client = self.address;
        let look_up = async || {
            spawn_blocking(move || connector(client, page)).await.unwrap_or(Connector::Stranger)
        };
        *self.connector.get_or_init(look_up).await
    }
}
