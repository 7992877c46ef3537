//! Who is asking, and the frame around each page that they see.

use axum::Form;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Redirect;
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use gateraft_proto::Client;
use gateraft_proto::v1::{ProjectSummary, WhoAmIRequest};
use serde::Deserialize;

use crate::problem::Problem;

const COOKIE: &str = "gateraft_token";

/// A client that carries the visitor's token.
pub(crate) struct Visitor(pub Client);

#[derive(Default)]
pub(crate) struct Frame {
    pub projects: Vec<ProjectSummary>,
    /// The project that this page belongs to.
    pub here: Option<String>,
    /// The token's name.
    pub who: Option<String>,
    /// It only hides buttons. The API decides what is allowed.
    pub may_act: bool,
}

#[derive(Deserialize)]
pub(crate) struct SignIn {
    token: String,
}

impl FromRequestParts<Client> for Visitor {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, client: &Client) -> Result<Self, Problem> {
        let given =
            request.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let cookies = CookieJar::from_headers(&request.headers);
        let bearer = given.and_then(|text| text.strip_prefix("Bearer "));
        match bearer.or(cookies.get(COOKIE).map(Cookie::value)) {
            Some(token) => Self::with_token(client, token),
            None => Ok(Self(client.clone())),
        }
    }
}

impl Visitor {
    fn with_token(client: &Client, token: &str) -> Result<Self, Problem> {
        let client = client.with_token(token);
        client.map(Self).map_err(|error| Problem::new(StatusCode::UNAUTHORIZED, error))
    }

    /// It needs no quorum.
    pub async fn bare_frame(&self) -> Result<Frame, Problem> {
        let caller = self.0.who_am_i(WhoAmIRequest {}).await?;
        Ok(Frame { who: caller.name, may_act: caller.role == "operator", ..Frame::default() })
    }

    pub async fn frame(&self, project: Option<&str>) -> Result<Frame, Problem> {
        let (frame, projects) = (self.bare_frame().await?, self.0.projects().await?);
        Ok(Frame { projects, here: project.map(Into::into), ..frame })
    }
}

impl Frame {
    pub fn is_at(&self, project: &ProjectSummary) -> bool {
        self.here.as_ref() == Some(&project.name)
    }
}

pub(crate) async fn sign_in(
    State(client): State<Client>,
    headers: HeaderMap,
    Form(SignIn { token }): Form<SignIn>,
) -> Result<(CookieJar, Redirect), Problem> {
    let token = token.trim().to_owned();
    Visitor::with_token(&client, &token)?.bare_frame().await?;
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
