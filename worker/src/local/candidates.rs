//! Putting approved changes on top of each other, for a candidate or for a stack.
//! [`crate::Candidates`] says what each call does.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use gateraft_proto::v1::{self as pb, ApprovedChange, BuildStep, BuiltCommit, Revision, TaskRef};
use tokio::time::timeout;

use super::{commit, push};
use crate::BaseCommit;
use crate::checks::{before_push, findings, review};
use crate::git::commits;
use crate::git::credit::TASK;
use crate::git::{merges, signing};
use crate::workspace::{LocalWorkspace, remote};

/// How long the report of a landing waits for its branches to be deleted.
const DELETION_WAIT: Duration = Duration::from_secs(30);

/// What became of a change on a new parent.
enum Placed {
    Commit {
        commit: String,
        has_approved_tree: bool,
    },
    /// The parent has all of the change.
    Empty,
    Conflict(String),
}

pub(super) async fn build(
    workspace: &mut LocalWorkspace,
    step: &BuildStep,
    parent: &str,
) -> Result<Vec<BuiltCommit>> {
    let (mut built, mut last) = (Vec::new(), parent.to_owned());
    let changes = fetch(workspace, &step.changes).await?;
    let signs = signing::is_wanted(&workspace.clone).await;
    for (task, title, approved) in changes {
        let placed = place(workspace, (task, title, approved), &last, signs).await?;
        let Placed::Commit { commit, has_approved_tree } = placed else {
            workspace.note(&format!("{task} does not apply to {last}, so it is merged by itself"));
            break;
        };
        workspace.note(&format!("{task} is {commit}"));
        let moved = workspace.revision(commit.clone(), last);
        let has_approved_patch = has_approved_tree
            || step.compares_patches && review::is_same_patch(workspace, approved, &moved).await;
        built.push(BuiltCommit { commit, has_approved_tree, has_approved_patch });
        last = moved.commit;
    }
    if !built.is_empty() {
        push::hand_off_commit(workspace, &workspace.revision(last, parent.into())).await?;
    }
    Ok(built)
}

pub(super) async fn stack_on(
    workspace: &mut LocalWorkspace,
    below: &[ApprovedChange],
    keeps: bool,
) -> Result<Option<String>> {
    let changes = fetch(workspace, below).await?;
    let is_chain = changes.windows(2).all(|pair| pair[1].2.base_commit == pair[0].2.commit);
    let tip = match changes.first().filter(|_| keeps && is_chain) {
        Some((.., lowest)) => lowest.base_commit.clone(),
        None => workspace.unless_stopped(remote::fetch_tip(workspace)).await?,
    };
    let (mut last, mut is_as_approved) = (tip.clone(), true);
    for change @ (task, _, approved) in changes {
        if approved.base_commit == last {
            last = approved.commit.clone();
            continue;
        }
        match place(workspace, change, &last, false).await? {
            Placed::Commit { commit, .. } => last = commit,
            Placed::Empty => {}
            Placed::Conflict(description) => {
                return Ok(Some(format!(
                    "task {} conflicts with what is below it\n{description}",
                    task.id
                )));
            }
        }
        is_as_approved &= last == approved.commit;
    }
    if !is_as_approved {
        // These commits are pushed along with the task's own, and no other check sees them.
        let found = before_push::find(workspace, &workspace.revision(last.clone(), tip)).await?;
        if !found.is_empty() {
            return Ok(Some(format!("together they hold a secret\n{}", findings::describe(found))));
        }
    }
    workspace.note(&format!("the work that this task comes after is in {last}"));
    workspace.stack_top = Some(last);
    Ok(None)
}

type Change<'a> = (&'a TaskRef, &'a str, &'a Revision);

async fn fetch<'a>(
    workspace: &LocalWorkspace,
    changes: &'a [ApprovedChange],
) -> Result<Vec<Change<'a>>> {
    let parts =
        |it: &'a ApprovedChange| Some((it.task.as_ref()?, &*it.title, it.revision.as_ref()?));
    let changes: Vec<_> =
        changes.iter().map(parts).collect::<Option<_>>().context("a change has no commit")?;
    let revisions = Vec::from_iter(changes.iter().map(|(.., revision)| *revision));
    workspace.unless_stopped(remote::fetch_revisions(workspace, &revisions)).await?;
    Ok(changes)
}

