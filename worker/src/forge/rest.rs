//! The part of the REST API that GitHub and Gitea have in common. Only the fields that are used are read,
//! so that no other can fail a call.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use gateraft_proto::v1::PullRequestState;
use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::{Api, Rejected, unless};
use super::{CommitStatus, Issue, NewPullRequest, OutsideCheck, PullRequest, Review};
use crate::output::text::one_line;

const TITLE_CHARS: usize = 255;
const BODY_CHARS: usize = 65_536;

#[derive(Deserialize)]
pub(super) struct Pull {
    number: u64,
    html_url: String,
    state: String,
    body: Option<String>,
    merged_at: Option<String>,
    merge_commit_sha: Option<String>,
    /// On GitHub, it is `None` while that works it out.
    pub mergeable: Option<bool>,
    pub head: Side,
    base: Side,
}

#[derive(Deserialize)]
pub(super) struct Side {
    pub r#ref: String,
    #[serde(default)]
    pub label: Option<String>,
    sha: String,
    /// Absent if the fork has been deleted.
    repo: Option<RepositoryId>,
}

#[derive(Deserialize, PartialEq)]
struct RepositoryId {
    id: u64,
}

#[derive(Deserialize)]
pub(super) struct Status {
    #[serde(default)]
    pub id: u64,
    context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Deserialize)]
struct PullReview {
    id: u64,
    user: Option<User>,
    state: String,
    body: Option<String>,
    // These two are Gitea's.
    #[serde(default)]
    dismissed: bool,
    #[serde(default)]
    official: bool,
}

#[derive(Default, Deserialize)]
pub(super) struct User {
    pub login: String,
    pub r#type: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct LineComment {
    path: String,
    body: String,
    pub line: Option<u32>,
    /// On Gitea, this is the line.
    pub position: Option<u32>,
    /// The lines up to the one that is meant. Some servers give only this, and no `line`.
    diff_hunk: Option<String>,
}

#[derive(Deserialize)]
struct AnyIssue {
    number: u64,
    html_url: String,
    title: String,
    body: Option<String>,
    user: Option<User>,
    state: String,
    labels: Vec<Label>,
    updated_at: Timestamp,
    comments: u64,
    /// Present if it is a pull request.
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(super) struct Label {
    pub name: String,
}

impl From<Pull> for PullRequest {
    fn from(pull: Pull) -> Self {
        let state = match (&*pull.state, &pull.merged_at) {
            (_, Some(_)) => PullRequestState::Merged,
            ("open", _) => PullRequestState::Open,
            _ => PullRequestState::Closed,
        };
        let is_own = pull.head.repo.is_some() && pull.head.repo == pull.base.repo;
        Self {
            number: pull.number,
            url: pull.html_url,
            state,
            // Until the merge, GitHub gives the commit of a trial merge here.
            merge_commit: pull.merge_commit_sha.filter(|_| state == PullRequestState::Merged),
            head: pull.head.sha,
            branch: Some(pull.head.r#ref).filter(|branch| is_own && !branch.is_empty()),
            base: pull.base.r#ref,
            body: pull.body.unwrap_or_default(),
        }
    }
}

impl From<Status> for CommitStatus {
    fn from(Status { context, state, description, .. }: Status) -> Self {
        let passed = (state != "pending").then(|| state == "success" || state == "skipped");
        Self { name: context, passed, description: description.unwrap_or_default() }
    }
}

impl From<AnyIssue> for Issue {
    fn from(issue: AnyIssue) -> Self {
        Self {
            number: issue.number,
            url: issue.html_url,
            title: issue.title,
            body: issue.body.unwrap_or_default(),
            author: issue.user.unwrap_or_default().login,
            is_open: issue.state == "open",
            labels: issue.labels.into_iter().map(|label| label.name).collect(),
            updated: issue.updated_at.as_second(),
        }
    }
}

impl LineComment {
    pub fn describe(self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let code = self.diff_hunk.as_deref().and_then(|hunk| hunk.lines().last()?.get(1..));
        let code = code.map(|code| format!(", at `{}`", code.trim())).unwrap_or_default();
        format!("{}{line}{code}: {}", self.path, self.body)
    }
}

/// The newest of each name, out of statuses that come newest first.
pub(super) fn newest_checks(statuses: Vec<Status>) -> Vec<OutsideCheck> {
    let mut names = BTreeSet::new();
    let newest = statuses.into_iter().filter(|status| names.insert(status.context.clone()));
    let check = |mut status: Status| {
        let url = status.target_url.take().filter(|url| !url.is_empty());
        let CommitStatus { name, passed, description } = status.into();
        OutsideCheck { name, passed, description, url, run: None }
    };
    newest.map(check).collect()
}

impl Api {
    pub async fn pull(&self, number: u64) -> Result<Pull> {
        self.read(&format!("pulls/{number}")).await
    }

