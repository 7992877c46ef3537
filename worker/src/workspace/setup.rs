//! Getting an attempt's worktree ready: fetching its commit, checking that out, and running `setup`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use gateraft_proto::v1::{self as pb, Revision};

use super::{LocalWorkspace, commands, filter_commands, remote, restore, warm};
use crate::SetupFailure;
use crate::git::commits;
use crate::git::failure::GitFailure;
use crate::process::child::{CommandResult, Exit};
use crate::worktree::edits::in_submodules::{self, SubmoduleEdits};
use crate::worktree::filters::Filters;
use crate::worktree::{Worktree, edits, submodules};

/// What `setup` has left in a worktree.
#[derive(Default)]
pub(crate) struct SetupEffects {
    pub filters: Filters,
    /// In a dev step, the tree of the files after `setup`, so that they are not taken for the
    /// agent's work. `None` without a `setup`.
    pub tree: Option<String>,
    /// In a dev step, what `setup` changed inside submodules.
    pub submodule_edits: SubmoduleEdits,
    /// In a gate, the untracked files and folders of each checkout, so that they are not taken for
    /// a check's.
    pub untracked: Vec<BTreeSet<PathBuf>>,
}

/// Makes a worktree of the revision, or of the base branch, and runs `setup` in it.
pub(crate) async fn check_out(
    workspace: &mut LocalWorkspace,
    revision: Option<&Revision>,
) -> Result<()> {
    let start = workspace.unless_stopped(fetch_start(workspace, revision)).await?;
    workspace.note(&format!("checking out {}", start.commit));
    let worktree = match make_worktree(workspace, &start).await {
        Err(_) if workspace.unless_stopped(workspace.clone.repair()).await? => {
            let start = workspace.unless_stopped(fetch_start(workspace, revision)).await?;
            make_worktree(workspace, &start).await?
        }
        made => made?,
    };
    set_up(workspace, worktree).await
}

/// As [`check_out`], for the revision merged with the tip of the base.
pub(crate) async fn check_out_on_base(
    workspace: &mut LocalWorkspace,
    revision: &Revision,
) -> Result<()> {
    let tip = workspace.unless_stopped(remote::fetch_with_base(workspace, revision)).await?;
    let start = merged_onto(workspace, revision, tip).await?;
    workspace.note(&format!("checking out {} merged with {}", revision.commit, start.base_commit));
    check_out_commit(workspace, &start).await
}

/// As [`check_out`], for a commit that was made in the clone.
pub(crate) async fn check_out_commit(
    workspace: &mut LocalWorkspace,
    start: &Revision,
) -> Result<()> {
    let worktree = make_worktree(workspace, start).await?;
    set_up(workspace, worktree).await
}

/// A commit on a newer base with the revision's change, and with its conflicts marked.
pub(crate) async fn merged_onto(
    workspace: &mut LocalWorkspace,
    revision: &Revision,
    base_commit: String,
) -> Result<Revision> {
    let merged_tree = remote::merge_own_change(workspace, revision, &base_commit).await?;
    let commit =
        commits::scratch_commit(&workspace.clone, &merged_tree.tree, &[&base_commit]).await?;
    workspace.merged_tree = Some(merged_tree);
    Ok(Revision { commit, base_commit, ..revision.clone() })
}

/// Fetches the revision, or else the tip of the base branch.
pub(crate) async fn fetch_start(
    workspace: &LocalWorkspace,
    revision: Option<&Revision>,
) -> Result<Revision> {
    let pb::Workspace { repo, handoff_repo, .. } = &workspace.settings;
    if let Some(revision) = revision {
        remote::fetch_revision(workspace, revision).await?;
        return Ok(revision.clone());
    }
    if handoff_repo != repo {
        // A wrong address should show before the agent is paid.
        workspace.clone.remote_tip(handoff_repo, "HEAD").await?;
    }
    let tip = remote::fetch_tip(workspace).await?;
    Ok(workspace.revision(tip.clone(), tip))
}

