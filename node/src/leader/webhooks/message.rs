//! What a webhook is sent, signed as Standard Webhooks has it.

use base64::prelude::*;
use gateraft_statemachine::{
    EventKind, Happening, Notice, State, Timestamp, WebhookFormat, WebhookTarget,
};
use ring::hmac;
use serde_json::json;

use super::Letter;
use crate::convert;

/// Slack folds a longer message away.
const DETAIL_CHARS: usize = 600;

pub(super) fn letter(
    state: &State,
    target: &WebhookTarget,
    notice: &Notice,
    now: Timestamp,
) -> Letter {
    let body = match target.format {
        WebhookFormat::Json => convert::cluster_event(notice).to_json(),
        WebhookFormat::Slack => {
            json!({"text": slack_text(state, &notice.what), "unfurl_links": false})
        }
    };
    let (id, seconds, body) = (notice.id.to_string(), (now.0 / 1000).to_string(), body.to_string());
    let key = hmac::Key::new(hmac::HMAC_SHA256, &target.secret);
    let signature =
        BASE64_STANDARD.encode(hmac::sign(&key, format!("{id}.{seconds}.{body}").as_bytes()));
    let headers = [
        ("webhook-id", id),
        ("webhook-timestamp", seconds),
        ("webhook-signature", format!("v1,{signature}")),
    ];
    Letter { url: target.url.clone(), headers, body }
}

fn slack_text(state: &State, what: &Happening) -> String {
    let Happening::Task { key, kind, .. } = what else {
        let project = what.project().map_or("", |project| project.as_str());
        return format!(
            "*{project}* has an agent that needs you\n{}\n`gateraft agent list {project}`",
            quoted(&what.to_string())
        );
    };
    let command = |verb| format!("`gateraft task {verb} {} {}`", key.project, key.task);
    let task = state.task(key).ok();
    let url = task.as_ref().and_then(|task| Some(&task.pull_request()?.url));
    let (need, next) = match kind {
        EventKind::AwaitingUser if let Some(url) = url => ("is ready to review", escaped(url)),
        EventKind::AwaitingUser => {
            ("is ready to merge", format!("{}, then {}", command("diff"), command("merge")))
        }
        EventKind::PermissionAsked { id, .. } => {
            ("waits for a permission", format!("`gateraft approval allow {id}` or `deny`"))
        }
        EventKind::Blocked(_) => ("is blocked", command("show")),
        _ => ("needs changes from a person", command("show")),
    };
    let title = task.as_ref().map_or("", |task| &task.spec.title);
    format!("*{key}* {need}\n{}\n{next}", quoted(&format!("{title}\n{what}")))
}

/// Titles and reasons come from users and agents, and must mention nobody and link nowhere.
fn quoted(text: &str) -> String {
    let text: String = text.chars().take(DETAIL_CHARS).collect();
    format!("```{}```", escaped(&text))
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('`', "'")
}
