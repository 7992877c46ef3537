//! One login's calls to one forge. They go one at a time, and each is made once: the cluster decides when
//! to try again, so that no wait holds a worker's slot.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use gateraft_proto::v1 as pb;
use http::HeaderMap;
use http_body_util::{BodyExt, Limited};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, Response, Url};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::app::{App, AppToken};
use super::cache::Cache;
use super::limits::{Limits, Refusal};
use super::rejected::{Rejected, fit_for_message};
use crate::forge::Unavailable;
use crate::output::excerpt::Excerpt;
use crate::output::text::without_controls;

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// The time that GitHub asks for between two writes.
const WRITE_PAUSE: Duration = Duration::from_secs(1);
const REDIRECTS: usize = 5;
const ANSWER_BYTES: usize = 64 << 20;

pub(super) enum Login {
    Token(String),
    App(Box<App>),
}

pub(super) struct Connection {
    pub api_url: String,
    pub forge_name: &'static str,
    pub is_gitea: bool,
    pub login: Login,
    http: Client,
    /// Held for the whole of a call.
    state: tokio::sync::Mutex<CallState>,
    cache: Mutex<Cache>,
}

/// What one call leaves for the next.
#[derive(Default)]
struct CallState {
    limits: Limits,
    app_token: Option<AppToken>,
}

#[derive(Clone)]
pub(in crate::forge) struct Answer {
    headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    /// A header's value, or nothing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn has_header(&self, name: &str) -> bool {
        self.headers.contains_key(name)
    }
}

impl Connection {
    pub fn new(settings: &pb::GitHub, login: Login) -> Result<Self> {
        (*gateraft_proto::credentials::cryptography()).clone().install_default().ok();
        // The client's own way to follow a 301 would turn a write into a read.
        let http = Client::builder().timeout(TIME_LIMIT).redirect(Policy::none());
        Ok(Self {
            api_url: settings.api_url().into(),
            forge_name: settings.forge_name(),
            is_gitea: settings.is_gitea,
            login,
            http: http.user_agent("gateraft").build().context("cannot set up HTTPS")?,
            state: Default::default(),
            cache: Mutex::default(),
        })
    }

    pub async fn call(&self, method: Method, url: Url, body: Option<&Value>) -> Result<Answer> {
        let state = &mut *self.state.lock().await;
        let had_app_token = state.app_token.is_some();
        let token = self.token(state).await?;
        match self.exchange(state, &token, (&method, &url, body)).await {
            Err(error) if had_app_token && super::status_of(&error) == Some(401) => {
                state.app_token = None;
                let token = self.token(state).await?;
                self.exchange(state, &token, (&method, &url, body)).await
            }
            answer => answer,
        }
    }

    /// Fetches a job's log, which may lie on another server, and returns the part that is worth reading.
    /// A log that cannot be had from there is no reason to wait.
    pub async fn log(&self, url: Url) -> Result<String> {
        let answer = self.call(Method::GET, url, None).await?;
        let mut body = answer.body.clone();
        if let Ok(elsewhere) = Url::parse(answer.header("location")) {
            let response =
                self.http.get(elsewhere).send().await.and_then(Response::error_for_status);
            let Ok(response) = response else { return Ok(String::new()) };
            body = read_body(response).await.unwrap_or_default();
        }
        let mut excerpt = Excerpt::default();
        excerpt.add(&without_controls(&String::from_utf8_lossy(&body)));
        Ok(excerpt.finish())
    }

