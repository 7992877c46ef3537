//! Connections. Production connects over TCP, and the simulation has a `Network` of its own.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gateraft_guards::guard;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tonic::transport::{Channel, Endpoint, Server};

// Without keepalive, a connection that a partition has cut hangs for good: a call's own time-out
// ends the call, but the next one goes down the same dead connection.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(2);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
// A follower forwards all calls over one connection. What a slow reader leaves unread counts
// against that connection's window, so the window is large enough for thousands of slow readers.
const STREAM_WINDOW_BYTES: u32 = 256 * 1024;
const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;

/// A stream of bytes in both directions.
pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

/// The way to open a connection to a replica.
#[async_trait]
pub trait Network: Send + Sync {
    /// Connects to `address`, which is `HOST:PORT`.
    async fn connect(&self, address: &str) -> io::Result<Box<dyn Connection>>;
}

pub struct Tcp;

impl Tcp {
    pub(crate) async fn stream(address: &str) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

#[async_trait]
impl Network for Tcp {
    async fn connect(&self, address: &str) -> io::Result<Box<dyn Connection>> {
        Ok(Box::new(Self::stream(address).await?))
    }
}

fn keepalive_timeout() -> Duration {
    if guard!("keepalive") { KEEPALIVE_TIMEOUT } else { Duration::from_hours(24) }
}

/// A channel that connects on first use, and again whenever its connection has died.
pub fn channel(network: Arc<dyn Network>, address: &str) -> io::Result<Channel> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .map_err(|_| io::Error::other(format!("{address:?} is not HOST:PORT")))?
        .connect_timeout(CONNECT_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .http2_keep_alive_interval(KEEPALIVE_INTERVAL)
        .keep_alive_timeout(keepalive_timeout())
        .keep_alive_while_idle(true);
    let address: Arc<str> = address.into();
    Ok(endpoint.connect_with_connector_lazy(tower::service_fn(move |_| {
        let (network, address) = (network.clone(), address.clone());
        async move { network.connect(&address).await.map(TokioIo::new) }
    })))
}

/// A server that drops the connections of dead clients.
pub fn server() -> Server {
    Server::builder()
        .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
        .http2_keepalive_timeout(Some(keepalive_timeout()))
}

/// Whether a call failed before it had a connection, so that nobody can have received it.
pub fn never_connected(error: &dyn Error) -> bool {
    causes(error).any(|cause| cause.is::<tonic::ConnectError>())
}

/// The innermost cause, which says more than the transport's own "transport error".
pub fn root_cause(error: &dyn Error) -> Option<String> {
    causes(error).last().map(ToString::to_string)
}

fn causes(error: &dyn Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(error.source(), |&cause| cause.source())
}