    /// Opens a pull request. `None` if the branch has one open already.
    pub async fn open_pull(
        &self,
        NewPullRequest { branch, base, title, body }: NewPullRequest<'_>,
    ) -> Result<Option<Pull>> {
        let title: String = one_line(title).chars().take(TITLE_CHARS).collect();
        let draft = json!({"title": title, "head": branch, "base": base, "body": body});
        let error = match self.write(Method::POST, "pulls", draft).await {
            Ok(answer) => return self.parse("pulls", &answer).map(Some),
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(Rejected { status: 409 | 422, said, .. }) if said.contains("already exists") => {
                Ok(None)
            }
            Some(Rejected { status: 404 | 422, .. }) => Err(error.context(format!(
                "cannot open a pull request from {branch} to {base}; both must be in {}",
                self.repository
            ))),
            _ => Err(error),
        }
    }

    pub async fn edit_pull(&self, number: u64, field: &str, value: &str) -> Result<Pull> {
        let path = format!("pulls/{number}");
        self.parse(&path, &self.write(Method::PATCH, &path, json!({field: value})).await?)
    }

    pub async fn set_pull_body(&self, number: u64, body: &str) -> Result<()> {
        if body.chars().count() <= BODY_CHARS {
            self.edit_pull(number, "body", body).await?;
        }
        Ok(())
    }

    pub async fn statuses(&self, commit: &str) -> Result<Vec<Status>> {
        self.list(&format!("commits/{commit}/statuses"), &[]).await
    }

    pub async fn set_status(&self, commit: &str, status: &CommitStatus) -> Result<()> {
        let state = status.passed.map_or("pending", |ok| if ok { "success" } else { "failure" });
        let body =
            json!({"context": status.name, "state": state, "description": status.description});
        self.write(Method::POST, &format!("statuses/{commit}"), body).await.map(drop)
    }

    pub async fn change_requests(&self, number: u64) -> Result<Vec<Review>> {
        let mut standing: Vec<Review> = Vec::new();
        for review in self.list::<PullReview>(&format!("pulls/{number}/reviews"), &[]).await? {
            let (id, body, is_official) =
                (review.id, review.body.unwrap_or_default(), review.official);
            match (&*review.state, review.user) {
                ("CHANGES_REQUESTED" | "REQUEST_CHANGES", Some(user)) if !review.dismissed => {
                    standing.push(Review { id, author: user.login, body, is_official });
                }
                // An approval withdraws its author's earlier requests, even if it has since been
                // dismissed.
                ("APPROVED" | "DISMISSED", Some(user)) => {
                    standing.retain(|each| each.author != user.login)
                }
                _ => {}
            }
        }
        Ok(standing)
    }

    pub async fn labelled(&self, label: &str, more: &[(&str, &str)]) -> Result<BTreeMap<u64, u64>> {
        let query = [&[("labels", label), ("state", "open")], more].concat();
        let all = self.list::<AnyIssue>("issues", &query).await?;
        let issues = all.into_iter().filter(|it| it.pull_request.is_none());
        // Gitea lists every issue if no label has the name.
        let issues =
            issues.map(|it| (it.comments, Issue::from(it))).filter(|it| it.1.has_label(label));
        Ok(issues.map(|(comments, it)| (it.number, (it.updated as u64) << 16 ^ comments)).collect())
    }

    pub async fn issue(&self, number: u64) -> Result<Option<Issue>> {
        let found = unless(&[404, 410], self.read::<AnyIssue>(&format!("issues/{number}")).await)?;
        // A token that has lost its sight of the repository gets a 404 too, and that is no news of the issue.
        match found.filter(|issue| issue.number == number) {
            Some(issue) => Ok(Some(issue.into())),
            None => self.read::<IgnoredAny>("").await.map(|_| None),
        }
    }

    pub async fn add_comment(&self, number: u64, body: &str) -> Result<()> {
        let path = format!("issues/{number}/comments");
        self.write(Method::POST, &path, json!({"body": body})).await.map(drop)
    }

    pub async fn edit_comment(&self, id: u64, body: &str) -> Result<()> {
        let path = format!("issues/comments/{id}");
        self.write(Method::PATCH, &path, json!({"body": body})).await.map(drop)
    }

    pub async fn delete_comment(&self, id: u64) -> Result<()> {
        let path = format!("issues/comments/{id}");
        unless(&[404], self.write(Method::DELETE, &path, json!(null)).await).map(drop)
    }

    pub async fn close_issue(&self, number: u64) -> Result<()> {
        let path = format!("issues/{number}");
        self.write(Method::PATCH, &path, json!({"state": "closed"})).await.map(drop)
    }

    /// Whether the token may make this kind of write. It sends one that lacks all of its fields, which the
    /// forge refuses as invalid only once it has checked the rights.
    pub async fn may_post(&self, path: &str) -> Result<bool> {
        let refused =
            unless(&[403, 404], unless(&[422], self.write(Method::POST, path, json!({})).await));
        Ok(refused?.is_some())
    }
}
