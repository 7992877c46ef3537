//! Taking up what an earlier run of the dev agent has left. [`crate::Develop`] says what each call
//! does.

use anyhow::{Context, Result};
use gateraft_proto::v1::{DevStep, Draft, Revision};

use super::commit;
use super::develop::secrets_in;
use crate::FinishedWork;
use crate::agents::reply;
use crate::checks::before_push;
use crate::git::commits;
use crate::git::credit::Credit;
use crate::git::merges::{self, MergedTree};
use crate::workspace::{LocalWorkspace, Resumed, remote, setup};

pub(super) async fn has_held(workspace: &mut LocalWorkspace, held: &Draft) -> bool {
    let Some(revision) = &held.revision else { return false };
    let has_it = workspace.clone.has_unpushed(revision).await;
    workspace.held = has_it.then(|| revision.clone());
    has_it
}

pub(super) async fn find_unheard(
    workspace: &LocalWorkspace,
    git_ref: &str,
) -> Result<Option<Draft>> {
    let (clone, remote) = (&workspace.clone, &workspace.settings.handoff_repo);
    if workspace.unless_stopped(clone.remote_tip(remote, git_ref)).await?.is_none() {
        return Ok(None);
    }
    let commit = workspace.unless_stopped(clone.fetch_ref(remote, git_ref)).await?;
    // Its last parent is its base, unless that is what a person has pushed to the pull request.
    let parent = commits::parents_of(clone, &commit).await?.pop().context("it has no parent")?;
    let kept = workspace.kept.as_ref().filter(|kept| [&parent, &commit].contains(&&kept.commit));
    let mut base_commit = kept.map_or(parent.clone(), |kept| kept.base_commit.clone());
    // Or it is on a commit that merges the base into that.
    if let Some(kept) = &workspace.kept
        && let [first, base] = &commits::parents_of(clone, &parent).await?[..]
        && *first == kept.commit
    {
        base_commit.clone_from(base);
    }
    let revision = Revision { commit, base_commit, git_ref: git_ref.into(), earlier_repo: None };
    Ok(Some(Draft { revision: Some(revision), from: workspace.start.clone(), finished: true }))
}

pub(super) async fn resume(
    workspace: &mut LocalWorkspace,
    step: &DevStep,
    draft: &Draft,
) -> Result<Option<FinishedWork>> {
    let saved = draft.revision.as_ref().context("the draft has no commit")?;
    let is_pushed = workspace.held.as_ref() != Some(saved);
    let start = workspace.unless_stopped(fetch(workspace, draft, is_pushed)).await?;
    let from = draft.from.as_ref().map_or(&saved.base_commit, |from| &from.commit);
    // Finished work may stay on an older base, as any revision may.
    let has_moved = *from != start.commit && (workspace.start.is_some() || !draft.finished);
    if draft.finished && !has_moved {
        workspace.note(&format!("an earlier run has finished {}, so no agent runs", saved.commit));
        let summary = reply::summary(&commit::summary_in(workspace, step, &saved.commit).await?);
        let revision = workspace.revision(saved.commit.clone(), saved.base_commit.clone());
        return Ok(Some(FinishedWork { revision, summary }));
    }

    let clone = workspace.clone.clone();
    let start_tree = commits::tree_of(&clone, &start.commit).await?;
    let merged = match has_moved {
        true => merge(workspace, saved, from, &start.commit).await?,
        false => {
            MergedTree { tree: commits::tree_of(&clone, &saved.commit).await?, conflict: None }
        }
    };
    let has_newer_base = workspace.start.is_some()
        && commits::is_ancestor(&clone, &start.base_commit, &saved.base_commit).await?;
    let base = if has_newer_base || !has_moved { &saved.base_commit } else { &start.base_commit };
    let authors = Credit::of(&clone, &saved.base_commit, &saved.commit).await?.agents();

    if draft.finished && merged.conflict.is_none() {
        let revision = match merged.tree == start_tree {
            true => workspace.revision(start.commit.clone(), start.base_commit.clone()),
            false => {
                commit::revision(workspace, step, (&merged.tree, base), authors.clone(), None)
                    .await?
            }
        };
        if secrets_in(workspace, &revision).await.is_ok_and(|found| found.is_empty()) {
            workspace.note(&format!("{} merges cleanly, so no agent runs", saved.commit));
            return Ok(Some(FinishedWork { revision, summary: None }));
        }
    }
    workspace.note(&format!("checking out the draft {}, on {base}", saved.commit));
    let commit = commits::scratch_commit(&clone, &merged.tree, &[base]).await?;
    let mut files = workspace.revision(commit, base.clone());
    if merged.conflict.is_none() && step.correction.as_ref().is_some_and(|it| it.rebase) {
        let tip = workspace.unless_stopped(remote::fetch_tip(workspace)).await?;
        files = setup::merged_onto(workspace, &files, tip).await?;
    } else {
        workspace.merged_tree = Some(merged).filter(|merged| merged.conflict.is_some());
    }
    workspace.resumed = Some(Resumed { is_pushed, start_tree, authors });
    setup::check_out_commit(workspace, &files).await?;
    before_push::ensure_scanners(workspace).await.map(|()| None)
}

/// Fetches the draft, what it was begun on, and what the step starts from. Returns the last.
async fn fetch(workspace: &LocalWorkspace, draft: &Draft, is_pushed: bool) -> Result<Revision> {
    let start = setup::fetch_start(workspace, workspace.start.as_ref()).await?;
    if let Some(from) = draft.from.as_ref().filter(|from| from.commit != start.commit) {
        remote::fetch_revision(workspace, from).await?;
    }
    if let Some(saved) = draft.revision.as_ref().filter(|_| is_pushed) {
        let fetched = workspace.clone.fetch_revision(&workspace.settings.handoff_repo, saved).await;
        fetched.context("cannot fetch the draft; `--fresh` starts the task without it")?;
    }
    Ok(start)
}

/// Merges into `start` what the draft has changed in `from`.
async fn merge(
    workspace: &LocalWorkspace,
    saved: &Revision,
    from: &str,
    start: &str,
) -> Result<MergedTree> {
    let clone = &workspace.clone;
    if commits::is_ancestor(clone, &saved.commit, start).await? {
        return Ok(MergedTree { tree: commits::tree_of(clone, start).await?, conflict: None });
    }
    merges::merge_change(clone, [from, &saved.commit], start).await
}
