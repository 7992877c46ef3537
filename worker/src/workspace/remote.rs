//! An attempt's commits on their way from the project's remotes, and waiting for a remote.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use gateraft_proto::v1::{self as pb, Failure, Revision};
use tokio::time::{Instant, sleep, timeout};

use super::LocalWorkspace;
use crate::git::failure::GitFailure;
use crate::git::landed;
use crate::git::merges::MergedTree;

const OUTAGE_PAUSE: Duration = Duration::from_secs(1);
/// How long a remote may take to answer before it counts as away.
const ANSWER_WAIT: Duration = Duration::from_secs(30);

/// What asking a remote has shown.
enum Reachability {
    Answers,
    /// It cannot be reached, and waiting may help.
    Away(anyhow::Error),
    /// It refuses this worker's login, or has never been at this address.
    Unusable,
}

/// Fetches the revision and the base branch, and returns the base's tip.
pub(crate) async fn fetch_with_base(
    workspace: &LocalWorkspace,
    revision: &Revision,
) -> Result<String> {
    fetch_revision(workspace, revision).await?;
    fetch_tip(workspace).await
}

/// Fetches the base branch, and returns its tip. In a stack, it returns the top of that.
pub(crate) async fn fetch_tip(workspace: &LocalWorkspace) -> Result<String> {
    match &workspace.stack_top {
        Some(top) => Ok(top.clone()),
        None => {
            workspace.clone.fetch_branch(&workspace.settings.repo, &workspace.settings.base).await
        }
    }
}

/// As [`fetch_revision`] for each, with one fetch for all if nothing goes wrong.
pub(crate) async fn fetch_revisions(workspace: &LocalWorkspace, all: &[&Revision]) -> Result<()> {
    for revision in workspace.clone.fetch_together(&workspace.settings.handoff_repo, all).await? {
        fetch_revision(workspace, revision).await?;
    }
    Ok(())
}

/// Fetches a revision from its ref. A person's commit that holds a secret was never pushed there,
/// and comes from the repository.
pub(crate) async fn fetch_revision(workspace: &LocalWorkspace, revision: &Revision) -> Result<()> {
    let pb::Workspace { repo, handoff_repo, secret_checks, .. } = &workspace.settings;
    match workspace.clone.fetch_revision(handoff_repo, revision).await {
        Err(error) if !secret_checks.is_empty() && !GitFailure::is_stall(&error) => {
            workspace.clone.fetch_by_commit(repo, revision).await.or(Err(error))
        }
        fetched => fetched,
    }
}

/// Merges the revision's change into `tip`, and fetches the commits that it has replaced if those bear
/// on that.
pub(crate) async fn merge_own_change(
    workspace: &LocalWorkspace,
    revision: &Revision,
    tip: &str,
) -> Result<MergedTree> {
    let pb::Workspace { repo, handoff_repo, .. } = &workspace.settings;
    let mut remotes = vec![&**handoff_repo, repo];
    remotes.dedup();
    // A stranger could name a commit of the base, and so undo that with no sign of it in the diff.
    if workspace.fork_ref.is_some() {
        remotes.clear();
    }
    workspace
        .unless_stopped(landed::merge_own_change(&workspace.clone, &remotes, revision, tip))
        .await
}

/// Waits after a failure until the remote answers, and returns whether to try again. The first
/// failure is always retried. A later one is retried only after an outage, since a remote that
/// answers and refuses will refuse again.
pub(crate) async fn wait_for_remote(
    workspace: &mut LocalWorkspace,
    remote: &str,
    patience: Option<Duration>,
) -> bool {
    let (mut is_worth_a_try, mut is_told) = (workspace.first_failed_push.is_none(), false);
    let first_failure = *workspace.first_failed_push.get_or_insert_with(Instant::now);
    while patience.is_none_or(|patience| first_failure.elapsed() < patience) {
        let error = match workspace.stop.run_until_cancelled(ask(workspace, remote)).await {
            Some(Reachability::Away(error)) => error,
            Some(Reachability::Answers) => return is_worth_a_try,
            Some(Reachability::Unusable) | None => return false,
        };
        is_worth_a_try = true;
        if !std::mem::replace(&mut is_told, true) {
            workspace.note(&format!("holding the work until the remote is back: {error:#}"));
        }
        sleep(OUTAGE_PAUSE).await;
    }
    false
}

/// The kind of failure that an error is: an outage or a refusal of a remote, or any other.
pub(crate) async fn classify(workspace: &LocalWorkspace, error: &anyhow::Error) -> Failure {
    let failure = error.downcast_ref::<GitFailure>();
    let Some(failure) = failure.filter(|failure| failure.is_remote()) else {
        return Failure::Infra;
    };
    if failure.is_refused_push() {
        return Failure::PushRefused;
    }
    // A forge may still serve reads while its writes are down.
    if failure.is_of_network() && !failure.is_denied() {
        return Failure::RemoteOutage;
    }
    let pb::Workspace { repo, handoff_repo, .. } = &workspace.settings;
    for remote in BTreeSet::from([repo, handoff_repo]) {
        let asked = workspace.stop.run_until_cancelled(ask(workspace, remote)).await;
        if let Some(Reachability::Away(_)) = asked {
            return Failure::RemoteOutage;
        }
    }
    Failure::Infra
}

async fn ask(workspace: &LocalWorkspace, remote: &str) -> Reachability {
    let error = match timeout(ANSWER_WAIT, workspace.clone.remote_tip(remote, "HEAD")).await {
        Ok(Ok(_)) => return Reachability::Answers,
        Ok(Err(error)) => error,
        Err(late) => return Reachability::Away(late.into()),
    };
    match error.downcast_ref::<GitFailure>() {
        Some(failure) if failure.is_denied() => Reachability::Unusable,
        // A repository that was there may be on a disk or a server that is being moved.
        Some(failure) if failure.is_of_network() || workspace.clone.has_reached(remote) => {
            Reachability::Away(error)
        }
        _ => Reachability::Unusable,
    }
}
