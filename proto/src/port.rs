//! A listening port that holds a bounded number of connections, and none that stays idle.
//!
//! A full port still takes a new connection: it closes the one that has been idle longest. So idle
//! connections neither keep a caller out, nor use the files that the disk needs.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::task::AtomicWaker;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, sleep_until};

/// How long a connection may go without a call.
const IDLE_TIME: Duration = Duration::from_secs(60);
const SWEEP_EVERY: Duration = Duration::from_secs(5);
/// The largest write that may be only the answer to a ping. A larger one is part of a response,
/// which may be read slowly.
const PING_BYTES: usize = 256;
const ERROR_PAUSE: Duration = Duration::from_millis(50);
/// How many of a port's connections cannot have a client's call under way. They leave room for the
/// other replicas, and for a caller to be told that the port is full.
pub const SPARE_CONNECTIONS: usize = 48;

/// A TCP listener with a limit on its open connections.
pub struct Port {
    listener: TcpListener,
    room: Arc<Semaphore>,
    table: Arc<Table>,
    accepted: u64,
    next_sweep: Instant,
}

/// The open connections of one port.
struct Table {
    open: Mutex<BTreeMap<u64, Usage>>,
    /// How many more connections may have a call under way.
    free_for_calls: AtomicUsize,
}

/// What one connection is used for. The server tells it, and the port closes connections by it.
#[derive(Clone)]
pub struct Usage(Arc<Shared>);

struct Shared {
    table: Arc<Table>,
    activity: Mutex<Activity>,
    is_closed: AtomicBool,
    waker: AtomicWaker,
}

/// How much a connection is in use. The port closes the least, so the fields are in the order in
/// which they keep it open.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Activity {
    calls: usize,
    is_from_replica: bool,
    idle_since: Instant,
    tokenless_calls: usize,
}

/// A call under way, for which its connection stays open.
pub struct Call(Usage);

/// A call under way that anyone may make. Its connection stays open unless the port is full.
pub struct TokenlessCall(Usage);

/// A connection that fails, as if it were reset, once its port wants it closed.
pub struct Accepted {
    stream: TcpStream,
    pub usage: Usage,
    number: u64,
    _room: OwnedSemaphorePermit,
}

impl Port {
    pub fn new(listener: TcpListener, most_connections: usize) -> Self {
        let free_for_calls = most_connections.saturating_sub(SPARE_CONNECTIONS).into();
        Self {
            listener,
            room: Semaphore::new(most_connections).into(),
            table: Table { open: Mutex::default(), free_for_calls }.into(),
            accepted: 0,
            next_sweep: Instant::now() + SWEEP_EVERY,
        }
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Waits for the next connection. Idle ones are closed only while this runs.
    pub async fn accept(&mut self) -> (Accepted, SocketAddr) {
        let (stream, from) = loop {
            tokio::select! {
                biased;
                () = sleep_until(self.next_sweep) => self.close_idle(),
                accepted = self.listener.accept() => match accepted {
                    Ok(accepted) => break accepted,
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        sleep(ERROR_PAUSE).await;
                    }
                },
            }
        };
        stream.set_nodelay(true).ok();
        let room = loop {
            if self.room.available_permits() == 0 {
                self.close_least_needed();
            }
            // A server may be slow to let go of a connection, and then the next one is closed.
            if let Ok(Ok(room)) =
                tokio::time::timeout(ERROR_PAUSE, self.room.clone().acquire_owned()).await
            {
                break room;
            }
        };
        let idle_since = Instant::now();
        let activity =
            Activity { calls: 0, is_from_replica: false, idle_since, tokenless_calls: 0 };
        let usage = Usage(Arc::new(Shared {
            table: self.table.clone(),
            activity: activity.into(),
            is_closed: false.into(),
            waker: AtomicWaker::new(),
        }));
        self.accepted += 1;
        self.table.open().insert(self.accepted, usage.clone());
        (Accepted { stream, usage, number: self.accepted, _room: room }, from)
    }

    fn close_idle(&mut self) {
        self.next_sweep = Instant::now() + SWEEP_EVERY;
        for usage in self.table.open().values() {
            let Activity { calls, is_from_replica, idle_since, tokenless_calls } =
                *usage.activity();
            if calls + tokenless_calls == 0 && !is_from_replica && idle_since.elapsed() >= IDLE_TIME
            {
                usage.close();
            }
        }
    }

    fn close_least_needed(&self) {
        let open = self.table.open();
        let unclosed = open.values().filter(|usage| !usage.0.is_closed.load(SeqCst));
        unclosed.min_by_key(|usage| *usage.activity()).inspect(|usage| usage.close());
    }
}

impl Table {
    fn open(&self) -> MutexGuard<'_, BTreeMap<u64, Usage>> {
        self.open.lock().expect("no holder of the connections panics")
    }
}

impl Usage {
    /// Notes the start of a call. `None` if as many connections have calls under way as may.
    pub fn begin_call(&self) -> Option<Call> {
        let mut activity = self.activity();
        if activity.calls == 0 {
            let free = &self.0.table.free_for_calls;
            free.fetch_update(SeqCst, SeqCst, |free| free.checked_sub(1)).ok()?;
        }
        activity.calls += 1;
        Some(Call(self.clone()))
    }

