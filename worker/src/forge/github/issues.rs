//! GitHub's issues.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::GitHub;
use crate::forge::api::{segment, unless};
use crate::forge::rest::{Label, User};
use crate::forge::{EventKind, Issue, IssueEvent, Issues, LastEdit};

/// An entry of an issue's timeline. Each kind has other fields.
#[derive(Deserialize)]
struct Event {
    event: Option<String>,
    id: Option<u64>,
    actor: Option<User>,
    created_at: Option<Timestamp>,
    label: Option<Label>,
    body: Option<String>,
}

impl From<Event> for IssueEvent {
    fn from(Event { event, id, actor, created_at, label, body }: Event) -> Self {
        let kind = match (event.as_deref(), label, id) {
            (Some("labeled"), Some(label), _) => EventKind::Labelled(label.name),
            (Some("renamed"), ..) => EventKind::Renamed,
            (Some("commented"), _, Some(id)) => {
                EventKind::Comment { id, body: body.unwrap_or_default() }
            }
            _ => EventKind::Other,
        };
        let User { login, r#type } = actor.unwrap_or_default();
        let at = created_at.unwrap_or_default().as_second();
        Self { by: login, is_by_app: r#type.as_deref() == Some("Bot"), at, kind }
    }
}

#[async_trait]
impl Issues for GitHub {
    async fn labelled(&self, label: &str) -> Result<BTreeMap<u64, u64>> {
        self.0.labelled(label, &[]).await
    }

    async fn events(&self, number: u64) -> Result<Vec<IssueEvent>> {
        let all = self.0.list::<Event>(&format!("issues/{number}/timeline"), &[]).await;
        Ok(unless(&[404, 410], all)?.into_iter().flatten().map(Into::into).collect())
    }

    async fn knows_label(&self, label: &str) -> Result<bool> {
        let found = self.0.read::<Label>(&format!("labels/{}", segment(label))).await;
        Ok(unless(&[404], found)?.is_some())
    }

    /// It asks the GraphQL API, since the REST API does not tell.
    async fn last_edit(&self, issue: &Issue) -> Result<LastEdit> {
        let query = "query($owner: String!, $name: String!, $number: Int!) { \
            repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } } }";
        let (owner, name) = self.0.repository.split_once('/').unwrap_or_default();
        let variables = json!({"owner": owner, "name": name, "number": issue.number});
        let answer = self.0.query(json!({"query": query, "variables": variables})).await;
        let answer = unless(&[403, 404], answer)?.unwrap_or_default();
        let time = answer.pointer("/data/repository/issue/lastEditedAt").cloned();
        Ok(match time.map(serde_json::from_value::<Option<Timestamp>>) {
            Some(Ok(time)) => time.map_or(LastEdit::Never, |time| LastEdit::At(time.as_second())),
            _ => LastEdit::Unknown,
        })
    }

    async fn issue(&self, number: u64) -> Result<Option<Issue>> {
        self.0.issue(number).await
    }

    async fn add_comment(&self, number: u64, body: &str) -> Result<()> {
        self.0.add_comment(number, body).await
    }

    async fn edit_comment(&self, id: u64, body: &str) -> Result<()> {
        self.0.edit_comment(id, body).await
    }

    async fn delete_comment(&self, id: u64) -> Result<()> {
        self.0.delete_comment(id).await
    }

    async fn close_issue(&self, number: u64) -> Result<()> {
        self.0.close_issue(number).await
    }
}
