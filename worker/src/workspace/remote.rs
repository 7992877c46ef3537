//! An attempt's commits on their way from the project's remotes, and waiting for a remote.

use std::time::Duration;

use anyhow::Result;
use gateraft_proto::v1::{self as pb, Revision};
use tokio::time::{Instant, sleep};

use super::LocalWorkspace;

/// How long finished work is held for a remote that cannot be reached.
const OUTAGE_WAIT: Duration = Duration::from_secs(10 * 60);
const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

/// Fetches the revision and the base branch, and returns the base's tip.
pub(crate) async fn fetch_with_base(
    workspace: &LocalWorkspace,
    revision: &Revision,
) -> Result<String> {
    fetch_revision(workspace, revision).await?;
    workspace.clone.fetch_branch(&workspace.settings.repo, &workspace.settings.base).await
}

/// Fetches a revision from its ref. A person's commit that holds a secret was never pushed there,
/// and comes from the repository.
pub(crate) async fn fetch_revision(workspace: &LocalWorkspace, revision: &Revision) -> Result<()> {
    let pb::Workspace { repo, handoff_repo, secret_checks, .. } = &workspace.settings;
    match workspace.clone.fetch_revision(handoff_repo, revision).await {
        Err(error) if !secret_checks.is_empty() => {
            workspace.clone.fetch_by_commit(repo, revision).await.or(Err(error))
        }
        fetched => fetched,
    }
}

/// Waits after a failure until the remote answers, and returns whether to try again. The first
/// failure is always retried. A later one is retried only after an outage, since a remote that
/// answers and refuses will refuse again.
pub(crate) async fn wait_for_remote(workspace: &mut LocalWorkspace, remote: &str) -> bool {
    let (mut is_worth_a_try, mut is_told) = (workspace.first_failed_push.is_none(), false);
    let deadline = *workspace.first_failed_push.get_or_insert_with(Instant::now) + OUTAGE_WAIT;
    while Instant::now() < deadline && !workspace.stop.is_cancelled() {
        let Err(error) = workspace.unless_stopped(workspace.clone.remote_tip(remote, "HEAD")).await
        else {
            return is_worth_a_try;
        };
        is_worth_a_try = true;
        if !std::mem::replace(&mut is_told, true) {
            workspace.note(&format!("holding the work until the remote is back: {error:#}"));
        }
        sleep(OUTAGE_PAUSE).await;
    }
    false
}
