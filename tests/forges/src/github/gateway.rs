//! What GitHub does with every call: rate limits, credentials, redirects and ETags.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;

use super::app::App;
use super::repository::{ID, Repository};
use super::routes::{Asked, DOCS, invalid, not_found, refusal};
use super::{APP_LOGIN, TOKEN};
use crate::Fault;
use crate::http::{Request, Response, decode};

const HOURLY_LIMIT: usize = 5000;

#[derive(Default)]
pub(super) struct Gateway {
    pub app: App,
    pub counted_calls: usize,
    pub early_calls: usize,
    /// The last rate limit, and its end.
    limit: Option<(Fault, SystemTime)>,
}

impl Gateway {
    pub fn answer(
        &mut self,
        repository: &mut Repository,
        request: &Request,
        fault: Option<Fault>,
    ) -> Response {
        let now = SystemTime::now();
        self.limit.take_if(|(_, end)| *end <= now);
        self.early_calls += usize::from(self.limit.is_some());
        if let Some(kind @ (Fault::RateLimit | Fault::UnnamedRateLimit | Fault::PrimaryRateLimit)) =
            fault
        {
            self.limit = Some((kind, now + repository.settings.limit_lasts));
        }
        let response = match self.limit {
            Some((kind, end)) => limited(kind, end.duration_since(now).unwrap(), end),
            None if fault == Some(Fault::TooQuickly) => {
                invalid("Issue", "was submitted too quickly")
            }
            None => self.admit(repository, request),
        };
        self.counted_calls += usize::from(self.limit.is_none() && response.status != 304);
        self.with_limit_headers(response, repository.settings.calls_of_others)
    }

    fn admit(&mut self, repository: &mut Repository, request: &Request) -> Response {
        let given = request.header("authorization");
        let token = given.strip_prefix("Bearer ").or(given.strip_prefix("token ")).unwrap_or("");
        let parts: Vec<_> = request.path().split('/').skip(1).map(decode).collect();
        let parts: Vec<_> = parts.iter().map(String::as_str).collect();
        if request.header("user-agent").is_empty() {
            return refusal(403, "Request forbidden by administrative rules.");
        }
        if request.method != "GET" && !request.header("if-none-match").is_empty() {
            return refusal(400, "A write cannot be conditional");
        }
        let is_for_the_app = matches!(
            parts[..],
            ["api", "v3", "app", ..]
                | ["api", "v3", "repos", _, _, "installation"]
                | ["api", "v3", "repositories", _, "installation"]
        );
        let user = match token {
            _ if is_for_the_app => match super::app::check_jwt(token) {
                Ok(()) => APP_LOGIN,
                Err(message) => return refusal(401, message),
            },
            TOKEN => "bot",
            _ if self.app.accepts(token) => APP_LOGIN,
            // GitHub does not repeat the token, but a proxy might.
            _ => return refusal(401, &format!("Bad credentials: {given}")),
        };
        repository.catch_up();
        let response = self.route(repository, request, user, &parts);
        if request.method != "GET" {
            repository.catch_up();
        }
        let response = with_etag(request, response, repository.settings.etag_ignores_links);
        match repository.settings.classic_scopes.filter(|_| token == TOKEN) {
            Some(scopes) => response.with("x-oauth-scopes", scopes),
            None => response,
        }
    }

    fn route(
        &mut self,
        repository: &mut Repository,
        request: &Request,
        user: &'static str,
        parts: &[&str],
    ) -> Response {
        let is_named = |owner: &str, name: &str, known: &String| {
            owner.eq_ignore_ascii_case("acme") && name.eq_ignore_ascii_case(known)
        };
        let (name, earlier_names) = repository.names.split_last().unwrap();
        let below = match (&*request.method, parts) {
            ("POST", ["api", "graphql"]) => return repository.answer_graphql(&request.json()),
            ("POST", ["api", "v3", "app", "installations", id, "access_tokens"]) => {
                return self.app.give_token(id, &repository.settings);
            }
            (_, ["api", "v3", "repositories", id, below @ ..]) if *id == ID.to_string() => below,
            (_, ["api", "v3", "repos", owner, it, below @ ..]) if is_named(owner, it, name) => {
                below
            }
            (_, ["api", "v3", "repos", owner, it, ..])
                if earlier_names.iter().any(|name| is_named(owner, it, name)) =>
            {
                return moved(request);
            }
            _ => return not_found(),
        };
        let largest_page = repository.settings.page_size;
        repository.answer(&Asked { request, body: request.json(), user, largest_page }, below)
    }

    fn with_limit_headers(&self, response: Response, calls_of_others: usize) -> Response {
        if !response.header("x-ratelimit-reset").is_empty() {
            return response;
        }
        // This only counts: the limit is reached when a test says so, with a fault.
        let used = (self.counted_calls + calls_of_others) % HOURLY_LIMIT;
        let next_hour = (seconds_up(SystemTime::now()) / 3600 + 1) * 3600;
        with_usage(response, used, next_hour)
    }
}

fn with_usage(response: Response, used: usize, reset: u64) -> Response {
    response
        .with("x-ratelimit-limit", &HOURLY_LIMIT.to_string())
        .with("x-ratelimit-used", &used.to_string())
        .with("x-ratelimit-remaining", &(HOURLY_LIMIT - used).to_string())
        .with("x-ratelimit-reset", &reset.to_string())
}

/// Seconds since 1970, rounded up.
fn seconds_up(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap().as_secs() + 1
}

fn limited(kind: Fault, left: Duration, end: SystemTime) -> Response {
    let secondary = refusal(403, "You have exceeded a secondary rate limit.");
    match kind {
        Fault::RateLimit => secondary.with("retry-after", &left.as_secs_f64().ceil().to_string()),
        Fault::PrimaryRateLimit => {
            let refusal = refusal(403, "API rate limit exceeded for user ID 1.");
            with_usage(refusal, HOURLY_LIMIT, seconds_up(end))
        }
        _ => secondary,
    }
}

/// The address of a call by the repository's id, without its query.
pub(super) fn url_by_id(request: &Request) -> String {
    let skipped = if request.path().starts_with("/api/v3/repos/") { 6 } else { 5 };
    let below: String = request.path().split('/').skip(skipped).flat_map(|it| ["/", it]).collect();
    format!("http://{}/api/v3/repositories/{ID}{below}", request.header("host"))
}

/// The answer at a repository's old name.
fn moved(request: &Request) -> Response {
    let url = match request.query() {
        "" => url_by_id(request),
        query => format!("{}?{query}", url_by_id(request)),
    };
    let body = json!({"message": "Moved Permanently", "url": url, "documentation_url": DOCS});
    Response::new(if request.method == "GET" { 301 } else { 307 }, &body).with("location", &url)
}

fn with_etag(request: &Request, response: Response, ignores_links: bool) -> Response {
    if request.method != "GET" || response.status != 200 {
        return response;
    }
    let mut hasher = DefaultHasher::new();
    (&response.body, if ignores_links { "" } else { response.header("link") }).hash(&mut hasher);
    let etag = format!("\"{:x}\"", hasher.finish());
    let is_known = request.header("if-none-match").trim_start_matches("W/") == etag;
    if is_known { Response::new(304, &json!(null)) } else { response }.with("etag", &etag)
}
