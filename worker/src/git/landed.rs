//! Moving a branch that was built on others, which have landed since.
//!
//! Such a branch differs from its base commit by all their changes too. A merge of that difference would
//! lose what the branch undoes of them, and bring back what the base has undone. So only the rest of the
//! branch is merged, as git would do if the others had kept their commits.

use std::collections::BTreeSet;

use anyhow::Result;
use gateraft_proto::v1::Revision;

use super::clone::ProjectClone;
use super::commits;
use super::merges::{self, MergedTree};
use super::traced::{self, Traced, Work};

/// As [`merges::merge_onto`], but for the part of the revision that has reached `tip` already. The
/// commits that the revision has replaced are looked for on `remotes`.
pub(crate) async fn merge_own_change(
    clone: &ProjectClone,
    remotes: &[&str],
    revision: &Revision,
    tip: &str,
) -> Result<MergedTree> {
    let (whole, landed) = tokio::try_join!(
        merges::merge_onto(clone, revision, tip),
        landed_part(clone, remotes, revision, tip)
    )?;
    let Some(landed) = landed else { return Ok(whole) };
    let [landed_tree, tree] = commits::trees_of(clone, [&landed, &revision.commit]).await?;
    // A change that is submitted again, and is at odds with the base, is not taken for done.
    if landed_tree == tree && whole.conflict.is_some() {
        return Ok(whole);
    }
    merges::merge_change(clone, [&landed, &revision.commit], tip).await
}

/// A commit with the revision's base, and with the work of the revision that `tip` has gained. `None`
/// if there is no such work.
async fn landed_part(
    clone: &ProjectClone,
    remotes: &[&str],
    revision: &Revision,
    tip: &str,
) -> Result<Option<String>> {
    let Revision { commit, base_commit, .. } = revision;
    let (mut own, gained) = tokio::try_join!(
        traced::between(clone, base_commit, commit),
        traced::between(clone, base_commit, tip)
    )?;
    // An earlier version of the same task is no part of this one.
    own.iter_mut().take(1).for_each(|top| top.made_for = None);
    let (gained, replaced) = (Work::of(&gained), traced::replaced_by(clone, remotes, &own).await?);
    let mut replaced_part = Vec::from_iter(replaced.iter().filter(|it| gained.has(it)));
    let source = replaced.first().filter(|_| !replaced_part.is_empty());
    if let Some(source) = source {
        // What had landed before the revision was made has been left out of it.
        let earlier = traced::between(clone, &source.id, base_commit).await?;
        let earlier = Work::of(&earlier);
        replaced_part.retain(|it| !earlier.has(it));
    }
    let part = Vec::from_iter(own.iter().filter(|it| gained.has(it)).chain(replaced_part));
    if part.is_empty() {
        return Ok(None);
    }
    let landed = add_to(clone, base_commit, &part).await?;
    let undoing = commits::files_on(clone, base_commit, &[&landed]).await?;
    let holds_any = async |commit: &str| {
        let files = commits::files_on(clone, commit, &[&landed]).await?;
        // With `merge=union`, a deletion next to another change would be dropped.
        let undone = merges::merge(clone, [&files, &undoing], None).await?;
        anyhow::Ok(
            undone.conflict.is_some() || undone.tree != commits::tree_of(clone, commit).await?,
        )
    };
    let is_reverted = !holds_any(tip).await?;
    // An agent that takes all of the other work out of a branch does not mean to take it off the base.
    let is_taken_out = match source {
        Some(source) => holds_any(&source.id).await? && !holds_any(commit).await?,
        None => false,
    };
    Ok((!is_reverted && !is_taken_out).then_some(landed))
}

/// A commit on `base` with the changes of these commits, and of no others in their history.
async fn add_to(clone: &ProjectClone, base: &str, part: &[&Traced]) -> Result<String> {
    let ids = BTreeSet::from_iter(part.iter().map(|it| &*it.id));
    let parents = BTreeSet::from_iter(part.iter().flat_map(|it| &it.parents).map(|it| &**it));
    // With these as its parents, git takes the rest of that history for merged.
    let outside = Vec::from_iter(&(&parents - &ids) | &BTreeSet::from([base]));
    let mut sum = commits::files_on(clone, base, &outside).await?;
    for newest in &ids - &parents {
        let merged = merges::merge(clone, [&sum, newest], Some(base)).await?;
        let parents = [&*sum, newest];
        sum = commits::scratch_commit(clone, &merged.tree, &parents).await?;
    }
    Ok(sum)
}
