//! The part of GitHub's REST API that gateraft uses, on loopback and over a real repository. Its
//! codes, messages and limits are those that `docs/github.md` lists.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::fake_repository::Repository;

pub const TOKEN: &str = "open-sesame-4711";
/// The size of a page. It is far below GitHub's, so that every list has several pages.
const PAGE_SIZE: usize = 2;
const RATE_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The call takes effect, and the connection breaks.
    LostReply,
    /// The call takes effect, and is never answered.
    Hang,
    BadGateway,
    RateLimit,
}

pub struct ServerState {
    pub repository: Repository,
    /// The faults to inject. Each applies to the next call that has its method, and its text in the
    /// path.
    pub faults: Vec<(&'static str, &'static str, Fault)>,
    pub is_down: bool,
    /// The calls so far, each as in `POST pulls 201`.
    pub calls: Vec<String>,
    /// How many calls came while a rate limit lasted.
    pub early_calls: usize,
    limited_until: Instant,
}

pub struct FakeGitHub {
    pub url: String,
    server_state: Arc<Mutex<ServerState>>,
    _runtime: tokio::runtime::Runtime,
}

impl FakeGitHub {
    pub fn start(remote: PathBuf) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/api/v3", listener.local_addr().unwrap());
        let server_state = Arc::new(Mutex::new(ServerState {
            repository: Repository::new(remote),
            faults: Vec::new(),
            is_down: false,
            calls: Vec::new(),
            early_calls: 0,
            limited_until: Instant::now(),
        }));
        let shared = server_state.clone();
        let take = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            let (fault, response) = shared.lock().unwrap().take(&method, &uri, &headers, &body);
            match fault {
                // Unlike a panic, this prints nothing.
                Some(Fault::LostReply) => std::panic::resume_unwind(Box::new(())),
                Some(Fault::Hang) => std::future::pending().await,
                _ => response,
            }
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(take)).into_future());
        Self { url, server_state, _runtime: runtime }
    }

    pub fn server_state(&self) -> MutexGuard<'_, ServerState> {
        let mut server_state = self.server_state.lock().unwrap();
        server_state.repository.notice_pushes();
        server_state
    }

    pub fn count(&self, start: &str) -> usize {
        self.server_state().calls.iter().filter(|call| call.starts_with(start)).count()
    }
}

impl ServerState {
    fn take(
        &mut self,
        method: &Method,
        uri: &Uri,
        headers: &HeaderMap,
        body: &str,
    ) -> (Option<Fault>, Response) {
        let path = uri.path().strip_prefix("/api/v3/repos/acme/shop/").unwrap_or("elsewhere");
        let applies = |(verb, part, _): &(&str, &str, _)| method == *verb && path.contains(part);
        let is_limited = Instant::now() < self.limited_until;
        let index = self.faults.iter().position(applies).filter(|_| !is_limited && !self.is_down);
        let fault = index.map(|index| self.faults.remove(index).2);
        self.early_calls += usize::from(is_limited);
        if fault == Some(Fault::RateLimit) {
            self.limited_until = Instant::now() + RATE_LIMIT;
        }
        let given = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
        let response = if self.is_down || fault == Some(Fault::BadGateway) {
            (StatusCode::BAD_GATEWAY, "<html>Unicorn!</html>").into_response()
        } else if Instant::now() < self.limited_until {
            let said = json!({"message": "You have exceeded a secondary rate limit."}).to_string();
            let wait = [("retry-after", RATE_LIMIT.as_secs().to_string())];
            (StatusCode::FORBIDDEN, wait, said).into_response()
        } else if given != format!("Bearer {TOKEN}") || !headers.contains_key("user-agent") {
            // GitHub does not repeat the token, but a proxy might.
            let said = json!({"message": format!("Bad credentials: {given}")}).to_string();
            (StatusCode::UNAUTHORIZED, said).into_response()
        } else if method != "GET" && headers.contains_key("if-none-match") {
            let said = json!({"message": "A write cannot be conditional"}).to_string();
            (StatusCode::BAD_REQUEST, said).into_response()
        } else {
            self.answer(method, path, uri.query().unwrap_or_default(), headers, body)
        };
        self.calls.push(format!("{method} {path} {}", response.status().as_u16()));
        (fault, response)
    }

    fn answer(
        &mut self,
        method: &Method,
        path: &str,
        query: &str,
        headers: &HeaderMap,
        body: &str,
    ) -> Response {
        let query = query.replace("%3A", ":").replace("%2F", "/");
        let asked = |name: &str| query.split('&').rev().find_map(|pair| pair.strip_prefix(name));
        let body = serde_json::from_str(body).unwrap_or_default();
        self.repository.notice_pushes();
        let (status, mut answer) = self.repository.answer(method.as_str(), path, &asked, &body);
        let mut more = HeaderMap::new();
        if let Value::Array(all) = &mut answer {
            let page = asked("page=").map_or(1, |page| page.parse().unwrap());
            if all.len() > page * PAGE_SIZE {
                let api = format!("http://{}/api/v3", headers["host"].to_str().unwrap());
                let next = format!("{api}/repos/acme/shop/{path}?{query}&page={}", page + 1);
                more.insert("link", format!("<{next}>; rel=\"next\"").parse().unwrap());
            }
            *all = all.drain(..).skip((page - 1) * PAGE_SIZE).take(PAGE_SIZE).collect();
        }
        if method == "GET" && status == 200 {
            let mut hasher = DefaultHasher::new();
            (answer.to_string(), more.len()).hash(&mut hasher);
            more.insert("etag", format!("\"{:x}\"", hasher.finish()).parse().unwrap());
            if headers.get("if-none-match") == more.get("etag") {
                return StatusCode::NOT_MODIFIED.into_response();
            }
        }
        (StatusCode::from_u16(status).unwrap(), more, answer.to_string()).into_response()
    }
}
