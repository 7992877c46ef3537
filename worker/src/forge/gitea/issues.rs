//! Gitea's issues.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use serde::Deserialize;

use super::{Gitea, access};
use crate::forge::api::{PAGES, unless};
use crate::forge::issues::is_same_label;
use crate::forge::rest::{Label, User};
use crate::forge::{EventKind, Issue, IssueEvent, Issues, LastEdit};

/// An entry of an issue's timeline.
#[derive(Deserialize)]
struct Event {
    id: u64,
    r#type: String,
    user: Option<User>,
    created_at: Timestamp,
    label: Option<Label>,
    /// For a label, it is "1" if that was given, and empty if it was taken off.
    body: String,
}

/// The list that an issue's page shows under "edited", newest first. Each name is a piece of HTML.
#[derive(Deserialize)]
struct History {
    /// It is null for an issue that was never edited. An answer without it is not this list.
    #[serde(deserialize_with = "Option::deserialize")]
    results: Option<Vec<Edit>>,
}

#[derive(Deserialize)]
struct Edit {
    name: String,
}

impl From<Event> for IssueEvent {
    fn from(Event { id, r#type, user, created_at, label, body }: Event) -> Self {
        let kind = match (&*r#type, label) {
            ("label", Some(label)) if body == "1" => EventKind::Labelled(label.name),
            ("change_title", _) => EventKind::Renamed,
            ("comment", _) => EventKind::Comment { id, body },
            _ => EventKind::Other,
        };
        Self {
            by: user.unwrap_or_default().login,
            is_by_app: false,
            at: created_at.as_second(),
            kind,
        }
    }
}

impl History {
    fn last_edit(self) -> LastEdit {
        // The oldest entry is the text that the issue was opened with.
        let [newest, _, ..] = &self.results.unwrap_or_default()[..] else { return LastEdit::Never };
        let time =
            newest.name.rsplit_once(" datetime=\"").and_then(|(_, rest)| rest.split_once('"'));
        let time = time.and_then(|(time, _)| time.parse::<Timestamp>().ok());
        time.map_or(LastEdit::Unknown, |time| LastEdit::At(time.as_second()))
    }
}

#[async_trait]
impl Issues for Gitea {
    async fn labelled(&self, label: &str) -> Result<BTreeMap<u64, u64>> {
        self.0.labelled(label, &[("type", "issues")]).await
    }

    async fn knows_label(&self, label: &str) -> Result<bool> {
        let mut all = self.0.list::<Label>("labels", &[]).await?;
        let shared =
            self.0.list(&format!("/orgs/{}/labels", access::organisation(&self.0)), &[]).await;
        all.extend(unless(&[403, 404], shared)?.unwrap_or_default());
        Ok(all.iter().any(|it| is_same_label(&it.name, label)))
    }

    /// Asked for no page, some versions give it whole, and others give the first. None says what follows.
    async fn events(&self, number: u64) -> Result<Vec<IssueEvent>> {
        let (path, mut all) = (format!("issues/{number}/timeline"), BTreeMap::new());
        for page in 1..=PAGES {
            let query = [("page", &*page.to_string())];
            let url = self.0.url(&path, if page == 1 { &[] } else { &query })?;
            let Some(answer) = unless(&[404], self.0.get(url).await)? else { break };
            let (events, known) = (self.0.parse::<Option<Vec<Event>>>(&path, &answer)?, all.len());
            all.extend(events.into_iter().flatten().map(|event| (event.id, event)));
            if all.len() == known {
                break;
            }
        }
        Ok(all.into_values().map(Into::into).collect())
    }

    /// The API does not tell. The site does, but takes no token, and so only for a public repository.
    async fn last_edit(&self, issue: &Issue) -> Result<LastEdit> {
        let (repository, number) = (&self.0.repository, issue.number);
        let path = format!("/../../{repository}/issues/{number}/content-history/list");
        let answer = self.0.get(self.0.url(&path, &[("comment_id", "0")])?).await;
        let answer = unless(&[303, 401, 403, 404], answer)?;
        let history = answer.and_then(|it| serde_json::from_slice::<History>(&it.body).ok());
        Ok(match history.map_or(LastEdit::Unknown, History::last_edit) {
            LastEdit::Unknown if access::has_other_editors(&self.0).await? => LastEdit::ByAnyone,
            known => known,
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