    pub async fn check_reserve(&self) -> Result<(), Unavailable> {
        self.state.lock().await.limits.check_reserve()
    }

    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().expect("no holder of the cache panics")
    }

    async fn token(&self, state: &mut CallState) -> Result<String> {
        let app = match &self.login {
            Login::Token(token) => return Ok(token.clone()),
            Login::App(app) => app,
        };
        if let Some(token) = state.app_token.as_ref().filter(|token| !token.is_old()) {
            return Ok(token.text.clone());
        }
        let proof = app.proof()?;
        let mut ask = async |method, path: String| {
            let url = format!("{}/{path}", self.api_url).parse()?;
            let answer = self.exchange(state, &proof, (&method, &url, None)).await?;
            anyhow::Ok(serde_json::from_slice::<Value>(&answer.body)?)
        };
        let installation = ask(Method::GET, format!("repos/{}/installation", app.repository)).await;
        let installation = installation.context("cannot log in as the App")?["id"].take();
        let made =
            ask(Method::POST, format!("app/installations/{installation}/access_tokens")).await?;
        let token = made["token"].as_str().context("GitHub has given the App no token")?;
        state.app_token = Some(AppToken::new(token.into()));
        Ok(token.into())
    }

    /// Makes a call, and follows the forge's redirects within its own server. One that leads elsewhere is
    /// the answer to a read, and the token never goes there.
    async fn exchange(
        &self,
        state: &mut CallState,
        token: &str,
        (method, url, body): (&Method, &Url, Option<&Value>),
    ) -> Result<Answer> {
        state.limits.check()?;
        let route = url.as_str().strip_prefix(&self.api_url).unwrap_or(url.path());
        let call = format!("{method} {}", route.split('?').next().unwrap_or_default());
        let is_write = *method != Method::GET;
        let cached = self.cache().get(url).filter(|_| !is_write);
        let mut next = url.clone();
        for _ in 0..=REDIRECTS {
            let mut request = self.http.request(method.clone(), next.clone()).bearer_auth(token);
            if !self.is_gitea {
                request = request.header("accept", "application/vnd.github+json");
                request = request.header("x-github-api-version", "2022-11-28");
                if let Some(last) = state.limits.last_write.filter(|_| is_write) {
                    sleep_until(last + WRITE_PAUSE).await;
                }
            }
            if let Some(cached) = &cached {
                request = request.header("if-none-match", cached.header("etag"));
            }
            if let Some(body) = body {
                request = request.header("content-type", "application/json").body(body.to_string());
            }
            // It is noted before too, since the call may be dropped once it has been sent.
            let mut note_write = || {
                state.limits.last_write = is_write.then(Instant::now).or(state.limits.last_write)
            };
            note_write();
            let received = receive(request).await;
            note_write();
            let (status, answer) = received.map_err(|error| {
                let cause = gateraft_proto::root_cause(&*error).unwrap_or("no answer".into());
                Unavailable::because(format!(
                    "{call} failed at {}: {}",
                    self.api_url,
                    fit_for_message(token, &cause)
                ))
            })?;
            state.limits.note_usage(&answer.headers);
            let moved =
                next.join(answer.header("location")).ok().filter(|_| answer.has_header("location"));
            match (status, &cached, moved) {
                (304, Some(cached), _) => return Ok(cached.clone()),
                (301 | 302 | 307 | 308, _, Some(moved)) if moved.origin() == url.origin() => {
                    next = moved
                }
                (302, _, Some(_)) if !is_write => return Ok(answer),
                (200..=299, ..) => {
                    state.limits.note_success(is_write);
                    if !is_write {
                        self.cache().keep(url.clone(), &answer);
                    }
                    return Ok(answer);
                }
                _ => {
                    let call = format!("{} answered {call}", self.forge_name);
                    let rejected = Rejected::new(call, status, &answer.body, token);
                    let (forge, headers, said) =
                        (self.forge_name, &answer.headers, &*rejected.said);
                    state.limits.note_refusal(&Refusal { forge, status, headers, said }, is_write);
                    state.limits.check()?;
                    return Err(rejected.or_unavailable());
                }
            }
        }
        bail!("{} has redirected {call} more than {REDIRECTS} times", self.forge_name)
    }
}

type AnyError = Box<dyn std::error::Error + Send + Sync>;

async fn receive(request: reqwest::RequestBuilder) -> Result<(u16, Answer), AnyError> {
    let response = request.send().await?;
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    Ok((status, Answer { headers, body: read_body(response).await? }))
}

async fn read_body(response: Response) -> Result<Bytes, AnyError> {
    Ok(Limited::new(reqwest::Body::from(response), ANSWER_BYTES).collect().await?.to_bytes())
}
