//! A token's calls to one GitHub: its cache, its rate limit, and what each failure means.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use gateraft_proto::v1 as pb;
use http::HeaderMap;
use octocrab::service::middleware::cache::mem::InMemoryCache;
use octocrab::{GitHubError, Octocrab};
use tokio::time::Instant;

use super::GitHub;
use crate::forge::{Forge, Unavailable};
use crate::output::text::shorten;
use crate::secrets::KnownSecrets;

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// How long the cache of answers is kept, since it only grows. An answer that is cached and
/// unchanged costs nothing of the rate limit.
const CACHE_LIFE: Duration = Duration::from_secs(60 * 60);
/// The wait that GitHub asks for when a rate limit names no time.
const UNNAMED_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(60 * 60);
/// The most that is kept of an error's message. In an outage, that is a whole web page.
const MESSAGE_BYTES: usize = 600;

/// The worker's connections, by API address and by the token's variable. All steps and polls share
/// them, and so obey one rate limit.
#[derive(Default)]
pub(crate) struct Connections(Mutex<BTreeMap<(String, String), Arc<Connection>>>);

pub(super) struct Connection {
    api_url: String,
    token: String,
    state: Mutex<ConnectionState>,
}

#[derive(Default)]
struct ConnectionState {
    clients: Option<(Clients, Instant)>,
    limited: Option<(String, Instant)>,
}

/// A client with a cache for reads, and one without for writes. octocrab's cache makes any call to
/// a known address conditional, and GitHub allows that only in reads.
#[derive(Clone)]
struct Clients {
    reader: Octocrab,
    writer: Octocrab,
}

/// GitHub has answered, and would give the same answer again.
#[derive(Debug, thiserror::Error)]
#[error("GitHub answered {call} with {status}: {said}{}", hint(*status))]
pub(super) struct Rejected {
    call: String,
    pub status: u16,
    pub said: String,
}

impl Connections {
    pub fn forge(&self, settings: &pb::GitHub) -> Result<Arc<dyn Forge>> {
        let (api_url, name) = (settings.api_url(), settings.token_env());
        let token = std::env::var(name).unwrap_or_default().trim().to_owned();
        ensure!(
            !token.is_empty() && token.chars().all(|c| c.is_ascii_graphic()),
            "this worker has no GitHub token in {name}; set it, or name the workers that have one \
             with `labels` in [github]"
        );
        let new = || Connection { api_url: api_url.into(), token, state: Mutex::default() }.into();
        let mut all = self.0.lock().expect("no holder of the connections panics");
        Ok(Arc::new(GitHub {
            connection: all.entry((api_url.into(), name.into())).or_insert_with(new).clone(),
            repository: settings.repository.clone(),
            merge_method: settings.merge_method().into(),
        }))
    }
}

impl Connection {
    /// Makes a call, once. The cluster decides when to try again, so that no wait holds a worker's
    /// slot.
    pub async fn call<T, F: Future<Output = octocrab::Result<T>>>(
        &self,
        verb: &str,
        route: &str,
        send: impl FnOnce(Octocrab) -> F,
    ) -> Result<T> {
        let call = format!("{verb} {route}");
        let Clients { reader, writer } = self.clients()?;
        match send(if verb == "GET" { reader } else { writer }).await {
            Ok(answer) => Ok(answer),
            Err(octocrab::Error::GitHub { source, .. }) => Err(self.explain(call, *source)),
            Err(error) => {
                // The cache may have kept an answer that was cut short.
                self.state().clients = None;
                let cause = gateraft_proto::root_cause(&error).unwrap_or("no answer".into());
                let reason = format!("{call} failed at {}: {}", self.api_url, self.clean(&cause));
                Err(Unavailable::because(reason).into())
            }
        }
    }

