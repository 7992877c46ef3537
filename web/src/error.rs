//! A call that failed, as a page.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use gateraft_proto::ClientError;
use tonic::Code;

use crate::visitor::Frame;
use crate::words;

pub(crate) type Shown = Result<Html<String>, Problem>;

#[derive(Template)]
#[template(path = "problem.html")]
pub(crate) struct Problem {
    frame: Box<Frame>,
    status: StatusCode,
    cause: String,
}

pub(crate) fn render(page: &impl Template) -> Html<String> {
    Html(page.render().expect("no value in a template fails to print"))
}

impl Problem {
    pub fn new(status: StatusCode, cause: impl ToString) -> Self {
        Self { frame: Box::default(), status, cause: cause.to_string() }
    }

    pub fn not_found(cause: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, cause)
    }

    fn needs_token(&self) -> bool {
        self.status == StatusCode::UNAUTHORIZED
    }
}

impl From<ClientError> for Problem {
    fn from(error: ClientError) -> Self {
        let status = match error.code() {
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::AlreadyExists | Code::FailedPrecondition => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, render(&self)).into_response()
    }
}
