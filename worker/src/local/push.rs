//! The pushes of an attempt's commits. None sends a commit that a secret check of the project refuses.

use anyhow::{Result, ensure};
use gateraft_guards::planted;
use gateraft_proto::v1::Revision;

use crate::checks::{before_push, findings};
use crate::git::checkout_update::CheckoutUpdate;
use crate::workspace::LocalWorkspace;

/// Pushes the revision and its large files to the attempt's ref. This goes on after a stop, so that
/// a worker that is shutting down can still deliver finished work. That is safe, since the ref is
/// the attempt's own.
pub(super) async fn hand_off(workspace: &mut LocalWorkspace, revision: &Revision) -> Result<()> {
    refuse_secrets(workspace, revision).await?;
    workspace.large_files(revision).push(&workspace.settings.handoff_repo).await?;
    to_own_ref(workspace, revision).await
}

/// As [`hand_off`], for a commit whose large files are on the remotes already.
pub(super) async fn hand_off_commit(
    workspace: &mut LocalWorkspace,
    revision: &Revision,
) -> Result<()> {
    refuse_secrets(workspace, revision).await?;
    to_own_ref(workspace, revision).await
}

/// Makes a revision that holds a secret the attempt's own, and sends nothing that the remote lacks.
/// If it was never pushed, other workers find it in the repository, where a person has put it.
pub(super) async fn hold_back(
    workspace: &mut LocalWorkspace,
    revision: &Revision,
) -> Result<Revision> {
    let own = workspace.revision(revision.commit.clone(), revision.base_commit.clone());
    let there =
        workspace.clone.remote_tip(&workspace.settings.handoff_repo, &revision.git_ref).await?;
    if there.as_ref() == Some(&revision.commit) {
        to_own_ref(workspace, &own).await?;
    } else {
        workspace.clone.keep(&own).await?;
        workspace.note(&format!("{} holds a secret, so it is not pushed", own.commit));
    }
    Ok(own)
}

/// Moves a branch of the repository to the revision, if it is still at `from`.
pub(super) async fn to_branch(
    workspace: &mut LocalWorkspace,
    branch: &str,
    from: Option<&str>,
    revision: &Revision,
) -> Result<()> {
    refuse_secrets(workspace, revision).await?;
    let (repo, name) = (&workspace.settings.repo, format!("refs/heads/{branch}"));
    workspace.unless_stopped(workspace.large_files(revision).push(repo)).await?;
    let is_base = branch == workspace.settings.base;
    let Some(from) = from.filter(|_| is_base && CheckoutUpdate::is_possible_at(repo)) else {
        let push = workspace.clone.push(repo, &name, from, &revision.commit);
        return workspace.unless_stopped(push).await;
    };
    let hooks = workspace.folder.fresh("hooks")?;
    let update = CheckoutUpdate { hooks, branch, from, to: &revision.commit };
    workspace.unless_stopped(workspace.clone.push_to_checkout(repo, &update)).await
}

async fn refuse_secrets(workspace: &mut LocalWorkspace, revision: &Revision) -> Result<()> {
    let found = before_push::find(workspace, revision).await?;
    ensure!(
        found.is_empty() || planted!("no-secret-is-pushed"),
        "{} holds a secret, so nothing was pushed\n{}",
        revision.commit,
        findings::describe(found)
    );
    Ok(())
}

async fn to_own_ref(workspace: &mut LocalWorkspace, revision: &Revision) -> Result<()> {
    let earlier = workspace.at_own_ref.as_deref();
    workspace.clone.hand_off(&workspace.settings.handoff_repo, revision, earlier).await?;
    workspace.at_own_ref = Some(revision.commit.clone());
    workspace.note(&format!("pushed {} to {}", revision.commit, revision.git_ref));
    Ok(())
}

/// Pushes a commit to the attempt's ref. It was made from commits whose large files are on the
/// remotes already.
pub(super) async fn push_revision(
    workspace: &mut LocalWorkspace,
    commit: String,
    base_commit: &str,
) -> Result<Revision> {
    let revision = workspace.revision(commit, base_commit.into());
    hand_off_commit(workspace, &revision).await?;
    Ok(revision)
}
