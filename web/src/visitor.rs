//! Signing in, the visitor's token, and the layout that all pages share.

use axum::Form;
use axum::extract::{ConnectInfo, FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Redirect;
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use gateraft_proto::Client;
use gateraft_proto::v1::WhoAmIRequest;
use serde::Deserialize;

use crate::account::AccountClient;
use crate::error::ErrorPage;
use crate::layout::Layout;
use crate::peer::Peer;

const COOKIE: &str = "gateraft_token";

/// The clients through which the page calls the API.
#[derive(Clone)]
pub struct Clients {
    /// It has no token, so a visitor can do only what their own allows.
    pub anonymous: Client,
    pub account: Option<AccountClient>,
}

/// Whoever asked for a page, with a client that carries their token.
pub(crate) struct Visitor {
    pub client: Client,
    /// The path of the address that they asked for.
    path: String,
}

#[derive(Deserialize)]
pub(crate) struct SignIn {
    token: String,
}

#[derive(Deserialize)]
pub(crate) struct Address {
    code: String,
}

impl Clients {
    fn account_for(&self, token: &str) -> Option<&AccountClient> {
        self.account.as_ref().filter(|account| account.has_token(token))
    }

    fn for_token(&self, token: &str) -> Result<Client, ErrorPage> {
        if let Some(account) = self.account_for(token) {
            return Ok(account.client.clone());
        }
        let client = self.anonymous.with_token(token);
        client.map_err(|error| ErrorPage::new(StatusCode::UNAUTHORIZED, error))
    }

    async fn for_request(&self, request: &Parts) -> Result<Client, ErrorPage> {
        let given =
            request.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let cookies = CookieJar::from_headers(&request.headers);
        let bearer = given.and_then(|text| text.strip_prefix("Bearer "));
        if let (None, Some(account)) = (bearer, &self.account)
            && let Some(ConnectInfo(peer)) = request.extensions.get()
            && account.is_signed_in(&cookies, peer).await
        {
            return Ok(account.client.clone());
        }
        match bearer.or(cookies.get(COOKIE).map(Cookie::value)) {
            Some(token) => self.for_token(token),
            None => Ok(self.anonymous.clone()),
        }
    }
}

impl FromRequestParts<Clients> for Visitor {
    type Rejection = ErrorPage;

    async fn from_request_parts(request: &mut Parts, clients: &Clients) -> Result<Self, ErrorPage> {
        Ok(Self { client: clients.for_request(request).await?, path: request.uri.path().into() })
    }
}

impl Visitor {
    /// The layout with no list of projects, which can be had without a quorum.
    pub async fn layout_without_projects(&self) -> Result<Layout, ErrorPage> {
        let caller = self.client.who_am_i(WhoAmIRequest {}).await?;
        Ok(Layout {
            path: self.path.clone(),
            token_name: caller.name,
            may_act: caller.role == "operator",
            ..Layout::default()
        })
    }

    pub async fn layout(&self, project: Option<&str>) -> Result<Layout, ErrorPage> {
        let (layout, projects) =
            (self.layout_without_projects().await?, self.client.projects().await?);
        Ok(Layout { projects, current_project: project.map(Into::into), ..layout })
    }
}

pub(crate) async fn sign_in(
    State(clients): State<Clients>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    headers: HeaderMap,
    Form(SignIn { token }): Form<SignIn>,
) -> Result<(CookieJar, Redirect), ErrorPage> {
    let token = token.trim().to_owned();
    clients.for_token(&token)?.who_am_i(WhoAmIRequest {}).await?;
    let origin = headers.get(header::ORIGIN);
    let is_https = origin.is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie = match clients.account_for(&token) {
        Some(account) => account.cookie_for(&peer).await,
        None => (COOKIE.into(), token),
    };
    Ok(keep(cookie, is_https))
}

/// Answers a sign-in address. It takes no access token, which would stay in
/// the browser's history and outlast the replica.
pub(crate) async fn sign_in_by_address(
    State(clients): State<Clients>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    Form(Address { code }): Form<Address>,
) -> (CookieJar, Redirect) {
    match clients.account {
        Some(account) if account.takes_code(&code, &peer).await => {
            keep(account.cookie_for(&peer).await, false)
        }
        // The first page asks for a token, unless the visitor has signed in before.
        _ => (CookieJar::new(), Redirect::to("/")),
    }
}

/// Sets the cookie with this name and value, and leads to the first page.
fn keep(cookie: (String, String), is_https: bool) -> (CookieJar, Redirect) {
    let cookie = Cookie::build(cookie).path("/").http_only(true);
    (CookieJar::new().add(cookie.same_site(SameSite::Lax).secure(is_https)), Redirect::to("/"))
}

pub(crate) async fn sign_out(cookies: CookieJar) -> (CookieJar, Redirect) {
    (cookies.remove(Cookie::build(COOKIE).path("/")), Redirect::to("/"))
}
