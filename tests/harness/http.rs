//! HTTP on loopback: one GET, and a webhook's receiver.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

/// The status and the body, if anything listens.
pub fn get(address: &str, path: &str) -> Option<(u16, String)> {
    get_with(address, path, "")
}

/// As [`get`], with further header lines.
pub fn get_with(address: &str, path: &str, headers: &str) -> Option<(u16, String)> {
    let answer = exchange(address, path, headers)?;
    Some((answer.split(' ').nth(1)?.parse().ok()?, answer.split_once("\r\n\r\n")?.1.into()))
}

/// Opens an address that signs in, as a browser does, and then gets `path` with the cookie.
pub fn get_signed_in(url: &str, path: &str) -> (u16, String) {
    let address = url.split('/').nth(2).unwrap();
    get_with(address, path, &format!("Cookie: {}\r\n", cookie_from(url))).unwrap()
}

/// The cookie that a browser gets when it opens the page's printed address.
pub fn cookie_from(url: &str) -> String {
    let (address, sign_in) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let answer = exchange(address, &format!("/{sign_in}"), "").unwrap();
    answer.split_once("set-cookie: ").unwrap().1.split_once(';').unwrap().0.into()
}

/// The whole answer to a GET.
pub fn exchange(address: &str, path: &str, headers: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address).ok()?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\nHost: {address}\r\n{headers}\r\n")
        .and_then(|()| stream.read_to_string(&mut answer))
        .ok()?;
    Some(answer)
}

pub struct Receiver {
    pub url: String,
    /// While this is set, the receiver answers 503 and keeps nothing.
    pub is_down: Arc<AtomicBool>,
    received: Arc<Mutex<Vec<Value>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Receiver {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/secret-path", listener.local_addr().unwrap());
        let (is_down, received) =
            (Arc::<AtomicBool>::default(), Arc::<Mutex<Vec<Value>>>::default());
        let (down, all) = (is_down.clone(), received.clone());
        let take = move |headers: HeaderMap, body: String| async move {
            if down.load(SeqCst) {
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            let headers: Value = headers
                .iter()
                .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
                .collect();
            all.lock().unwrap().push(json!({"headers": headers, "body": body}));
            StatusCode::NO_CONTENT
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(take)).into_future());
        Self { url, is_down, received, _runtime: runtime }
    }

    /// The requests in the order of arrival, each as `{headers, body}`.
    pub fn requests(&self) -> Vec<Value> {
        self.received.lock().unwrap().clone()
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.requests()
            .iter()
            .map(|request| serde_json::from_str(super::text(&request["body"])).unwrap())
            .collect()
    }
}
