//! Moving a branch that was built on another, which has landed since.
//!
//! Such a branch differs from its base commit by both changes together. Where it undoes the other, as
//! by deleting a file that the other added, that difference shows nothing, and a plain merge would lose it.

use anyhow::Result;
use gateraft_proto::v1::Revision;

use super::clone::ProjectClone;
use super::commits::{self, CommitMeta, MergedTree};
use super::credit::SOURCE;

/// How many of the base's newest squashes are searched for a commit that they share with a branch.
const SOURCES_COMPARED: usize = 1_000;

/// As [`commits::merge_onto`], and with all that the revision has changed since the part of it that
/// `tip` holds already.
pub(crate) async fn merge_own_change(
    clone: &ProjectClone,
    revision: &Revision,
    tip: &str,
) -> Result<MergedTree> {
    let (whole, landed) = tokio::try_join!(
        commits::merge_onto(clone, revision, tip),
        last_landed(clone, revision, tip)
    )?;
    let Some(base_commit) = landed else { return Ok(whole) };
    // The whole goes first if it can, since the base may have reverted the part that had landed.
    let onto = match whole.conflict {
        None => commits::commit_tree(clone, &whole.tree, &[tip], CommitMeta::scratch()).await?,
        Some(_) => tip.into(),
    };
    commits::merge_onto(clone, &Revision { base_commit, ..revision.clone() }, &onto).await
}

/// The newest commit below the revision's own that has reached `tip`, as it is or in a squash.
async fn last_landed(
    clone: &ProjectClone,
    revision: &Revision,
    tip: &str,
) -> Result<Option<String>> {
    let Revision { commit, base_commit, .. } = revision;
    let list = clone.git("rev-list").await?.args(["--topo-order", "--ancestry-path"]);
    let own = list.args([format!("{base_commit}..{commit}")]).text().await?;
    let mut below = own.lines().skip(1).peekable();
    if below.peek().is_none() {
        return Ok(None);
    }
    let format = format!("--format=%(trailers:key={SOURCE},valueonly)");
    let list = clone.git("rev-list").await?.args(["--no-commit-header", &format]);
    let named = list.args([format!("{base_commit}..{tip}")]).text().await?;
    let is_id = |it: &&str| it.len() == commit.len() && it.bytes().all(|c| c.is_ascii_hexdigit());
    let sources = named.split_whitespace().filter(is_id).take(SOURCES_COMPARED);
    // The clone may lack a source, unless the revision has it in its history.
    let list =
        clone.git("rev-list").await?.args(["--ignore-missing", commit, "--not", base_commit, tip]);
    let unlanded = list.args(sources).text().await?;
    Ok(below.find(|it| !unlanded.contains(it)).map(Into::into))
}
