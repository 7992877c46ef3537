//! The shape of a pull request's commits, which decides how a forge can merge them.
//! [`crate::Merge`] says what each call does.

use anyhow::Result;
use gateraft_proto::v1::Revision;

use super::commit;
use super::push::push_revision;
use crate::Shape;
use crate::git::credit::Credit;
use crate::git::{commits, merges};
use crate::workspace::LocalWorkspace;

/// The most commits that are rebased on trial. GitHub rebases no more.
const REBASED_COMMITS: usize = 100;

pub(super) async fn of(workspace: &LocalWorkspace, revision: &Revision) -> Result<Shape> {
    let (clone, Revision { commit, base_commit, .. }) = (&workspace.clone, revision);
    let list = clone.git("rev-list").await?.args(["--parents", "--topo-order", "--reverse"]);
    let list = list.args([format!("{base_commit}..{commit}")]).text().await?;
    // Each commit comes with its parents.
    let all = Vec::from_iter(list.lines().map(|line| Vec::from_iter(line.split(' '))));
    let plain = Vec::from_iter(all.iter().filter(|ids| ids.len() == 2));
    match all.last().map(Vec::as_slice) {
        _ if plain.len() == all.len() => {
            return Ok(if all.len() == 1 { Shape::OneCommit } else { Shape::Line });
        }
        Some([_, first, _]) if first == base_commit => return Ok(Shape::Merged),
        _ if plain.len() > REBASED_COMMITS => return Ok(Shape::Tangled),
        _ => {}
    }
    let mut rebased = base_commit.clone();
    for ids in plain {
        let merged = merges::merge_change(clone, [ids[1], ids[0]], &rebased).await?;
        if merged.conflict.is_some() {
            return Ok(Shape::Tangled);
        }
        rebased = commits::scratch_commit(clone, &merged.tree, &[&rebased]).await?;
    }
    let [gated, rebased] = commits::trees_of(clone, [commit, &rebased]).await?;
    Ok(if gated == rebased { Shape::CleanMerges } else { Shape::Tangled })
}

pub(super) async fn make_merge(
    workspace: &mut LocalWorkspace,
    Revision { commit, base_commit, .. }: &Revision,
    title: &str,
) -> Result<Revision> {
    let subject = format!("Merge \"{}\"", commits::subject(title));
    let meta = Credit::default().into_meta(&workspace.task, &[&subject]);
    let tree = commits::tree_of(&workspace.clone, commit).await?;
    let merge = commit::make(workspace, &tree, &[base_commit, commit], meta).await?;
    push_revision(workspace, merge, base_commit).await
}

/// Makes a new commit with the revision's files, and pushes it. What a person has pushed stays as
/// it is.
pub(super) async fn remake(
    workspace: &mut LocalWorkspace,
    revision: &Revision,
    title: &str,
) -> Result<Revision> {
    let Revision { mut commit, base_commit, .. } = revision.clone();
    if workspace.kept.is_none() {
        let meta = commits::meta_of(&workspace.clone, revision, &workspace.task, title).await?;
        let tree = commits::tree_of(&workspace.clone, &commit).await?;
        commit = commit::make(workspace, &tree, &[&base_commit], meta).await?;
    }
    push_revision(workspace, commit, &base_commit).await
}
