//! GitHub's REST API. Only the fields that are used are read, so that no other can fail a call.

mod connection;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use gateraft_proto::v1::PullRequestState;
use octocrab::{Octocrab, Page};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

pub(crate) use self::connection::Connections;
use self::connection::{Connection, Rejected};
use super::{CommitStatus, Draft, Forge, ForgeMerge, PullRequest, Review, Unavailable};

const TITLE_CHARS: usize = 256;
const BODY_CHARS: usize = 65_536;
const PAGE_SIZE: (&str, &str) = ("per_page", "100");
const PAGES: usize = 30;
const NOT_IN_A_LOGIN: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

struct GitHub {
    connection: Arc<Connection>,
    repository: String,
    merge_method: String,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    html_url: String,
    state: String,
    body: Option<String>,
    merged_at: Option<String>,
    merge_commit_sha: Option<String>,
    /// `None` while GitHub works it out.
    mergeable: Option<bool>,
    head: Side,
    base: Side,
}

#[derive(Deserialize)]
struct Side {
    r#ref: String,
    sha: String,
    /// Absent if the fork has been deleted.
    repo: Option<Repository>,
}

#[derive(Deserialize, PartialEq)]
struct Repository {
    id: u64,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
}

#[derive(Deserialize)]
struct PullReview {
    id: u64,
    user: Option<User>,
    state: String,
    body: Option<String>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Comment {
    path: String,
    body: String,
    line: Option<u32>,
    /// The lines up to the one that is meant. Some servers give only this, and no `line`.
    diff_hunk: Option<String>,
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
            branch: is_own.then_some(pull.head.r#ref),
            base: pull.base.r#ref,
            body: pull.body.unwrap_or_default(),
        }
    }
}

impl GitHub {
    fn route(&self, path: &str) -> String {
        format!("/repos/{}/{path}", self.repository)
    }

    async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let route = &self.route(path);
        let get = |api: Octocrab| async move { api.get(route, None::<&()>).await };
        self.connection.call("GET", route, get).await
    }

    async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        let (route, query) = (&self.route(path), &[query, &[PAGE_SIZE]].concat());
        let first = |api: Octocrab| async move { api.get(route, Some(query)).await };
        let Page { mut items, mut next, .. } = self.connection.call("GET", route, first).await?;
        for _ in 1..PAGES {
            let Some(address) = next else { break };
            let more =
                |api: Octocrab| async move { api.get(address.to_string(), None::<&()>).await };
            let page: Page<T> = self.connection.call("GET", route, more).await?;
            items.extend(page.items);
            next = page.next;
        }
        Ok(items)
    }

    async fn write<T: DeserializeOwned>(&self, verb: &str, path: &str, body: Value) -> Result<T> {
        let (route, body) = (&self.route(path), Some(&body));
        let send = |api: Octocrab| async move {
            match verb {
                "POST" => api.post(route, body).await,
                "PUT" => api.put(route, body).await,
                _ => api.patch(route, body).await,
            }
        };
        self.connection.call(verb, route, send).await
    }
}

#[async_trait]
impl Forge for GitHub {
    async fn get(&self, number: u64) -> Result<PullRequest> {
        Ok(self.read::<Pull>(&format!("pulls/{number}")).await?.into())
    }

    async fn list_from(&self, branch: &str) -> Result<Vec<PullRequest>> {
        let owner = self.repository.split('/').next().unwrap_or_default();
        let head = format!("{owner}:{branch}");
        let all = self.list::<Pull>("pulls", &[("head", &head), ("state", "all")]).await?;
        let all = all.into_iter().map(PullRequest::from);
        Ok(all.filter(|each| each.branch.as_deref() == Some(branch)).collect())
    }

    async fn open(
        &self,
        Draft { branch, base, title, body }: Draft<'_>,
    ) -> Result<Option<PullRequest>> {
        let title = title.split_whitespace().collect::<Vec<_>>().join(" ");
        let title: String = title.chars().take(TITLE_CHARS).collect();
        let draft = json!({"title": title, "head": branch, "base": base, "body": body});
        match self.write::<Pull>("POST", "pulls", draft).await {
            Ok(pull) => Ok(Some(pull.into())),
            Err(error) => match error.downcast_ref() {
                Some(Rejected { status: 422, said, .. }) if said.contains("already exists") => {
                    Ok(None)
                }
                Some(Rejected { status: 422, .. }) => Err(error.context(format!(
                    "cannot open a pull request from {branch} to {base}; both must be in {}",
                    self.repository
                ))),
                _ => Err(error),
            },
        }
    }

