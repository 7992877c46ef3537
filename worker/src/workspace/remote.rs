//! An attempt's commits on their way to and from the project's remotes.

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
    let pb::Workspace { repo, handoff_repo, base, .. } = &workspace.settings;
    workspace.clone.fetch_revision(handoff_repo, revision).await?;
    workspace.clone.fetch_branch(repo, base).await
}

/// Pushes the revision and its large files to the attempt's ref. This goes on after a stop, so that
/// a worker that is shutting down can still deliver finished work. That is safe, since the ref is
/// the attempt's own.
pub(crate) async fn hand_off(workspace: &mut LocalWorkspace, revision: &Revision) -> Result<()> {
    workspace.large_files(revision).push(&workspace.settings.handoff_repo).await?;
    push_to_own_ref(workspace, revision).await
}

pub(crate) async fn push_to_own_ref(
    workspace: &mut LocalWorkspace,
    revision: &Revision,
) -> Result<()> {
    let earlier = workspace.at_own_ref.as_deref();
    workspace.clone.hand_off(&workspace.settings.handoff_repo, revision, earlier).await?;
    workspace.at_own_ref = Some(revision.commit.clone());
    workspace.note(&format!("pushed {} to {}", revision.commit, revision.git_ref));
    Ok(())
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
