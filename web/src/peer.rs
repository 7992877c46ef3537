//! The other end of one connection to the page.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use gateraft_sandbox::{Connector, connector};
use tokio::net::TcpListener;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

#[derive(Clone)]
pub(crate) struct Peer {
    pub address: SocketAddr,
    /// It is looked up at most once for all the connection's requests.
    connector: Arc<OnceCell<Connector>>,
}

impl Connected<IncomingStream<'_, TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        Self { address: *stream.remote_addr(), connector: Arc::default() }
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
