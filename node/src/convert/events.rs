//! Converts the journal's events and webhooks to and from the API's messages.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{
    ClientCommand, ClusterEvent, ClusterEventKind, Invalid, State, Webhook, WebhookFormat,
    WebhookName, WebhookTarget,
};
use reqwest::Url;

pub(crate) fn cluster_event(
    ClusterEvent { id, at, by, what, .. }: &ClusterEvent,
) -> pb::ClusterEvent {
    let (noun, verb) = what.kind();
    let (number, status) = match what {
        ClusterEventKind::Task { number, status, .. } => (Some(*number), Some(status.to_string())),
        _ => (None, None),
    };
    pb::ClusterEvent {
        id: id.to_string(),
        unix_ms: at.0,
        r#type: format!("{noun}.{verb}"),
        message: what.to_string(),
        by: by.as_ref().map(ToString::to_string),
        project: what.project().map(ToString::to_string),
        task: what.task().map(|key| key.task.to_string()),
        number,
        status,
    }
}

pub(crate) fn set_webhook(request: pb::SetWebhookRequest) -> Result<ClientCommand, Invalid> {
    let pb::SetWebhookRequest { name, url, secret, format, project, .. } = request;
    if !Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        return Err(Invalid::new("url", "must start with https:// or http://, and name a host"));
    }
    let format = match &*format.to_lowercase() {
        "" | "json" => WebhookFormat::Json,
        "slack" => WebhookFormat::Slack,
        _ => return Err(Invalid::new("format", "must be json or slack")),
    };
    let project = project.map(|project| project.parse()).transpose()?;
    let target = WebhookTarget { url, secret: secret.into(), format, project };
    Ok(ClientCommand::SetWebhook { name: name.parse()?, target: target.into() })
}

pub(crate) fn webhook(
    state: &State,
    name: &WebhookName,
    webhook: &Webhook,
    problem: Option<String>,
) -> pb::Webhook {
    let Webhook { target, delivered, missed } = webhook;
    let format = match target.format {
        WebhookFormat::Json => "json",
        WebhookFormat::Slack => "slack",
    };
    pb::Webhook {
        name: name.to_string(),
        host: Url::parse(&target.url)
            .ok()
            .and_then(|url| url.host_str().map(Into::into))
            .unwrap_or_default(),
        format: format.into(),
        project: target.project.as_ref().map(ToString::to_string),
        pending: state.journal().after(*delivered).filter(|event| target.wants(&event.what)).count()
            as u64,
        missed: *missed,
        problem,
    }
}
