//! The interface through which events are posted to webhooks, and its implementation over HTTP.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use tokio::sync::OnceCell;

const TIME_LIMIT: Duration = Duration::from_secs(15);

pub struct WebhookRequest {
    pub url: String,
    pub headers: [(&'static str, String); 3],
    pub body: String,
}

/// Why a post to a webhook failed, and how long the receiver asked to wait.
pub struct Undelivered {
    pub cause: String,
    pub retry_after: Option<Duration>,
}

/// Posts requests to webhooks. The simulation has its own implementation.
#[async_trait]
pub trait WebhookSender: Send + Sync {
    async fn post(&self, request: WebhookRequest) -> Result<(), Undelivered>;
}

/// The real [`WebhookSender`]. Its client is built at its first use, so that a replica without
/// webhooks needs no root certificates.
#[derive(Default)]
pub(crate) struct Http(OnceCell<reqwest::Client>);

#[async_trait]
impl WebhookSender for Http {
    async fn post(
        &self,
        WebhookRequest { url, headers, body }: WebhookRequest,
    ) -> Result<(), Undelivered> {
        let failed = |error: reqwest::Error| {
            let error = error.without_url();
            Undelivered {
                cause: gateraft_proto::root_cause(&error).unwrap_or(error.to_string()),
                retry_after: None,
            }
        };
        let start = async || {
            (*gateraft_proto::credentials::cryptography()).clone().install_default().ok();
            let builder = reqwest::Client::builder().user_agent("gateraft").timeout(TIME_LIMIT);
            builder.redirect(reqwest::redirect::Policy::none()).build()
        };
        let request = self.0.get_or_try_init(start).await.map_err(failed)?.post(url);
        let request =
            headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let answer = request
            .header(CONTENT_TYPE, "application/json")
            .body(body)
            .send()
            .await
            .map_err(failed)?;
        if answer.status().is_success() {
            return Ok(());
        }
        let seconds =
            answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Undelivered {
            cause: format!("it answered {}", answer.status()),
            retry_after: seconds.map(Duration::from_secs),
        })
    }
}
