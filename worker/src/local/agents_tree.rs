//! The tree of an agent's files: as finished work, which must be fit for the gates, or as a draft.

use anyhow::{Context, Result, anyhow};

use crate::git::diff::SUBMODULE_MODE;
use crate::git::merges::{self, Conflict};
use crate::workspace::setup::SetupEffects;
use crate::workspace::{LocalWorkspace, filter_commands};
use crate::worktree::edits::{self, Edit, in_submodules, unfinished};

/// The tree with the agent's changes. An error says why they cannot go to the gates.
pub(super) async fn finished_tree(workspace: &mut LocalWorkspace) -> Result<String> {
    let (worktree, after_setup) = workspace.shared_worktree()?;
    let mut edits = edits_on_disk(workspace).await?;
    let declared = edits::ensure_links_are_declared(&worktree, &edits).await;
    declared.context("the agent's files cannot be committed")?;
    refuse(unfinished::leftover_markers(&worktree, &edits).await?)?;
    refuse(
        in_submodules::submodule_edits(&worktree).await?.objection(&after_setup.submodule_edits),
    )?;
    put_in_stored_form(workspace, &mut edits).await?;
    let tree = edits::tree_with(&worktree, &edits).await?;

    let mut marked = Vec::new();
    if let Some(conflict) = conflict_in(workspace) {
        marked = merges::unresolved(&workspace.clone, &tree, conflict).await?;
    }
    if marked.is_empty() && workspace.resumed.is_some() {
        marked = merges::with_own_markers(&workspace.clone, &tree, &worktree.base_commit).await?;
    }
    let files = Some(marked.join("\n")).filter(|files| !files.is_empty());
    refuse(files.map(|files| format!("the agent left conflict markers in these files:\n{files}")))?;
    Ok(tree)
}

/// The agent's changes so far. They leave submodules as they were, since another worker may be
/// unable to fetch what the agent has put there.
pub(super) async fn draft_edits(workspace: &mut LocalWorkspace) -> Result<Vec<Edit>> {
    let mut edits = edits_on_disk(workspace).await?;
    let worktree = workspace.worktree()?;
    let is_submodule = |edit: &Edit| {
        let path = worktree.top.file(&edit.path);
        edit.mode == SUBMODULE_MODE
            || worktree.submodules.iter().any(|it| path.starts_with(&it.path))
    };
    edits.retain(|edit| edit.path != b".gitmodules" && !is_submodule(edit));
    put_in_stored_form(workspace, &mut edits).await?;
    Ok(edits)
}

/// The conflict that the worktree started with, if it did.
pub(super) fn conflict_in(workspace: &LocalWorkspace) -> Option<&Conflict> {
    workspace.merged_tree.as_ref()?.conflict.as_ref()
}

async fn edits_on_disk(workspace: &LocalWorkspace) -> Result<Vec<Edit>> {
    let worktree = workspace.worktree()?;
    refuse(unfinished::unfinished_operation(worktree))?;
    let conflicted = conflict_in(workspace).map_or(&[][..], |conflict| &conflict.files);
    let found = workspace.after_setup.tree.as_ref().unwrap_or(&worktree.top.commit);
    let edits = edits::agents_edits(worktree, found, conflicted).await;
    edits.context("the agent's files cannot be committed")
}

/// Passes the edits through the repository's filters, and takes what `setup` did out of them.
async fn put_in_stored_form(workspace: &mut LocalWorkspace, edits: &mut Vec<Edit>) -> Result<()> {
    let (worktree, after_setup) = workspace.shared_worktree()?;
    let SetupEffects { filters, tree: found, .. } = &*after_setup;
    refuse(filters.follow_attributes(&worktree, edits).await?)?;
    refuse(filter_commands::missing_filter(workspace, &worktree, filters, edits).await?)?;
    let stored = filter_commands::store_through_filters(workspace, &worktree, filters, edits).await;
    stored.context("nothing was pushed")?;
    match found {
        Some(found) => edits::leave_out_setup(&worktree, found, edits).await,
        None => Ok(()),
    }
}

fn refuse(objection: Option<String>) -> Result<()> {
    objection.map_or(Ok(()), |objection| Err(anyhow!(objection)))
}