    pub fn begin_tokenless_call(&self) -> TokenlessCall {
        self.note_request();
        self.activity().tokenless_calls += 1;
        TokenlessCall(self.clone())
    }

    /// Notes a request that is soon answered.
    pub fn note_request(&self) {
        self.activity().idle_since = Instant::now();
    }

    /// Notes that another replica is at the other end. Such a connection may stay idle.
    pub fn note_replica(&self) {
        self.activity().is_from_replica = true;
    }

    fn activity(&self) -> MutexGuard<'_, Activity> {
        self.0.activity.lock().expect("no holder of the activity panics")
    }

    fn close(&self) {
        self.0.is_closed.store(true, SeqCst);
        self.0.waker.wake();
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let mut activity = self.0.activity();
        (activity.calls, activity.idle_since) = (activity.calls - 1, Instant::now());
        if activity.calls == 0 {
            self.0.0.table.free_for_calls.fetch_add(1, SeqCst);
        }
    }
}

impl Drop for TokenlessCall {
    fn drop(&mut self) {
        self.0.note_request();
        self.0.activity().tokenless_calls -= 1;
    }
}

impl Accepted {
    fn open_stream(&mut self, context: &Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        self.usage.0.waker.register(context.waker());
        match self.usage.0.is_closed.load(SeqCst) {
            true => Err(io::ErrorKind::ConnectionAborted.into()),
            false => Ok(Pin::new(&mut self.stream)),
        }
    }
}

impl Drop for Accepted {
    fn drop(&mut self) {
        self.usage.0.table.open().remove(&self.number);
    }
}

impl AsyncRead for Accepted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.open_stream(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Accepted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = self.open_stream(context)?.poll_write(context, bytes);
        if matches!(written, Poll::Ready(Ok(count)) if count > PING_BYTES) {
            self.usage.note_request();
        }
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.open_stream(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.open_stream(context)?.poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::task::JoinHandle;

    use super::*;

    async fn port(most_connections: usize) -> Port {
        Port::new(TcpListener::bind("127.0.0.1:0").await.unwrap(), most_connections)
    }

    /// A connection, with a server that lets go of it once it fails.
    async fn connect(port: &mut Port) -> (Usage, JoinHandle<()>) {
        let client = std::net::TcpStream::connect(port.address().unwrap()).unwrap();
        let (mut accepted, _) = port.accept().await;
        let usage = accepted.usage.clone();
        (usage, tokio::spawn(async move { drop((accepted.read_u8().await.unwrap_err(), client)) }))
    }

    fn closed(connections: &[(Usage, JoinHandle<()>)]) -> Vec<usize> {
        (0..connections.len()).filter(|at| connections[*at].1.is_finished()).collect()
    }

    #[tokio::test]
    async fn a_full_port_closes_the_longest_idle_and_keeps_its_spare_connections_free_of_calls() {
        let (mut port, mut all) = (port(SPARE_CONNECTIONS + 1).await, Vec::new());
        for _ in 0..=SPARE_CONNECTIONS {
            all.push(connect(&mut port).await);
        }
        let call = all[0].0.begin_call().unwrap();
        all[1].0.note_replica();
        all[2].0.note_request();

        all.push(connect(&mut port).await);
        all.push(connect(&mut port).await);

        assert_eq!(closed(&all), [3, 4]);
        assert!(all[0].0.begin_call().is_some() && all[5].0.begin_call().is_none());
        drop(call);
        assert!(all[5].0.begin_call().is_some());
    }

    #[tokio::test]
    async fn a_tokenless_call_keeps_its_connection_until_the_port_is_full() {
        let (mut port, mut all) = (port(2).await, Vec::new());
        for _ in 0..2 {
            all.push(connect(&mut port).await);
        }
        let _watch = all[0].0.begin_tokenless_call();
        drop(all[1].0.begin_tokenless_call());
        tokio::time::pause();
        tokio::time::timeout(IDLE_TIME * 2, port.accept()).await.ok();
        tokio::time::resume();
        assert_eq!(closed(&all), [1]);

        all.push(connect(&mut port).await);
        all.push(connect(&mut port).await);

        assert_eq!(closed(&all), [0, 1]);
    }

    #[tokio::test]
    async fn an_idle_connection_is_closed_unless_it_is_a_replicas() {
        let (mut port, mut all) = (port(100).await, Vec::new());
        for _ in 0..3 {
            all.push(connect(&mut port).await);
        }
        let _call = all[0].0.begin_call();
        all[1].0.note_replica();
        tokio::time::pause();

        tokio::time::timeout(IDLE_TIME - SWEEP_EVERY, port.accept()).await.ok();
        assert_eq!(closed(&all), [0; 0]);
        tokio::time::timeout(SWEEP_EVERY * 3, port.accept()).await.ok();
        assert_eq!(closed(&all), [2]);
    }
}
