//! The server that takes a client's calls to either forge. It logs them, and can delay, hold or
//! spoil them. Behind it is the stand-in, or a connection to Gitea.

use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::{HeaderMap, Method, Uri};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::http::{Request, Response};
use crate::port::Port;
use crate::{Call, Calls, DEADLINE, retry};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The call takes effect, and the connection breaks.
    LostReply,
    /// The call takes effect, and is never answered.
    Hang,
    BadGateway,
    /// A secondary rate limit, with `retry-after`. This and the ones below are only GitHub's.
    RateLimit,
    /// A secondary rate limit that names no time.
    UnnamedRateLimit,
    /// The primary rate limit: no calls remain until `x-ratelimit-reset`.
    PrimaryRateLimit,
    /// The 422 that says "was submitted too quickly".
    TooQuickly,
}

/// What answers a call. With `None`, the connection breaks.
type Backend = dyn Fn(&Request, Option<Fault>) -> Option<Response> + Send + Sync;

pub struct Api {
    port: Port,
    shared: Arc<Shared>,
    /// `None` while the server is stopped.
    runtime: Mutex<Option<Runtime>>,
}

struct Shared {
    backend: Box<Backend>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    calls: Vec<Call>,
    /// How many of `calls` came before the last [`Api::forget_calls`].
    forgotten: usize,
    faults: Vec<(Pattern, Fault)>,
    holds: Vec<(Pattern, mpsc::Sender<()>, oneshot::Receiver<()>)>,
    is_down: bool,
    delay: Duration,
}

/// The calls that have this method, or any if it is `*`, and this text in their [`Call::path`].
struct Pattern {
    method: String,
    part: String,
}

impl Pattern {
    fn new(method: &str, part: &str) -> Self {
        Self { method: method.into(), part: part.into() }
    }

    fn fits(&self, call: &Call) -> bool {
        (self.method == "*" || self.method == call.method) && call.path.contains(&self.part)
    }
}

/// A call that is kept from the forge until this is dropped.
pub struct Hold {
    arrival: mpsc::Receiver<()>,
    _release: oneshot::Sender<()>,
}

impl Hold {
    /// Waits for the call, runs `meanwhile`, and then passes the call on.
    #[track_caller]
    pub fn then<T>(self, meanwhile: impl FnOnce() -> T) -> T {
        self.arrival.recv_timeout(DEADLINE).expect("waited in vain for the call");
        meanwhile()
    }
}

impl Api {
    pub(crate) fn start(
        backend: impl Fn(&Request, Option<Fault>) -> Option<Response> + Send + Sync + 'static,
    ) -> Self {
        let shared = Arc::new(Shared { backend: Box::new(backend), state: Mutex::default() });
        let api = Self { port: Port::claim(), shared, runtime: Mutex::default() };
        api.listen();
        api
    }

