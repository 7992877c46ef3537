//! The pull requests of Gitea, and of Forgejo, which has the same API.

mod access;
mod base;
mod issues;

use anyhow::Result;
use async_trait::async_trait;
use gateraft_proto::v1::{Health, Observation, PullRequestState};
use serde_json::json;

use super::api::{Api, Rejected, branch_path, segment, unless};
use super::rest::{LineComment, Pull, Status};
use super::{CommitStatus, Forge, ForgeMerge, Method, NewPullRequest, PullRequest, Review, rights};

/// How many pages of closed pull requests are searched for a branch's, the latest first.
const CLOSED_PAGES: usize = 2;
/// How Gitea words the refusals that time may mend. It works out after each push whether a pull request
/// can be merged, and whether it is behind.
const TOO_EARLY: [&str; 4] = ["try again later", "out of date", "behind the base", "status checks"];

pub(super) struct Gitea(pub Api);

/// Converts a pull request of Gitea. Once a pull request's branch is deleted, only its label has
/// the name.
fn pull_request(mut pull: Pull) -> PullRequest {
    pull.head.r#ref = pull.head.label.take().unwrap_or_default();
    pull.into()
}

impl Gitea {
    /// The commit's statuses, newest first.
    async fn sorted_statuses(&self, commit: &str) -> Result<Vec<Status>> {
        let mut statuses = self.0.statuses(commit).await?;
        statuses.sort_by_key(|status| std::cmp::Reverse(status.id));
        Ok(statuses)
    }
}

#[async_trait]
impl Forge for Gitea {
    async fn get(&self, number: u64) -> Result<PullRequest> {
        self.0.pull(number).await.map(pull_request)
    }

    /// Gitea finds one pull request by its two branches, which need not be the newest. Its lists are slow,
    /// and have no filter for a branch.
    async fn list_from(&self, branch: &str, bases: &[&str]) -> Result<Vec<PullRequest>> {
        let mut all = Vec::new();
        for base in bases {
            let path = format!("pulls/{}/{}", segment(base), branch_path(branch));
            all.extend(unless(&[404], self.0.read(&path).await)?.map(pull_request));
        }
        if !all.is_empty() && all.iter().all(|it| it.state != PullRequestState::Open) {
            let closed = [("state", "closed"), ("sort", "recentupdate")];
            let open = self.0.list("pulls", &[("state", "open")]).await?;
            let closed = self.0.list_from_pages("pulls", &closed, CLOSED_PAGES, |it: Vec<Pull>| it);
            all.extend(open.into_iter().chain(closed.await?).map(pull_request));
        }
        all.retain(|each| each.branch.as_deref() == Some(branch));
        Ok(all)
    }

    async fn open(&self, draft: NewPullRequest<'_>) -> Result<Option<PullRequest>> {
        Ok(self.0.open_pull(draft).await?.map(pull_request))
    }

    async fn close(&self, number: u64) -> Result<PullRequest> {
        self.0.edit_pull(number, "state", "closed").await.map(pull_request)
    }

    /// A fast-forward that the base has overtaken gets a bare 500, and so is tried again like any outage.
    async fn merge(&self, number: u64, commit: &str, method: Method) -> Result<ForgeMerge> {
        let request = json!({"Do": method.name(), "head_commit_id": commit});
        let path = format!("pulls/{number}/merge");
        let Err(error) = self.0.write(reqwest::Method::POST, &path, request).await else {
            return Ok(ForgeMerge::Done(self.get(number).await?.merge_commit));
        };
        let Some(Rejected { status: 403 | 405 | 409 | 422 | 423, said, .. }) = error.downcast_ref()
        else {
            return Err(error);
        };
        let reason = format!("Gitea refused to merge pull request #{number}: {said}");
        let is_early = TOO_EARLY.iter().any(|words| said.to_lowercase().contains(words));
        Ok(if is_early { ForgeMerge::NotYet(reason) } else { ForgeMerge::Refused(reason) })
    }

    /// Gitea refuses this unless the repository allows manual merges.
    async fn mark_merged(&self, number: u64, commit: &str) -> Result<()> {
        let request = json!({"Do": "manually-merged", "MergeCommitID": commit});
        let path = format!("pulls/{number}/merge");
        unless(&[403, 405, 409], self.0.write(reqwest::Method::POST, &path, request).await)
            .map(drop)
    }

    async fn statuses(&self, commit: &str) -> Result<Vec<CommitStatus>> {
        Ok(self.sorted_statuses(commit).await?.into_iter().map(Into::into).collect())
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
        access::may_write(&self.0, login).await
    }

    async fn remarks(&self, number: u64, review: u64) -> Result<Vec<String>> {
        let path = format!("pulls/{number}/reviews/{review}/comments");
        let describe = |mut comment: LineComment| {
            comment.line = comment.position.filter(|line| *line > 0);
            comment.describe()
        };
        Ok(self.0.read::<Vec<_>>(&path).await?.into_iter().map(describe).collect())
    }

    async fn try_rights(&self, has_intake: bool) -> Result<Vec<Observation>> {
        let answer = self.0.get(self.0.url("", &[])?).await?;
        let writes = [("repository", "pulls"), ("issue", "issues")];
        let writes = &writes[..writes.len() - usize::from(!has_intake)];
        let mut observations = vec![rights::of_token(&self.0, &answer, writes).await?];
        if !access::knows_every_writer(&self.0).await? && has_intake {
            let detail = "Gitea does not tell writers from the members of a team that only reads, so only \
                labels and replies from the account's own teams count";
            let cure = "put the account in each team whose members are to give labels";
            observations.push(Observation::new(Health::Warning, "Gitea", detail, cure));
        }
        Ok(observations)
    }
}
