//! Making commits in the clone, without a worktree: an agent's, a rebased one, and a landing one.

use anyhow::{Context, Result};
use gateraft_proto::v1::{Revision, TaskRef};

use super::clone::ProjectClone;
use super::command::Git;
use super::credit::{Credit, Person};
use crate::process::script::Variables;
use crate::secrets::mask;

/// Who wrote a commit, and what it says.
pub(crate) struct CommitMeta {
    pub author: Person,
    pub message: String,
}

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

/// The variables that give git an author and a committer.
pub(crate) fn identity(author: &Person, committer: &Person) -> Variables {
    vec![
        ("GIT_AUTHOR_NAME", author.name.clone().into()),
        ("GIT_AUTHOR_EMAIL", author.email.clone().into()),
        ("GIT_COMMITTER_NAME", committer.name.clone().into()),
        ("GIT_COMMITTER_EMAIL", committer.email.clone().into()),
    ]
}

/// A task's title as the first line of a message.
pub(crate) fn subject(title: &str) -> String {
    mask(title).split_whitespace().collect::<Vec<_>>().join(" ")
}

impl CommitMeta {
    /// The author and message of a temporary commit, which is never pushed.
    pub fn scratch() -> Self {
        Self { author: Person::bot("gateraft"), message: "Work in progress\n".into() }
    }

    /// Runs a `commit-tree` with this author and message.
    pub(super) async fn commit(
        &self,
        git: Git,
        committer: &Person,
        tree: &str,
        parents: &[&str],
    ) -> Result<String> {
        let git = git.args([tree]).args(parents.iter().flat_map(|parent| ["-p", parent]));
        git.envs(identity(&self.author, committer)).input(self.message.clone()).text().await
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
    let git = clone.git("commit-tree").await?.args(["--no-gpg-sign"]);
    meta.commit(git, &Person::bot("gateraft"), tree, parents).await
}

/// A temporary commit with the files of `commit`, and with these parents.
pub(super) async fn files_on(
    clone: &ProjectClone,
    commit: &str,
    parents: &[&str],
) -> Result<String> {
    commit_tree(clone, &format!("{commit}^{{tree}}"), parents, CommitMeta::scratch()).await
}

/// The parents of a commit on top of `parent`. `base` is the second, unless `parent` holds it already.
pub(crate) async fn parents_after<'a>(
    clone: &ProjectClone,
    parent: &'a str,
    base: &'a str,
) -> Result<Vec<&'a str>> {
    Ok(if is_ancestor(clone, base, parent).await? { vec![parent] } else { vec![parent, base] })
}

pub(crate) async fn parents_of(clone: &ProjectClone, commit: &str) -> Result<Vec<String>> {
    let parents = clone.git("rev-parse").await?.args([format!("{commit}^@")]).text().await?;
    Ok(parents.lines().map(Into::into).collect())
}

pub(crate) async fn tree_of(clone: &ProjectClone, commit: &str) -> Result<String> {
    clone.resolve(&format!("{commit}^{{tree}}")).await
}

pub(crate) async fn trees_of<const N: usize>(
    clone: &ProjectClone,
    commits: [&str; N],
) -> Result<[String; N]> {
    let names = commits.map(|commit| format!("{commit}^{{tree}}"));
    let trees = clone.git("rev-parse").await?.args(names).text().await?;
    Vec::from_iter(trees.lines().map(String::from)).try_into().ok().context("git gave no tree")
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
    Ok(parents_of(clone, commit).await? == [parent])
}

/// The author and message of a commit that replaces the revision. It keeps every author,
/// message and trailer.
pub(crate) async fn meta_of(
    clone: &ProjectClone,
    revision: &Revision,
    task: &TaskRef,
    title: &str,
) -> Result<CommitMeta> {
    let Revision { commit, base_commit, .. } = revision;
    let mut credit = Credit::of(clone, base_commit, commit).await?;
    let mut paragraphs = std::mem::take(&mut credit.texts);
    if !is_one_commit_on(clone, commit, base_commit).await? {
        paragraphs.insert(0, subject(title));
    }
    Ok(credit.into_meta(task, &Vec::from_iter(paragraphs.iter().map(String::as_str))))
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

/// The files of the tree that hold a marker of any conflict that gateraft has left to an agent, and
/// that hold none in `base`. Such a marker names a commit.
pub(crate) async fn with_own_markers(
    clone: &ProjectClone,
    tree: &str,
    base: &str,
) -> Result<Vec<String>> {
    let marked_in = async |tree: &str| {
        let options = ["--files-with-matches", "--no-color", "--no-recurse-submodules", "-E"];
        let grep = clone.git("grep").await?.args(options);
        let marked = grep.args(["-e", "^(<{7}|>{7}) [0-9a-f]{40}", tree]).yes_or_no().await?.1;
        let marked = String::from_utf8_lossy(&marked).replace(&format!("{tree}:"), "");
        anyhow::Ok(Vec::from_iter(marked.lines().map(String::from)))
    };
    let mut files = marked_in(tree).await?;
    if !files.is_empty() {
        let before = marked_in(base).await?;
        files.retain(|file| !before.contains(file));
    }
    Ok(files)
}