    async fn set_body(&self, number: u64, body: &str) -> Result<()> {
        if body.chars().count() <= BODY_CHARS {
            let path = format!("pulls/{number}");
            self.write::<IgnoredAny>("PATCH", &path, json!({"body": body})).await?;
        }
        Ok(())
    }

    async fn close(&self, number: u64) -> Result<PullRequest> {
        let path = format!("pulls/{number}");
        Ok(self.write::<Pull>("PATCH", &path, json!({"state": "closed"})).await?.into())
    }

    async fn merge(&self, number: u64, commit: &str) -> Result<ForgeMerge> {
        let request = json!({"sha": commit, "merge_method": self.merge_method});
        let error =
            match self.write::<Value>("PUT", &format!("pulls/{number}/merge"), request).await {
                Ok(merged) => return Ok(ForgeMerge::Done(merged["sha"].as_str().map(Into::into))),
                Err(error) => error,
            };
        let Some(Rejected { status: 403 | 405 | 409 | 422, said, .. }) = error.downcast_ref()
        else {
            return Err(error);
        };
        // Just after a push to either branch, GitHub refuses what it takes a moment later.
        let is_early = said.contains("branch was modified")
            || said.contains("not mergeable")
                && self.read::<Pull>(&format!("pulls/{number}")).await?.mergeable.is_none();
        if is_early {
            return Err(Unavailable::because(error.to_string()).into());
        }
        Ok(ForgeMerge::Refused(format!("GitHub refused to merge pull request #{number}: {said}")))
    }

    async fn statuses(&self, commit: &str) -> Result<Vec<CommitStatus>> {
        let convert = |Status { context, state, description }| CommitStatus {
            name: context,
            passed: (state != "pending").then(|| state == "success"),
            description: description.unwrap_or_default(),
        };
        let all = self.list(&format!("commits/{commit}/statuses"), &[]).await?;
        Ok(all.into_iter().map(convert).collect())
    }

    async fn set_status(&self, commit: &str, status: &CommitStatus) -> Result<()> {
        let state = status.passed.map_or("pending", |ok| if ok { "success" } else { "failure" });
        let body =
            json!({"context": status.name, "state": state, "description": status.description});
        self.write::<IgnoredAny>("POST", &format!("statuses/{commit}"), body).await.map(drop)
    }

    async fn change_requests(&self, number: u64) -> Result<Vec<Review>> {
        let mut standing: Vec<Review> = Vec::new();
        for review in self.list::<PullReview>(&format!("pulls/{number}/reviews"), &[]).await? {
            let (id, body) = (review.id, review.body.unwrap_or_default());
            match (&*review.state, review.user) {
                ("CHANGES_REQUESTED", Some(user)) => {
                    standing.push(Review { id, author: user.login, body });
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

    async fn may_write(&self, author: &str) -> Result<bool> {
        let author = utf8_percent_encode(author, NOT_IN_A_LOGIN);
        match self.read::<Value>(&format!("collaborators/{author}/permission")).await {
            // The role `maintain` comes as write, and `triage` as read.
            Ok(answer) => Ok(matches!(answer["permission"].as_str(), Some("admin" | "write"))),
            Err(error) if matches!(error.downcast_ref(), Some(Rejected { status: 404, .. })) => {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    async fn remarks(&self, number: u64, review: u64) -> Result<Vec<String>> {
        let describe = |Comment { path, body, line, diff_hunk }| {
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            let code = diff_hunk.as_deref().and_then(|hunk| hunk.lines().last()?.get(1..));
            let code = code.map(|code| format!(", at `{}`", code.trim())).unwrap_or_default();
            format!("{path}{line}{code}: {body}")
        };
        let all = self.list(&format!("pulls/{number}/reviews/{review}/comments"), &[]).await?;
        Ok(all.into_iter().map(describe).collect())
    }
}
