//! GitHub's pull requests.

mod base;
mod issues;

use anyhow::Result;
use async_trait::async_trait;
use gateraft_proto::v1::{Health, Observation};
use serde_json::{Value, json};

use super::api::{Api, Rejected, segment, unless};
use super::rest::{LineComment, Pull};
use super::{CommitStatus, Forge, ForgeMerge, Method, NewPullRequest, PullRequest, Review, rights};

pub(super) struct GitHub(pub Api);

impl GitHub {
    /// What it means that GitHub has not merged, for the reason that it gives.
    async fn explain_refusal(&self, number: u64, said: &str) -> Result<ForgeMerge> {
        let has = |words: &[&str]| words.iter().any(|word| said.contains(word));
        // Just after a push to either branch, GitHub refuses what it takes a moment later.
        let is_early = has(&["branch was modified", "not up to date", "out of date"])
            || has(&["status check"]) && has(&["expected", "in progress", "pending", "queued"])
            || has(&["not mergeable"]) && self.0.pull(number).await?.mergeable.is_none();
        let reason = format!("GitHub refused to merge pull request #{number}: {said}");
        Ok(if is_early { ForgeMerge::NotYet(reason) } else { ForgeMerge::Refused(reason) })
    }
}

#[async_trait]
impl Forge for GitHub {
    async fn get(&self, number: u64) -> Result<PullRequest> {
        Ok(self.0.pull(number).await?.into())
    }

    async fn list_from(&self, branch: &str, _: &[&str]) -> Result<Vec<PullRequest>> {
        // The search goes by the owner's present name, which a rename or a transfer has changed.
        let found = self.0.read_if_allowed::<Value>("").await?.unwrap_or_default();
        let repository = found["full_name"].as_str().unwrap_or(&self.0.repository);
        let head = format!("{}:{branch}", repository.split('/').next().unwrap_or_default());
        let all = self.0.list::<Pull>("pulls", &[("head", &head), ("state", "all")]).await?;
        let all = all.into_iter().map(PullRequest::from);
        Ok(all.filter(|each| each.branch.as_deref() == Some(branch)).collect())
    }

    async fn open(&self, draft: NewPullRequest<'_>) -> Result<Option<PullRequest>> {
        Ok(self.0.open_pull(draft).await?.map(Into::into))
    }

    async fn close(&self, number: u64) -> Result<PullRequest> {
        Ok(self.0.edit_pull(number, "state", "closed").await?.into())
    }

    async fn merge(&self, number: u64, commit: &str, method: Method) -> Result<ForgeMerge> {
        let path = format!("pulls/{number}/merge");
        let request = json!({"sha": commit, "merge_method": method.name()});
        let error = match self.0.write(reqwest::Method::PUT, &path, request).await {
            Ok(answer) => {
                let merged: Value = self.0.parse(&path, &answer)?;
                return Ok(ForgeMerge::Done(merged["sha"].as_str().map(Into::into)));
            }
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(Rejected { status: 405, said, .. }) if said.contains("merge queue") => {
                Ok(ForgeMerge::NeedsQueue)
            }
            Some(Rejected { status: 403 | 405 | 409 | 422, said, .. }) => {
                self.explain_refusal(number, said).await
            }
            _ => Err(error),
        }
    }

    async fn statuses(&self, commit: &str) -> Result<Vec<CommitStatus>> {
        Ok(self.0.statuses(commit).await?.into_iter().map(Into::into).collect())
    }

    async fn set_body(&self, number: u64, body: &str) -> Result<()> {
        self.0.set_pull_body(number, body).await
    }

    async fn set_base(&self, number: u64, base: &str) -> Result<()> {
        self.0.edit_pull(number, "base", base).await.map(drop)
    }

    async fn set_status(&self, commit: &str, status: &CommitStatus) -> Result<()> {
        self.0.set_status(commit, status).await
    }

    async fn change_requests(&self, number: u64) -> Result<Vec<Review>> {
        self.0.change_requests(number).await
    }

    async fn may_write(&self, login: &str) -> Result<bool> {
        let path = format!("collaborators/{}/permission", segment(login));
        let answer = unless(&[404], self.0.read::<Value>(&path).await)?.unwrap_or_default();
        // The role `maintain` comes as write, and `triage` as read.
        Ok(matches!(answer["permission"].as_str(), Some("admin" | "write")))
    }

    async fn remarks(&self, number: u64, review: u64) -> Result<Vec<String>> {
        let all = self.0.list(&format!("pulls/{number}/reviews/{review}/comments"), &[]).await?;
        Ok(all.into_iter().map(LineComment::describe).collect())
    }

    async fn check_reserve(&self) -> Result<()> {
        self.0.check_reserve().await
    }

    async fn try_rights(&self, has_intake: bool) -> Result<Vec<Observation>> {
        let answer = self.0.get(self.0.url("", &[])?).await?;
        let no_commit = format!("statuses/{}", "0".repeat(40));
        let writes = [
            ("Pull requests", "pulls"),
            ("Commit statuses", &no_commit),
            ("Contents", "git/refs"),
            ("Issues", "issues"),
        ];
        let writes = &writes[..writes.len() - usize::from(!has_intake)];
        let mut observations = vec![rights::of_token(&self.0, &answer, writes).await?];
        // Only a classic token lists its scopes.
        let mut scopes = answer.header("x-oauth-scopes").split(',').map(str::trim);
        if answer.has_header("x-oauth-scopes") && scopes.all(|scope| scope != "workflow") {
            let detail =
                "the token lacks the scope `workflow`, so a change to .github/workflows is refused";
            let cure = "add that scope, or put .github/workflows in `protected_paths`";
            observations.push(Observation::new(Health::Warning, "GitHub", detail, cure));
        }
        Ok(observations)
    }
}
