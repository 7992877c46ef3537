//! Calls to the REST API of a forge, for one repository.

mod app;
mod cache;
mod connection;
mod limits;
mod rejected;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use gateraft_proto::v1 as pb;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::app::App;
pub(super) use self::connection::Answer;
use self::connection::{Connection, Login};
pub(super) use self::rejected::Rejected;
use super::Unavailable;

/// The most pages of a list that are read.
pub(super) const PAGES: usize = 100;
const IN_A_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The worker's connections. All steps and polls share them, and so obey one rate limit.
#[derive(Default)]
pub(crate) struct Connections(Mutex<BTreeMap<ConnectionKey, Arc<Connection>>>);

/// The API's address, the token's variable and, for an App, its id and the repository.
type ConnectionKey = (String, String, Option<(u64, String)>);

pub(super) struct Api {
    connection: Arc<Connection>,
    pub repository: String,
}

impl Connections {
    pub(super) fn api(&self, settings: &pb::GitHub) -> Result<Api> {
        let (variable, repository) = (settings.token_env(), settings.repository.clone());
        let secret = std::env::var(variable).unwrap_or_default().trim().to_owned();
        let is_token = !secret.is_empty() && secret.chars().all(|c| c.is_ascii_graphic());
        let app = settings.app_id.map(|id| (id, repository.clone()));
        ensure!(
            is_token || app.is_some(),
            "this worker has no {} token in {variable}; set it, or name the workers that have one \
             with `labels` in [{}]",
            settings.forge_name(),
            settings.table()
        );
        let key = (settings.api_url().into(), variable.into(), app);
        let mut all = self.0.lock().expect("no holder of the connections panics");
        if !all.contains_key(&key) {
            let login = match settings.app_id {
                Some(id) => Login::App(App::new(id, &repository, &secret, variable)?.into()),
                None => Login::Token(secret),
            };
            all.insert(key.clone(), Connection::new(settings, login)?.into());
        }
        Ok(Api { connection: all[&key].clone(), repository })
    }
}

/// A name as one part of a path.
pub(super) fn segment(name: &str) -> String {
    utf8_percent_encode(name, IN_A_SEGMENT).to_string()
}

/// A branch's name as the end of a path, where its slashes stay.
pub(super) fn branch_path(branch: &str) -> String {
    Vec::from_iter(branch.split('/').map(segment)).join("/")
}

/// The status of the answer, if the error is a forge's refusal.
pub(super) fn status_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref().map(|rejected: &Rejected| rejected.status)
}

/// `None` in place of a refusal with one of these statuses.
pub(super) fn unless<T>(statuses: &[u16], result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if status_of(&error).is_some_and(|it| statuses.contains(&it)) => Ok(None),
        result => result.map(Some),
    }
}

impl Api {
    pub fn forge_name(&self) -> &'static str {
        self.connection.forge_name
    }

    pub fn is_app(&self) -> bool {
        matches!(self.connection.login, Login::App(_))
    }

    /// Fails, as for a rate limit, if few calls are left.
    pub async fn check_reserve(&self) -> Result<()> {
        Ok(self.connection.check_reserve().await?)
    }

    /// The address of a path under the repository or, if it starts with `/`, under the API.
    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> Result<Url> {
        let (api, repository) = (&self.connection.api_url, &self.repository);
        let mut url = Url::parse(&match path.strip_prefix('/') {
            Some(path) => format!("{api}/{path}"),
            None => format!("{api}/repos/{repository}/{path}").trim_end_matches('/').into(),
        })?;
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok(url)
    }

    pub async fn get(&self, url: Url) -> Result<Answer> {
        self.connection.call(Method::GET, url, None).await
    }

    pub async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.parse(path, &self.get(self.url(path, &[])?).await?)
    }

    /// Makes a read that not every token may make, or not every server has. A refusal is remembered for a
    /// while under `path`, since each would count against the rate limit.
    pub async fn if_allowed<T>(
        &self,
        path: &str,
        read: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        let url = self.url(path, &[])?;
        if self.connection.cache().is_refused(&url) {
            return Ok(None);
        }
        let answer = unless(&[403, 404], read.await)?;
        if answer.is_none() {
            self.connection.cache().note_refusal(url);
        }
        Ok(answer)
    }

    pub async fn read_if_allowed<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        self.if_allowed(path, self.read(path)).await
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        self.list_from_pages(path, query, PAGES, |page: Vec<T>| page).await
    }

    /// Reads up to `pages` pages of a list. `items` takes the entries out of each.
    pub async fn list_from_pages<P: DeserializeOwned, T>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        pages: usize,
        items: impl Fn(P) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let (key, size) = if self.connection.is_gitea { ("limit", 50) } else { ("per_page", 100) };
        let mut all = Vec::new();
        for page in 1..=pages {
            let numbers = [size, page].map(|number| number.to_string());
            let query = [query, &[(key, &numbers[0]), ("page", &numbers[1])]].concat();
            let answer = self.get(self.url(path, &query)?).await?;
            let items = items(self.parse(path, &answer)?);
            // A full page stays the same when the list grows, so its cached `link` may be out of date.
            let has_more = items.len() == size || answer.header("link").contains("rel=\"next\"");
            all.extend(items);
            if !has_more {
                break;
            }
        }
        Ok(all)
    }

    pub async fn write(&self, method: Method, path: &str, body: Value) -> Result<Answer> {
        let body = Some(body).filter(|body| !body.is_null());
        self.connection.call(method, self.url(path, &[])?, body.as_ref()).await
    }

    /// Sends a query to GitHub's GraphQL API, which for Enterprise Server lies beside `v3`.
    pub async fn query(&self, query: Value) -> Result<Value> {
        let url = format!("{}/graphql", self.connection.api_url.trim_end_matches("/v3"));
        self.parse(
            "graphql",
            &self.connection.call(Method::POST, url.parse()?, Some(&query)).await?,
        )
    }

    /// The part of a log that is worth reading. It is empty if the token may not have it.
    pub async fn log(&self, path: &str) -> Result<String> {
        let log = self.connection.log(self.url(path, &[])?).await;
        Ok(unless(&[303, 401, 403, 404, 410], log)?.unwrap_or_default())
    }

    /// Reads an answer as JSON. An answer that is not the JSON it should be comes from a proxy, or
    /// from a server on its way up.
    pub fn parse<T: DeserializeOwned>(&self, path: &str, answer: &Answer) -> Result<T> {
        serde_json::from_slice(&answer.body).map_err(|error| {
            let (forge, kind) = (self.forge_name(), error.classify());
            let api = &self.connection.api_url;
            let reason = format!("the answer to {path} at {api} is not {forge}'s ({kind:?} error)");
            Unavailable::because(reason).into()
        })
    }
}
