//! Making commits in the clone, without a worktree: an agent's, a rebased one, and a landing one.

use anyhow::{Context, Result};
use gateraft_proto::v1::{Revision, TaskRef};

use super::clone::ProjectClone;
use crate::process::script::Variables;
use crate::secrets::mask;

/// Who wrote a commit, and what it says.
pub(crate) struct CommitMeta {
    pub identity: Variables,
    pub message: String,
}

/// The tree of a revision's change, merged with a newer base.
pub(crate) struct MergedTree {
    pub tree: String,
    pub conflict: Option<Conflict>,
}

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

/// The identity under which `name` commits.
pub(crate) fn bot(name: &str) -> Variables {
    let (name, email) = (format!("{name}[bot]"), format!("{name}@gateraft.invalid"));
    vec![
        ("GIT_AUTHOR_NAME", name.clone().into()),
        ("GIT_AUTHOR_EMAIL", email.clone().into()),
        ("GIT_COMMITTER_NAME", name.into()),
        ("GIT_COMMITTER_EMAIL", email.into()),
    ]
}

impl CommitMeta {
    pub fn of_task(author: &str, task: &TaskRef, title: &str, body: &str) -> Self {
        let subject = mask(title).split_whitespace().collect::<Vec<_>>().join(" ");
        let body = if body.is_empty() { String::new() } else { format!("{body}\n\n") };
        let message = format!("{subject}\n\n{body}Gateraft-Task: {task}\n");
        Self { identity: bot(author), message }
    }

    /// The author and message of a temporary commit, which is never pushed.
    pub fn scratch() -> Self {
        Self { identity: bot("gateraft"), message: "Work in progress\n".into() }
    }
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

pub(crate) async fn commit_tree(
    clone: &ProjectClone,
    tree: &str,
    parents: &[&str],
    meta: CommitMeta,
) -> Result<String> {
    let commit = clone.git("commit-tree").await?.args(["--no-gpg-sign", tree]);
    let commit = commit.args(parents.iter().flat_map(|parent| ["-p", parent]));
    commit.envs(meta.identity).input(meta.message).text().await
}

/// Commits the tree on top of `parent`. `base` is a second parent, unless `parent` holds it already.
pub(crate) async fn commit_after(
    clone: &ProjectClone,
    parent: &str,
    tree: &str,
    base: &str,
    meta: CommitMeta,
) -> Result<String> {
    let parents: &[&str] = match is_ancestor(clone, base, parent).await? {
        true => &[parent],
        false => &[parent, base],
    };
    commit_tree(clone, tree, parents, meta).await
}

pub(crate) async fn tree_of(clone: &ProjectClone, commit: &str) -> Result<String> {
    clone.resolve(&format!("{commit}^{{tree}}")).await
}

pub(crate) async fn has_commit(clone: &ProjectClone, commit: &str) -> Result<bool> {
    let look = clone.git("rev-parse").await?.args(["--verify", "--quiet"]);
    Ok(look.args([format!("{commit}^{{commit}}")]).yes_or_no().await?.0)
}

/// Whether the commit is in the history of `tip`. `tip` has been fetched, so a commit that the
/// clone lacks is not.
pub(crate) async fn is_ancestor(clone: &ProjectClone, commit: &str, tip: &str) -> Result<bool> {
    let ask = clone.git("merge-base").await?.args(["--is-ancestor", commit, tip]);
    Ok(has_commit(clone, commit).await? && ask.yes_or_no().await?.0)
}

/// The newest of `candidates` that lies between the two commits, or else `start`.
pub(crate) async fn newest_of(
    clone: &ProjectClone,
    candidates: &[String],
    start: &str,
    end: &str,
) -> Result<String> {
    if candidates.is_empty() {
        return Ok(start.into());
    }
    let list = clone.git("rev-list").await?.args(["--topo-order", "--ancestry-path"]);
    let between = list.args([format!("{start}..{end}")]).text().await?;
    let newest = between.lines().find(|commit| candidates.iter().any(|each| each == commit));
    Ok(newest.unwrap_or(start).into())
}

pub(crate) async fn is_one_commit_on(
    clone: &ProjectClone,
    commit: &str,
    parent: &str,
) -> Result<bool> {
    Ok(describe(clone, commit, "%P").await? == parent)
}

/// The author and message of a commit that replaces the revision. It keeps the last author, and
/// every message.
pub(crate) async fn meta_of(
    clone: &ProjectClone,
    revision: &Revision,
    task: &TaskRef,
    title: &str,
) -> Result<CommitMeta> {
    let Revision { commit, base_commit, .. } = revision;
    let options =
        ["--reverse", "--no-merges", "--no-commit-header", "--encoding=UTF-8", "--format=%B"];
    let list = clone.git("rev-list").await?.args(options);
    let messages = list.args([format!("{base_commit}..{commit}")]).text().await?;
    let mut meta = CommitMeta::of_task("gateraft", task, title, &messages);
    if is_one_commit_on(clone, commit, base_commit).await? {
        meta.message = messages + "\n";
    }
    let author = describe(clone, commit, "%an%x00%ae").await?;
    if let Some((name, email)) = author.split_once('\0').filter(|(name, _)| !name.is_empty()) {
        meta.identity
            .extend([("GIT_AUTHOR_NAME", name.into()), ("GIT_AUTHOR_EMAIL", email.into())]);
    }
    Ok(meta)
}

/// Merges into `tip` just what the revision changed in its base commit. If the base has been
/// rewritten, git's own choice of a merge base would bring back what was removed from it.
pub(crate) async fn merge_onto(
    clone: &ProjectClone,
    revision: &Revision,
    tip: &str,
) -> Result<MergedTree> {
    let Revision { commit, base_commit, .. } = revision;
    let base =
        commit_tree(clone, &tree_of(clone, tip).await?, &[base_commit], CommitMeta::scratch())
            .await?;
    // A bare clone has no `.gitattributes` but those of the commit that this names.
    let merge = clone.git_with(&[format!("attr.tree={tip}")], "merge-tree").await?;
    let merge = merge.args(["--write-tree", "--name-only", "-z", &base, commit]).yes_or_no();
    let (is_clean, output) = merge.await.context("cannot merge, which takes git 2.38 or later")?;
    let output = String::from_utf8_lossy(&output);
    let mut fields = output.split('\0');
    let tree = fields.next().context("git merge-tree gave no tree")?.into();
    Ok(MergedTree {
        tree,
        conflict: (!is_clean).then(|| Conflict::read(fields, [base, commit.clone()])),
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
    let options = ["--files-with-matches", "--no-color", "--no-recurse-submodules", "-F"];
    let markers = ["-e", &format!("< {base}"), "-e", &format!("> {task}"), tree];
    let marked = clone.git("grep").await?.args(options).args(markers).yes_or_no().await?.1;
    let marked = String::from_utf8_lossy(&marked).replace(&format!("{tree}:"), "");
    let mut files: Vec<String> = marked.lines().map(Into::into).collect();
    for file in conflict.files.iter().filter(|file| file.ends_with(base) || file.ends_with(task)) {
        if clone.resolve(&format!("{tree}:{file}")).await.is_ok() {
            files.push(file.clone());
        }
    }
    Ok(files)
}

async fn describe(clone: &ProjectClone, commit: &str, format: &str) -> Result<String> {
    let options = ["--max-count=1", "--no-commit-header", "--encoding=UTF-8"];
    let list = clone.git("rev-list").await?.args(options);
    list.args([&format!("--format={format}"), commit]).text().await
}
