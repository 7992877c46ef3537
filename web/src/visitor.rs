//! Signing in, the visitor's token, and the layout that all pages share.

use axum::Form;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Redirect;
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use gateraft_proto::Client;
use gateraft_proto::v1::WhoAmIRequest;
use serde::Deserialize;

use crate::error::ErrorPage;
use crate::layout::Layout;

const COOKIE: &str = "gateraft_token";

/// Whoever asked for a page, with a client that carries their token.
pub(crate) struct Visitor {
    pub client: Client,
}

#[derive(Deserialize)]
pub(crate) struct SignIn {
    token: String,
}

impl FromRequestParts<Client> for Visitor {
    type Rejection = ErrorPage;

    async fn from_request_parts(request: &mut Parts, client: &Client) -> Result<Self, ErrorPage> {
        let given =
            request.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let cookies = CookieJar::from_headers(&request.headers);
        let bearer = given.and_then(|text| text.strip_prefix("Bearer "));
        match bearer.or(cookies.get(COOKIE).map(Cookie::value)) {
            Some(token) => Self::with_token(client, token),
            None => Ok(Self { client: client.clone() }),
        }
    }
}

impl Visitor {
    fn with_token(client: &Client, token: &str) -> Result<Self, ErrorPage> {
        let client = client.with_token(token);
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
    State(client): State<Client>,
    headers: HeaderMap,
    Form(SignIn { token }): Form<SignIn>,
) -> Result<(CookieJar, Redirect), ErrorPage> {
    let token = token.trim().to_owned();
    Visitor::with_token(&client, &token)?.layout_without_projects().await?;
    let origin = headers.get(header::ORIGIN);
    let cookie = Cookie::build((COOKIE, token))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(origin.is_some_and(|origin| origin.as_bytes().starts_with(b"https:")));
    Ok((CookieJar::new().add(cookie), Redirect::to("/")))
}

pub(crate) async fn sign_out(cookies: CookieJar) -> (CookieJar, Redirect) {
    (cookies.remove(Cookie::build(COOKIE).path("/")), Redirect::to("/"))
}