async fn make_worktree(workspace: &mut LocalWorkspace, start: &Revision) -> Result<Worktree> {
    if !workspace.has_fetched_tags {
        // One tag that cannot be fetched must not stop all of a project's work.
        let tags = async { Ok(workspace.clone.fetch_tags(&workspace.settings.repo).await) };
        match workspace.unless_stopped(tags).await? {
            Err(error) if GitFailure::is_stall(&error) => return Err(error),
            Err(error) => {
                workspace.note(&format!("going on with the tags that this worker has: {error:#}"))
            }
            Ok(()) => {}
        }
    }
    workspace
        .unless_stopped(workspace.large_files(start).fetch(&workspace.settings.handoff_repo))
        .await?;
    (workspace.worktree, workspace.has_run_check) = (None, false);
    let worktree = warm::make_worktree(workspace, start).await?;
    workspace.has_fetched_tags = true;
    Ok(worktree)
}

/// Checks out the submodules. The worker fetches them outside the sandbox and with its own
/// credentials, so with a sandbox it uses none for an address that the base lacks.
pub(crate) async fn check_out_submodules(
    workspace: &LocalWorkspace,
    worktree: &mut Worktree,
) -> Result<()> {
    let public = match workspace.host.sandbox {
        Some(_) => submodules::with_new_address(worktree).await?,
        None => Vec::new(),
    };
    let repo = &workspace.settings.repo;
    workspace.unless_stopped(submodules::check_out_submodules(worktree, repo, &public)).await
}

async fn set_up(workspace: &mut LocalWorkspace, mut worktree: Worktree) -> Result<()> {
    check_out_submodules(workspace, &mut worktree).await?;
    let has_filters = filter_commands::apply_accounts_filters(workspace, &worktree).await?;
    let ran = run_setup(workspace, &worktree).await?;
    match &ran {
        None => {}
        Some(ran) if ran.exit == Exit::Status(0) => warm::note_setup_passed(workspace).await?,
        Some(ran) if ran.exit == Exit::Stopped => ran.require_success("setup")?,
        Some(_) if workspace.warmth.start.is_warm => {
            workspace.note("running setup again, without the base's build");
            let start =
                workspace.revision(worktree.top.commit.clone(), worktree.base_commit.clone());
            drop(worktree);
            workspace.warmth.wants_cold = Some(warm::FailedCommand::Setup);
            return Box::pin(check_out_commit(workspace, &start)).await;
        }
        Some(ran) => {
            let setup = workspace.secrets.mask(workspace.settings.setup());
            let failure = format!("{}\nThe command of `setup` is: {setup}", ran.describe("setup"));
            // The task's own work may have broken a file that `setup` reads, and only the agent can
            // mend that.
            let is_agents = workspace.is_dev && worktree.top.commit != worktree.base_commit;
            ensure!(is_agents || workspace.mends_base, SetupFailure(failure));
            workspace.setup_failure = Some(failure);
        }
    }
    workspace.after_setup = Arc::new(match (workspace.is_dev, ran.is_some() || has_filters) {
        (true, is_altered) => prepare_for_agent(workspace, &worktree, is_altered).await?,
        (false, true) => restore::restore_after_setup(workspace, &worktree).await?,
        (false, false) => SetupEffects::default(),
    });
    workspace.worktree = Some(worktree.into());
    Ok(())
}

/// Runs the project's `setup`. `None` if it has none.
pub(crate) async fn run_setup(
    workspace: &mut LocalWorkspace,
    worktree: &Worktree,
) -> Result<Option<CommandResult>> {
    let Some(setup) = &workspace.settings.setup else { return Ok(None) };
    let script = worktree.script(setup, workspace.settings.access.as_ref());
    let time_limit = Duration::from_millis(workspace.settings.setup_timeout_ms);
    commands::run(workspace, "setup", script, &workspace.folder.shared("report")?, time_limit)
        .await
        .map(Some)
}

/// Notes what is there before the agent starts, so that it is not taken for the agent's work.
async fn prepare_for_agent(
    workspace: &mut LocalWorkspace,
    worktree: &Worktree,
    has_setup: bool,
) -> Result<SetupEffects> {
    let mut found = SetupEffects {
        filters: filter_commands::filters_in(workspace, worktree).await?,
        ..Default::default()
    };
    if has_setup {
        found.tree = Some(edits::tree_after_setup(worktree).await?);
        found.submodule_edits = in_submodules::submodule_edits(worktree).await?;
        if workspace.setup_failure.is_none() {
            warm::save_if_base(workspace, worktree, None).await;
        }
    }
    Ok(found)
}
