//! Merging commits in the clone, without a worktree, and finding the markers that a conflict
//! leaves.

use anyhow::{Context, Result};
use gateraft_proto::v1::Revision;

use super::clone::ProjectClone;
use super::commits::files_on;

/// The tree of a revision's change, merged with a newer base.
#[derive(Clone)]
pub(crate) struct MergedTree {
    pub tree: String,
    pub conflict: Option<Conflict>,
}

#[derive(Clone)]
pub(crate) struct Conflict {
    /// git's own description, which names the two sides by their commits.
    pub description: String,
    pub files: Vec<String>,
    /// Whether a file in conflict is binary. git cannot mark such a file, and leaves out the task's
    /// version.
    pub is_binary: bool,
    /// The commits of the base's side and of the task's. git writes these into its markers.
    sides: [String; 2],
}

impl Conflict {
    /// Reads the output of `git merge-tree -z`. Its fields are the files, an empty one, and then
    /// for each message a count, that many paths, its kind and its text.
    fn read<'a>(mut fields: impl Iterator<Item = &'a str>, sides: [String; 2]) -> Self {
        let files = fields.by_ref().take_while(|file| !file.is_empty()).map(Into::into).collect();
        let (mut description, mut is_binary) = (String::new(), false);
        while let Some(paths) = fields.next().and_then(|count| count.parse().ok())
            && let Some((kind, text)) = fields.nth(paths).zip(fields.next())
        {
            is_binary |= kind == "CONFLICT (binary)";
            if kind != "Auto-merging" {
                description += &format!("{}\n", text.trim_end());
            }
        }
        let [base, task] = &sides;
        description +=
            &format!("\nThe base's side is the commit {base}, and the task's is {task}.");
        Self { description, files, is_binary, sides }
    }
}

/// Merges into `tip` just what the revision changed in its base commit. If the base has been
/// rewritten, git's own choice of a merge base would bring back what was removed from it.
pub(crate) async fn merge_onto(
    clone: &ProjectClone,
    revision: &Revision,
    tip: &str,
) -> Result<MergedTree> {
    let Revision { commit, base_commit, .. } = revision;
    let base = files_on(clone, tip, &[base_commit]).await?;
    merge(clone, [&base, commit], Some(tip)).await
}

/// Merges into `onto` how the files of two commits differ, whatever the history of the three.
pub(crate) async fn merge_change(
    clone: &ProjectClone,
    [from, to]: [&str; 2],
    onto: &str,
) -> Result<MergedTree> {
    let (base, commit) =
        (files_on(clone, onto, &[from]).await?, files_on(clone, to, &[from]).await?);
    merge(clone, [&base, &commit], Some(onto)).await
}

/// Merges two commits by their history. A bare clone has no `.gitattributes` but those of the commit
/// `attributes`.
pub(super) async fn merge(
    clone: &ProjectClone,
    [base, commit]: [&str; 2],
    attributes: Option<&str>,
) -> Result<MergedTree> {
    let setting = attributes.map(|commit| format!("attr.tree={commit}"));
    let merge = clone.git_with(setting.as_slice(), "merge-tree").await?;
    let merge = merge.args(["--write-tree", "--name-only", "-z", base, commit]).yes_or_no();
    let (is_clean, output) = merge.await.context("cannot merge, which takes git 2.38 or later")?;
    let output = String::from_utf8_lossy(&output);
    let mut fields = output.split('\0');
    let tree = fields.next().context("git merge-tree gave no tree")?.into();
    Ok(MergedTree {
        tree,
        conflict: (!is_clean).then(|| Conflict::read(fields, [base.into(), commit.into()])),
    })
}

/// The files of the tree that still hold a marker of that conflict, or that git named after one
/// of its sides because a folder had taken their place.
pub(crate) async fn unresolved(
    clone: &ProjectClone,
    tree: &str,
    conflict: &Conflict,
) -> Result<Vec<String>> {
    let [base, task] = &conflict.sides;
    let markers = ["-F", "-e", &format!("< {base}"), "-e", &format!("> {task}")];
    let mut files = files_matching(clone, tree, &markers).await?;
    for file in conflict.files.iter().filter(|file| file.ends_with(base) || file.ends_with(task)) {
        if clone.resolve(&format!("{tree}:{file}")).await.is_ok() {
            files.push(file.clone());
        }
    }
    Ok(files)
}

/// The files of the tree that hold a marker of any conflict that gateraft has left to an agent, and
/// that hold none in `base`. Such a marker names a commit.
pub(crate) async fn with_own_markers(
    clone: &ProjectClone,
    tree: &str,
    base: &str,
) -> Result<Vec<String>> {
    let marker = ["-E", "-e", "^(<{7}|>{7}) [0-9a-f]{40}"];
    let mut files = files_matching(clone, tree, &marker).await?;
    if !files.is_empty() {
        let before = files_matching(clone, base, &marker).await?;
        files.retain(|file| !before.contains(file));
    }
    Ok(files)
}

/// The files of the tree in which `git grep` finds something with these options.
async fn files_matching(clone: &ProjectClone, tree: &str, search: &[&str]) -> Result<Vec<String>> {
    let options = ["--files-with-matches", "--no-color", "--no-recurse-submodules"];
    let grep = clone.git("grep").await?.args(options).args(search).args([tree]);
    let found = grep.yes_or_no().await?.1;
    let found = String::from_utf8_lossy(&found).replace(&format!("{tree}:"), "");
    Ok(found.lines().map(Into::into).collect())
}
