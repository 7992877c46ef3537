//! Rebasing a change, and landing it on the base branch. Nothing else pushes there.
//! [`crate::Merge`] says what each call does.

use anyhow::Result;
use gateraft_proto::v1::{self as pb, Revision};

use super::push::push_revision;
use super::{candidates, commit, push};
use crate::checks::{before_push, findings};
use crate::git::failure::GitFailure;
use crate::git::{checkout_update, commits, merges, signing};
use crate::workspace::{LocalWorkspace, remote};
use crate::{PushResult, RebaseResult};

/// How many files of a conflict are traced to the commits of the base that touched them.
const FILES_TRACED: usize = 100;

pub(crate) async fn rebase(
    workspace: &mut LocalWorkspace,
    revision: &Revision,
    tip: &str,
    title: &str,
) -> Result<RebaseResult> {
    if revision.earlier_repo.is_some() && before_push::find(workspace, revision).await?.is_empty() {
        let (files, remote) = (workspace.large_files(revision), &workspace.settings.handoff_repo);
        workspace.unless_stopped(files.fetch(remote)).await?;
        workspace.unless_stopped(files.push(remote)).await?;
    }
    let tips_tree = commits::tree_of(&workspace.clone, tip).await?;
    if commits::tree_of(&workspace.clone, &revision.commit).await? == tips_tree {
        return push_revision(workspace, tip.into(), tip).await.map(RebaseResult::Empty);
    }
    if revision.base_commit == tip {
        return push_rebased(workspace, revision, revision.commit.clone(), tip).await;
    }
    workspace.note(&format!("{} is now at {tip}", workspace.settings.base));
    let merged_tree = remote::merge_own_change(workspace, revision, tip).await?;
    if let Some(conflict) = merged_tree.conflict {
        let description = describe_conflict(workspace, conflict, revision, tip).await?;
        workspace.note(&description);
        return Ok(RebaseResult::Conflict(description));
    }
    if merged_tree.tree == tips_tree {
        return push_revision(workspace, tip.into(), tip).await.map(RebaseResult::Empty);
    }
    let (parents, meta) = if workspace.kept.is_some() {
        let meta = commit::update_meta(workspace, title);
        (commits::parents_after(&workspace.clone, &revision.commit, tip).await?, meta)
    } else {
        (vec![tip], commits::meta_of(&workspace.clone, revision, &workspace.task, title).await?)
    };
    let commit = commit::make(workspace, &merged_tree.tree, &parents, meta).await?;
    push_rebased(workspace, revision, commit, tip).await
}

/// git's description of a conflict, with the newest commits of the base that touch its files.
async fn describe_conflict(
    workspace: &LocalWorkspace,
    conflict: merges::Conflict,
    revision: &Revision,
    tip: &str,
) -> Result<String> {
    let range = format!("{}..{tip}", revision.base_commit);
    let files = conflict.files.iter().take(FILES_TRACED).map(String::as_str);
    let args = Vec::from_iter(["--max-count=5", &range, "--"].into_iter().chain(files));
    let found = candidates::base_commits(workspace, &args).await?;
    let clashes = found.iter().map(|commit| format!("\nIt clashes with {commit}."));
    Ok(conflict.description + &String::from_iter(clashes))
}

/// Pushes the commit that replaces `revision` on `tip`, unless it holds a secret.
async fn push_rebased(
    workspace: &mut LocalWorkspace,
    revision: &Revision,
    commit: String,
    tip: &str,
) -> Result<RebaseResult> {
    let rebased = workspace.revision(commit, tip.into());
    let found = before_push::find(workspace, &rebased).await?;
    if !found.is_empty() {
        let unmoved = push::hold_back(workspace, revision).await?;
        return Ok(RebaseResult::Secret { unmoved, findings: findings::describe(found) });
    }
    push::hand_off_commit(workspace, &rebased).await?;
    Ok(RebaseResult::Clean(rebased))
}

pub(crate) async fn make_landing(
    workspace: &mut LocalWorkspace,
    gated: &Revision,
    tip: &str,
    title: &str,
) -> Result<Option<Revision>> {
    let (clone, commit) = (&workspace.clone, &gated.commit);
    // If the base was wound back, its tip is still behind the gated commit, but the gates never saw
    // the commits that it lost.
    let was_gated_on_tip = commits::is_ancestor(clone, tip, commit).await?
        && commits::is_ancestor(clone, &gated.base_commit, tip).await?;
    let tree = commits::tree_of(clone, commit).await?;
    if !was_gated_on_tip || tree == commits::tree_of(clone, tip).await? {
        return Ok(None);
    }
    let lacks_signature =
        signing::is_wanted(clone).await && !signing::is_signed(clone, commit).await?;
    let landing = match commits::is_one_commit_on(clone, commit, tip).await? && !lacks_signature {
        true => commit.clone(),
        false => {
            let meta = commits::meta_of(clone, gated, &workspace.task, title).await?;
            commit::make(workspace, &tree, &[tip], meta).await?
        }
    };
    push_revision(workspace, landing, tip).await.map(Some)
}

/// Pushes by compare-and-swap from the commit's own parent, so the push is always a fast-forward.
pub(crate) async fn push_landing(
    workspace: &mut LocalWorkspace,
    landing: &Revision,
) -> Result<PushResult> {
    let pb::Workspace { handoff_repo, base, .. } = workspace.settings.clone();
    workspace.unless_stopped(workspace.clone.fetch_revision(&handoff_repo, landing)).await?;
    // The last gate pushed the large files, but perhaps to an address that the project has since
    // replaced.
    workspace.unless_stopped(workspace.large_files(landing).fetch(&handoff_repo)).await?;
    workspace.note(&format!("pushing {} to {base}", landing.commit));
    match push::to_branch(workspace, &base, Some(&landing.base_commit), landing).await {
        Ok(()) => Ok(PushResult::Accepted),
        Err(error) if error.downcast_ref().is_some_and(GitFailure::is_rejected) => {
            workspace.note(&format!("{error}"));
            let reason = checkout_update::explain_refusal(&base, &error.to_string());
            let usual = || format!("the remote refused the push to {base}\n{error}");
            Ok(PushResult::Refused(reason.unwrap_or_else(usual)))
        }
        Err(error) => Err(error),
    }
}
