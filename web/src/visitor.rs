//! Signing in, the visitor's token, and the layout that all pages share.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::Form;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Redirect;
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use gateraft_proto::Client;
use gateraft_proto::credentials::{are_equal, hash};
use gateraft_proto::v1::WhoAmIRequest;
use serde::Deserialize;

use crate::error::ErrorPage;
use crate::layout::Layout;

const COOKIE: &str = "gateraft_token";
/// How long the address that signs in works once it has been opened. A browser may keep it in its
/// command line, where any process can read it.
const ADDRESS_LIFE: Duration = Duration::from_secs(2);

/// The clients through which the page calls the API.
#[derive(Clone)]
pub struct Clients {
    /// It has no token, so a visitor can do only what their own allows.
    pub anonymous: Client,
    pub account: Option<AccountClient>,
}

/// A client with the rights of the replica's account, for a visitor who has the page's local token.
#[derive(Clone)]
pub struct AccountClient {
    client: Client,
    token: String,
    /// The page's port. Browsers share cookies among ports, so the cookie's name has it.
    port: u16,
    /// When the address that signs in was first opened.
    first_opened: Arc<OnceLock<Instant>>,
}

/// Whoever asked for a page, with a client that carries their token.
pub(crate) struct Visitor {
    pub client: Client,
}

#[derive(Deserialize)]
pub(crate) struct SignIn {
    token: String,
}

#[derive(Deserialize)]
pub(crate) struct Address {
    code: String,
}

/// The address that signs a visitor in, for the page at `address` with this local token.
pub fn sign_in_address(address: SocketAddr, token: &str) -> String {
    format!("http://{address}/sign-in?code={}", code_of(token))
}

/// What stands in that address. It does not give the token away.
fn code_of(token: &str) -> String {
    hash(token)
}

impl AccountClient {
    pub fn new(client: Client, token: &str, port: u16) -> Self {
        Self { client, token: token.into(), port, first_opened: Arc::default() }
    }

    fn takes_code(&self, code: &str) -> bool {
        are_equal(code, &code_of(&self.token))
            && self.first_opened.get_or_init(Instant::now).elapsed() < ADDRESS_LIFE
    }

    fn cookie_name(&self) -> String {
        format!("gateraft_local_{}", self.port)
    }
}

impl Clients {
    fn account_for(&self, token: &str) -> Option<&AccountClient> {
        self.account.as_ref().filter(|account| are_equal(&account.token, token))
    }
}

impl FromRequestParts<Clients> for Visitor {
    type Rejection = ErrorPage;

    async fn from_request_parts(request: &mut Parts, clients: &Clients) -> Result<Self, ErrorPage> {
        let given =
            request.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let cookies = CookieJar::from_headers(&request.headers);
        let bearer = given.and_then(|text| text.strip_prefix("Bearer "));
        let local = clients.account.as_ref().and_then(|it| cookies.get(&it.cookie_name()));
        let local = local.filter(|cookie| clients.account_for(cookie.value()).is_some());
        match bearer.or(local.or(cookies.get(COOKIE)).map(Cookie::value)) {
            Some(token) => Self::with_token(clients, token),
            None => Ok(Self { client: clients.anonymous.clone() }),
        }
    }
}

impl Visitor {
    fn with_token(clients: &Clients, token: &str) -> Result<Self, ErrorPage> {
        if let Some(account) = clients.account_for(token) {
            return Ok(Self { client: account.client.clone() });
        }
        let client = clients.anonymous.with_token(token);
        client
            .map(|client| Self { client })
            .map_err(|error| ErrorPage::new(StatusCode::UNAUTHORIZED, error))
    }

    /// The layout with no list of projects, which can be had without a quorum.
    pub async fn layout_without_projects(&self) -> Result<Layout, ErrorPage> {
        let caller = self.client.who_am_i(WhoAmIRequest {}).await?;
        Ok(Layout {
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
    headers: HeaderMap,
    Form(SignIn { token }): Form<SignIn>,
) -> Result<(CookieJar, Redirect), ErrorPage> {
    let token = token.trim().to_owned();
    Visitor::with_token(&clients, &token)?.layout_without_projects().await?;
    let origin = headers.get(header::ORIGIN);
    let is_https = origin.is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    Ok(keep(COOKIE.into(), token, is_https))
}

/// Answers the address that the replica has printed. It takes no access token, which would stay in
/// the browser's history and outlast the replica.
pub(crate) async fn sign_in_by_address(
    State(clients): State<Clients>,
    Form(Address { code }): Form<Address>,
) -> (CookieJar, Redirect) {
    match clients.account.filter(|account| account.takes_code(&code)) {
        Some(account) => keep(account.cookie_name(), account.token, false),
        // The first page asks for a token, unless the visitor has signed in before.
        None => (CookieJar::new(), Redirect::to("/")),
    }
}

/// Keeps a token in a cookie, and leads to the first page.
fn keep(name: String, token: String, is_https: bool) -> (CookieJar, Redirect) {
    let cookie = Cookie::build((name, token)).path("/").http_only(true);
    (CookieJar::new().add(cookie.same_site(SameSite::Lax).secure(is_https)), Redirect::to("/"))
}

pub(crate) async fn sign_out(cookies: CookieJar) -> (CookieJar, Redirect) {
    (cookies.remove(Cookie::build(COOKIE).path("/")), Redirect::to("/"))
}