    pub(crate) fn listen(&self) {
        // A process that another test is forking may still hold the old socket.
        let bind = || TcpListener::bind(self.port.address()).map_err(|error| error.to_string());
        let listener = retry("the API's port", bind);
        listener.set_nonblocking(true).unwrap();
        let shared = self.shared.clone();
        let take = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            let headers = headers.iter().map(|(name, value)| {
                (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
            });
            let target = uri.path_and_query().unwrap().to_string();
            let request =
                Request { method: method.to_string(), target, headers: headers.collect(), body };
            let Some(Response { status, headers, body }) = shared.take(request).await else {
                // This breaks the connection. Unlike a panic, it prints nothing.
                std::panic::resume_unwind(Box::new(()))
            };
            let start = axum::http::Response::builder().status(status);
            let head = headers.iter().fold(start, |head, (name, value)| head.header(name, value));
            head.body(Body::from(body)).unwrap()
        };
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            axum::serve(listener, axum::Router::new().fallback(take)).await
        });
        *self.runtime.lock().unwrap() = Some(runtime);
    }

    /// Closes the port and every connection.
    pub(crate) fn stop(&self) {
        self.runtime.lock().unwrap().take();
    }

    pub(crate) fn origin(&self) -> String {
        format!("http://{}", self.port.address())
    }

    pub fn calls(&self) -> Calls {
        let state = self.shared.state();
        Calls(state.calls[state.forgotten..].to_vec())
    }

    /// How many calls start with this, as in `POST pulls 201`.
    pub fn count(&self, start: &str) -> usize {
        self.calls().count(start)
    }

    pub fn forget_calls(&self) {
        let mut state = self.shared.state();
        state.forgotten = state.calls.len();
    }

    /// Holds the next call that has this method, or any if it is `*`, and `part` in its path.
    pub fn hold(&self, method: &str, part: &str) -> Hold {
        let ((arrive, arrival), (release, released)) = (mpsc::channel(), oneshot::channel());
        self.shared.state().holds.push((Pattern::new(method, part), arrive, released));
        Hold { arrival, _release: release }
    }

    /// Plans a fault for the next such call that has none yet.
    pub fn inject(&self, method: &str, part: &str, fault: Fault) {
        self.shared.state().faults.push((Pattern::new(method, part), fault));
    }

    /// Waits until every planned fault has struck, and its call has taken effect.
    #[track_caller]
    pub fn await_faults(&self) {
        let await_state = |is_reached: &dyn Fn(&State) -> bool| {
            retry("a fault", || {
                is_reached(&self.shared.state()).then_some(()).ok_or("no call".into())
            });
        };
        await_state(&|state| state.faults.is_empty());
        let count = self.shared.state().calls.len();
        let is_through = |call: &Call| call.status.is_some() || call.ended.is_some();
        await_state(&|state| state.calls[..count].iter().all(is_through));
    }

    /// While this is set, each call gets a 502. People can still use the forge.
    pub fn set_down(&self, is_down: bool) {
        self.shared.state().is_down = is_down;
    }

    /// Makes each call take this much longer, so that calls which can overlap do.
    pub fn set_delay(&self, delay: Duration) {
        self.shared.state().delay = delay;
    }
}

/// A call in the log. It ends when this is dropped, which also happens if the caller hangs up.
struct OpenCall<'a> {
    shared: &'a Shared,
    index: usize,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        self.shared.state().calls[self.index].ended = Some(Instant::now());
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    async fn take(self: Arc<Self>, request: Request) -> Option<Response> {
        let (call, hold, delay) = {
            let mut state = self.state();
            let call = Call {
                method: request.method.clone(),
                path: below_repository(request.path()).into(),
                query: request.query().into(),
                status: None,
                arrived: Instant::now(),
                ended: None,
            };
            let hold = state.holds.iter().position(|(pattern, ..)| pattern.fits(&call));
            state.calls.push(call);
            let call = OpenCall { shared: &self, index: state.calls.len() - 1 };
            (call, hold.map(|index| state.holds.remove(index)), state.delay)
        };
        if let Some((_, arrive, released)) = hold {
            arrive.send(()).ok();
            released.await.ok();
        }
        tokio::time::sleep(delay).await;
        let fault = self.state().fault_for(call.index);
        let response = if fault == Some(Fault::BadGateway) {
            Response::text(502, "text/html", "<html>Unicorn!</html>")
        } else {
            let shared = self.clone();
            tokio::task::spawn_blocking(move || (shared.backend)(&request, fault)).await.ok()??
        };
        self.state().calls[call.index].status = Some(response.status);
        match fault {
            Some(Fault::LostReply) => None,
            Some(Fault::Hang) => std::future::pending().await,
            _ => Some(response),
        }
    }
}

impl State {
    fn fault_for(&mut self, call: usize) -> Option<Fault> {
        if self.is_down {
            return Some(Fault::BadGateway);
        }
        let index = self.faults.iter().position(|(pattern, _)| pattern.fits(&self.calls[call]))?;
        Some(self.faults.remove(index).1)
    }
}

/// What follows `/api/v?/repos/OWNER/NAME/` or `/api/v?/repositories/ID/`, or else the whole path.
fn below_repository(path: &str) -> &str {
    let parts = match path.split('/').nth(3) {
        Some("repos") => 6,
        Some("repositories") => 5,
        _ => return path,
    };
    path.splitn(parts + 1, '/').nth(parts).unwrap_or_default()
}
