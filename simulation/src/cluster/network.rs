//! Joins a process's connections to turmoil's.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use gateraft_proto::{Connection, Network};
use tokio::io::DuplexStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;
use tokio_stream::wrappers::UnboundedReceiverStream;
use turmoil::net::{TcpListener, TcpStream};

pub const PORT: u16 = 7420;
const SOCKET_BYTES: usize = 256 * 1024;

type Dial = (String, oneshot::Sender<io::Result<DuplexStream>>);

/// The turmoil host's end of a process's sockets.
pub struct HostSockets {
    dials: mpsc::UnboundedReceiver<Dial>,
    accepted: mpsc::UnboundedSender<DuplexStream>,
}

/// The process's end of its sockets.
pub struct ProcessSockets {
    pub network: Arc<dyn Network>,
    pub incoming: UnboundedReceiverStream<DuplexStream>,
}

pub fn socket_pair() -> (HostSockets, ProcessSockets) {
    let (dialer, dials) = mpsc::unbounded_channel();
    let (accepted, incoming) = mpsc::unbounded_channel();
    (
        HostSockets { dials, accepted },
        ProcessSockets { network: Arc::new(Dialer(dialer)), incoming: incoming.into() },
    )
}

struct Dialer(mpsc::UnboundedSender<Dial>);

#[async_trait]
impl Network for Dialer {
    async fn connect(&self, address: &str) -> io::Result<Box<dyn Connection>> {
        let (answer, answered) = oneshot::channel();
        self.0.send((address.into(), answer)).map_err(|_| io::ErrorKind::NetworkDown)?;
        Ok(Box::new(answered.await.map_err(|_| io::ErrorKind::NetworkDown)??))
    }
}

/// Runs a turmoil host, which dials and accepts for its process. With no process, it refuses
/// connections.
pub async fn run_host(host_sockets: Rc<Cell<Option<HostSockets>>>) -> turmoil::Result {
    let Some(HostSockets { mut dials, accepted }) = host_sockets.take() else {
        return std::future::pending().await;
    };
    let listener = TcpListener::bind(("0.0.0.0", PORT)).await?;
    loop {
        tokio::select! {
            biased;
            Some((address, answer)) = dials.recv() => {
                spawn_local(async move { answer.send(TcpStream::connect(address).await.map(forward)).ok() });
            }
            connection = listener.accept() => {
                accepted.send(forward(connection?.0)).ok();
            }
        }
    }
}

/// Copies bytes both ways between a turmoil socket and the stream that it returns.
fn forward(mut socket: TcpStream) -> DuplexStream {
    let (theirs, mut ours) = tokio::io::duplex(SOCKET_BYTES);
    spawn_local(async move {
        // hyper's `date` header holds real time, so a message's size can differ between runs. With
        // room for all that a tick can write, sizes never decide how many packets there are.
        tokio::io::copy_bidirectional_with_sizes(&mut socket, &mut ours, SOCKET_BYTES, SOCKET_BYTES)
            .await
            .ok()
    });
    theirs
}