    fn clients(&self) -> Result<Clients> {
        let (mut state, now) = (self.state(), Instant::now());
        if let Some((reason, until)) = state.limited.clone().filter(|(_, until)| *until > now) {
            return Err(Unavailable { reason, retry_after: Some(until - now) }.into());
        }
        if let Some((clients, _)) = state.clients.clone().filter(|(_, end)| *end > now) {
            return Ok(clients);
        }
        (*gateraft_proto::credentials::cryptography()).clone().install_default().ok();
        let http = reqwest::Client::builder().timeout(TIME_LIMIT).build();
        let http = http.context("cannot set up HTTPS")?;
        let start = || Octocrab::builder().personal_token(&*self.token).base_uri(&*self.api_url);
        let clients = Clients {
            reader: start()?.cache(InMemoryCache::new()).build_with_reqwest(http.clone())?,
            writer: start()?.build_with_reqwest(http)?,
        };
        state.clients = Some((clients.clone(), now + CACHE_LIFE));
        Ok(clients)
    }

    fn explain(&self, call: String, error: GitHubError) -> anyhow::Error {
        let details =
            error.errors.iter().flatten().map(|detail| match detail["message"].as_str() {
                Some(message) => format!("; {message}"),
                None => format!("; {detail}"),
            });
        let said = self.clean(&(error.message.clone() + &details.collect::<String>()));
        let status = error.status_code.as_u16();
        let wait = rate_limit(status, &error.headers.unwrap_or_default(), &said, SystemTime::now());
        if let Some(wait) = wait {
            let reason = format!("GitHub's rate limit is reached: {said}");
            self.state().limited = Some((reason.clone(), Instant::now() + wait));
            return Unavailable { reason, retry_after: Some(wait) }.into();
        }
        if status >= 500 || status == 408 {
            return Unavailable::because(format!("GitHub answered {call} with {status}")).into();
        }
        Rejected { call, status, said }.into()
    }

    fn clean(&self, text: &str) -> String {
        let text = KnownSecrets::new(vec![self.token.clone()]).mask(text);
        shorten(text.split_whitespace().collect::<Vec<_>>().join(" "), MESSAGE_BYTES)
    }

    fn state(&self) -> MutexGuard<'_, ConnectionState> {
        self.state.lock().expect("no holder of the state panics")
    }
}

/// How long to send nothing, if the answer is a rate limit. A 403 may also be a missing permission.
fn rate_limit(status: u16, headers: &HeaderMap, said: &str, now: SystemTime) -> Option<Duration> {
    let seconds = |name| Some(Duration::from_secs(headers.get(name)?.to_str().ok()?.parse().ok()?));
    let is_used_up = seconds("x-ratelimit-remaining") == Some(Duration::ZERO);
    let reset = seconds("x-ratelimit-reset").filter(|_| is_used_up);
    let reset =
        reset.map(|at| at.saturating_sub(now.duration_since(UNIX_EPOCH).unwrap_or_default()));
    let is_one = status == 429 || is_used_up || said.contains("rate limit");
    let wait = seconds("retry-after").or(reset).or(is_one.then_some(UNNAMED_WAIT));
    wait.filter(|_| matches!(status, 403 | 429)).map(|wait| wait.min(LONGEST_WAIT))
}

fn hint(status: u16) -> &'static str {
    match status {
        401 => "; the worker's token is wrong or has expired",
        403 => "; the worker's token may lack a permission",
        404 => "; either it does not exist, or the worker's token may not see it",
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_told_from_a_missing_permission_and_its_wait_is_read() {
        let (left, reset) = ("x-ratelimit-remaining", ("x-ratelimit-reset", "1900"));
        for (status, headers, said, wait) in [
            (403, &[("retry-after", "7"), (left, "0"), reset][..], "", Some(7)),
            (403, &[(left, "0"), reset], "", Some(900)),
            (403, &[(left, "9"), reset], "You have exceeded a secondary rate limit", Some(60)),
            (429, &[], "", Some(60)),
            (429, &[("retry-after", "99999999")], "", Some(3600)),
            (403, &[(left, "9"), reset], "Resource not accessible", None),
            (404, &[(left, "0"), reset], "Not Found", None),
        ] {
            let pair =
                |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
            let (headers, now) = (headers.iter().map(pair).collect(), Duration::from_secs(1000));
            let found = rate_limit(status, &headers, said, UNIX_EPOCH + now);
            assert_eq!(found, wait.map(Duration::from_secs), "{status} {headers:?}");
        }
    }
}
