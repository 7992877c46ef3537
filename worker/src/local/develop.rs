//! Running the dev agent in an attempt's worktree, and committing what it has left.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use gateraft_proto::v1::{DevStep, Finding, Revision};

use super::push;
use crate::agents::launch::{self, AgentInvocation};
use crate::agents::prompt;
use crate::checks::{before_push, findings, passed_values};
use crate::git::commits::{self, CommitMeta, Conflict, bot};
use crate::workspace::setup::SetupEffects;
use crate::workspace::{LocalWorkspace, filter_commands, remote};
use crate::worktree::edits::{self, in_submodules, unfinished};
use crate::{AgentJob, AgentReporter, AgentRun, AgentWork};

pub(crate) async fn run_agent(
    workspace: &mut LocalWorkspace,
    step: &DevStep,
    reporter: &dyn AgentReporter,
) -> Result<AgentRun> {
    let mut told = step.clone();
    let for_conflict = told.correction.as_mut().filter(|correction| correction.rebase);
    if let Some((correction, conflict)) = for_conflict.zip(conflict_in(workspace)) {
        // The base may have moved since the conflict was first seen.
        correction.diagnosis.clone_from(&conflict.description);
    }
    let mut script = workspace.worktree()?.script("", step.access.as_ref());
    script.variables.extend(bot(&author(step)));
    let invocation = AgentInvocation {
        tool: step.agent.as_ref().context("the assignment names no agent")?,
        access: step.access.as_ref(),
        prompt: prompt::to_develop(&told, std::mem::replace(&mut workspace.has_developed, true)),
        checkout: script.folder.clone(),
        script,
        time_limit: Duration::from_millis(step.timeout_ms),
    };
    launch::run(workspace, AgentJob::Develop(step), invocation, reporter).await
}

/// Commits what the agent has left, and checks that for secrets.
pub(crate) async fn commit_work(
    workspace: &mut LocalWorkspace,
    step: &DevStep,
) -> Result<AgentWork> {
    let set_aside = unfinished::work_set_aside(workspace.worktree()?).await;
    set_aside.iter().for_each(|remark| workspace.note(remark));
    let tree = match agents_tree(workspace).await {
        Ok(tree) => tree,
        Err(error) if workspace.stop.is_cancelled() => return Err(error),
        // Another try would pay the agent again, and most likely end the same way.
        Err(reason) => {
            let lines = Vec::from_iter([format!("{reason:#}")].into_iter().chain(set_aside));
            return Ok(AgentWork::Unusable(workspace.secrets.mask(&lines.join("\n"))));
        }
    };
    // The parent is the base and not the last revision, so what a correction has removed is in
    // no branch's history.
    let base_commit = workspace.worktree()?.base_commit.clone();
    let meta = CommitMeta::of_task(&author(step), &workspace.task, &step.title, "");
    let commit = commit_on(workspace, &tree, &base_commit, meta).await?;
    let revision = workspace.revision(commit, base_commit);
    let work = match secrets_in(workspace, &revision).await {
        Ok(found) if found.is_empty() => {
            if let Some(git_ref) = workspace.unpushed_ref.take() {
                // One that is left expires.
                workspace.clone.forget_unpushed(&git_ref).await.ok();
            }
            return Ok(AgentWork::Committed(revision));
        }
        Ok(found) => {
            // The agent's next run is a correction, and not the rest of this one.
            workspace.has_developed = false;
            AgentWork::Secret(workspace.secrets.mask(&findings::describe(found)))
        }
        Err(error) if workspace.stop.is_cancelled() => return Err(error),
        Err(reason) => AgentWork::Unusable(workspace.secrets.mask(&format!("{reason:#}"))),
    };
    workspace.unpushed_ref = Some(workspace.clone.keep_unpushed(&revision).await?);
    Ok(work)
}

/// A sentence on how to fetch the attempt's work that could not be pushed, if there is any.
pub(crate) fn unpushed_work(workspace: &LocalWorkspace) -> Option<String> {
    let (clone, git_ref) = (workspace.clone.path.to_str()?, workspace.unpushed_ref.as_ref()?);
    let fetch = shlex::try_join(["git", "fetch", clone, git_ref]).ok()?;
    Some(format!("The work is kept on {}. There, `{fetch}` gets it.", workspace.host.name))
}

/// Pushes the agent's commit, and waits for a remote that is away.
pub(crate) async fn hand_off(workspace: &mut LocalWorkspace, revision: &Revision) -> Result<()> {
    while let Err(error) = push::hand_off(workspace, revision).await {
        if !remote::wait_for_remote(workspace, &workspace.settings.handoff_repo.clone()).await {
            return Err(error);
        }
    }
    Ok(())
}

