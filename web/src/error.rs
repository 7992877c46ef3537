//! The page that shows an error.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use gateraft_proto::ClientError;
use tonic::Code;

use crate::display;
use crate::layout::Layout;

pub(crate) type PageResult = Result<Html<String>, ErrorPage>;

#[derive(Template)]
#[template(path = "error.html")]
pub(crate) struct ErrorPage {
    layout: Box<Layout>,
    status: StatusCode,
    cause: String,
}

pub(crate) fn render(page: &impl Template) -> Html<String> {
    Html(page.render().expect("no value in a template fails to print"))
}

impl ErrorPage {
    pub fn new(status: StatusCode, cause: impl ToString) -> Self {
        Self { layout: Box::default(), status, cause: cause.to_string() }
    }

    pub fn not_found(cause: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, cause)
    }

    /// The same error, with these words before its cause.
    pub fn after(self, words: &str) -> Self {
        Self { cause: format!("{words} {}", self.cause), ..self }
    }

    fn needs_token(&self) -> bool {
        self.status == StatusCode::UNAUTHORIZED
    }
}

impl From<ClientError> for ErrorPage {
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

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        (self.status, render(&self)).into_response()
    }
}