/// Makes the change one commit on `parent`. The approved commit stays as it is if it is one already,
/// and has the signature that `signs` asks for.
async fn place(
    workspace: &mut LocalWorkspace,
    (task, title, approved): Change<'_>,
    parent: &str,
    signs: bool,
) -> Result<Placed> {
    let clone = workspace.clone.clone();
    let (trees, meta) = tokio::try_join!(
        commits::trees_of(&clone, [parent, &approved.base_commit, &approved.commit]),
        commits::meta_of(&clone, approved, task, title)
    )?;
    let [parents_tree, old_base_tree, mut tree] = trees;
    let has_approved_tree = parents_tree == old_base_tree;
    if !has_approved_tree {
        let merged = remote::merge_own_change(workspace, approved, parent).await?;
        if let Some(conflict) = merged.conflict {
            return Ok(Placed::Conflict(conflict.description));
        }
        tree = merged.tree;
    }
    if tree == parents_tree {
        return Ok(Placed::Empty);
    }
    let stays = approved.base_commit == parent
        && commits::is_one_commit_on(&clone, &approved.commit, parent).await?
        && (!signs || signing::is_signed(&clone, &approved.commit).await?);
    let commit = match (stays, signs) {
        (true, _) => approved.commit.clone(),
        (false, true) => commit::make(workspace, &tree, &[parent], meta).await?,
        (false, false) => commits::commit_tree(&clone, &tree, &[parent], meta).await?,
    };
    Ok(Placed::Commit { commit, has_approved_tree })
}

pub(super) async fn delete_branches(
    workspace: &LocalWorkspace,
    branches: &BTreeMap<String, String>,
) -> Result<()> {
    if branches.is_empty() {
        return Ok(());
    }
    let pb::Workspace { repo, .. } = &workspace.settings;
    let deleted = timeout(DELETION_WAIT, workspace.clone.delete_task_branches(repo, branches));
    deleted.await.context("the remote did not answer in time")?
}

pub(super) async fn gained_since(
    workspace: &LocalWorkspace,
    approved: &Revision,
    base: &str,
) -> Result<Vec<BaseCommit>> {
    workspace.unless_stopped(remote::fetch_revision(workspace, approved)).await?;
    base_commits(workspace, &["--reverse", &format!("{}..{base}", approved.commit)]).await
}

/// The commits of the base that `git rev-list` finds with these arguments.
pub(super) async fn base_commits(
    workspace: &LocalWorkspace,
    args: &[&str],
) -> Result<Vec<BaseCommit>> {
    let format =
        format!("--format=%H%x00%s%x00%(trailers:key={TASK},valueonly,unfold,separator=%x2C )");
    let list = workspace.clone.git("rev-list").await?.envs([("GIT_LITERAL_PATHSPECS", "1")]);
    let list = list.args(["--first-parent", "--no-commit-header", "--encoding=UTF-8", &format]);
    let read = |line: &str| {
        let [id, subject, task] = Vec::from_iter(line.split('\0'))[..] else { return None };
        let task = Some(task.to_owned()).filter(|task| !task.is_empty());
        Some(BaseCommit { id: id.into(), subject: commits::subject(subject), task })
    };
    Ok(list.args(args).text().await?.lines().filter_map(read).collect())
}

pub(super) async fn merge_for_trial(
    workspace: &LocalWorkspace,
    approved: &Revision,
    base: &str,
) -> Result<Option<Revision>> {
    let clone = &workspace.clone;
    // In a stack, this brings along the work below that `base` does not have yet.
    let base_commit = clone.git("merge-base").await?.args([&approved.commit, base]).text().await?;
    let merged =
        merges::merge_onto(clone, &Revision { base_commit, ..approved.clone() }, base).await?;
    if merged.conflict.is_some() {
        return Ok(None);
    }
    let commit = commits::scratch_commit(clone, &merged.tree, &[base]).await?;
    Ok(Some(workspace.revision(commit, base.into())))
}