/// The secrets that the agent must remove. An error means that it cannot help.
async fn secrets_in(workspace: &mut LocalWorkspace, revision: &Revision) -> Result<Vec<Finding>> {
    let settings = &workspace.settings;
    if let Some(kept) = workspace.kept.clone().filter(|_| settings.handoff_repo != settings.repo) {
        let found = before_push::find(workspace, &kept).await?;
        ensure!(
            found.is_empty(),
            "a person's commits in the pull request hold a secret, so nothing was pushed\n{}",
            findings::describe(found)
        );
    }
    let mut found = before_push::find(workspace, revision).await?;
    found.extend(passed_values::find(workspace, revision).await?);
    Ok(found)
}

/// Makes the task's next revision. It is one commit on the base, unless a person has pushed to
/// the pull request: then it goes on top of that, and merges the base in if that has moved.
async fn commit_on(
    workspace: &LocalWorkspace,
    tree: &str,
    base: &str,
    meta: CommitMeta,
) -> Result<String> {
    let Some(kept) = &workspace.kept else {
        return commits::commit_tree(&workspace.clone, tree, &[base], meta).await;
    };
    if !commits::has_commit(&workspace.clone, &kept.commit).await? {
        remote::fetch_revision(workspace, kept).await?;
    }
    commits::commit_after(&workspace.clone, &kept.commit, tree, base, meta).await
}

/// The tree with the agent's changes. An error says why they cannot go to the gates.
async fn agents_tree(workspace: &mut LocalWorkspace) -> Result<String> {
    let refuse = |objection: Option<String>| objection.map_or(Ok(()), |it| Err(anyhow!(it)));
    let (worktree, after_setup) = workspace.shared_worktree()?;
    let SetupEffects { filters, tree: found, submodule_edits, .. } = &*after_setup;
    refuse(unfinished::unfinished_operation(&worktree))?;
    let conflicted = conflict_in(workspace).map_or(&[][..], |conflict| &conflict.files);
    let edits =
        edits::agents_edits(&worktree, found.as_ref().unwrap_or(&worktree.top.commit), conflicted);
    let mut edits = edits.await.context("the agent's files cannot be committed")?;
    refuse(unfinished::leftover_markers(&worktree, &edits).await?)?;
    refuse(in_submodules::submodule_edits(&worktree).await?.objection(submodule_edits))?;
    refuse(filters.follow_attributes(&worktree, &mut edits).await?)?;
    refuse(filter_commands::missing_filter(workspace, &worktree, filters, &edits).await?)?;
    let stored =
        filter_commands::store_through_filters(workspace, &worktree, filters, &mut edits).await;
    stored.context("nothing was pushed")?;
    if let Some(found) = found {
        edits::leave_out_setup(&worktree, found, &mut edits).await?;
    }
    let tree = edits::tree_with(&worktree, &edits).await?;
    refuse(objection_to(workspace, &tree).await?)?;
    Ok(tree)
}

/// Why the agent's tree cannot go to the gates, if it cannot.
async fn objection_to(workspace: &mut LocalWorkspace, tree: &str) -> Result<Option<String>> {
    if let Some(conflict) = conflict_in(workspace) {
        let files = commits::unresolved(&workspace.clone, tree, conflict).await?.join("\n");
        if !files.is_empty() {
            return Ok(Some(format!("the agent left conflict markers in these files:\n{files}")));
        }
    }
    // After a merge with the base, the agent need not change anything: it may keep a file that one
    // side deleted, or the conflict may have gone.
    let needs_change =
        workspace.merged_tree.is_none() || conflict_in(workspace).is_some_and(|c| c.is_binary);
    let is_unchanged =
        *tree == commits::tree_of(&workspace.clone, &workspace.worktree()?.top.commit).await?;
    if needs_change && is_unchanged {
        // If a secret is only in a person's history, the same files in one commit are the cure.
        let start = workspace.worktree()?;
        let start = workspace.revision(start.top.commit.clone(), start.base_commit.clone());
        if !before_push::find(workspace, &start).await?.is_empty() {
            return Ok(None);
        }
    }
    Ok((needs_change && is_unchanged).then(|| match conflict_in(workspace) {
        Some(conflict) => format!("the agent changed nothing\n{}", conflict.description),
        None => "the agent changed nothing".into(),
    }))
}

fn conflict_in(workspace: &LocalWorkspace) -> Option<&Conflict> {
    workspace.merged_tree.as_ref()?.conflict.as_ref()
}

/// The name under which the agent commits. All the agents of a module share it.
fn author(step: &DevStep) -> String {
    format!("dev-{}", step.module)
}
