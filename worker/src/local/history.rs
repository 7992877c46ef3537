//! Making commits in the clone, without a worktree: an agent's, a rebased one, and a landing one.

use anyhow::{Context, Result};
use gateraft_proto::v1::{Revision, TaskRef};

use super::clone::ProjectClone;
use super::command::Variables;

/// Who wrote a commit, and what it says.
pub(super) struct Byline {
    pub identity: Variables,
    pub message: String,
}

/// A revision's change, merged with a newer base.
pub(super) struct Combined {
    pub tree: String,
    pub conflict: Option<Conflict>,
}

pub(super) struct Conflict {
    /// git's own account, which names the two sides by their commits.
    pub description: String,
    pub files: Vec<String>,
    /// Whether git has left out the task's version of a file, for want of a way to mark it.
    pub is_binary: bool,
    /// The base's side and the task's. git writes these into its markers.
    sides: [String; 2],
}

/// The identity under which `name` commits.
pub(super) fn bot(name: &str) -> Variables {
    let (name, email) = (format!("{name}[bot]"), format!("{name}@gateraft.invalid"));
    vec![
        ("GIT_AUTHOR_NAME", name.clone().into()),
        ("GIT_AUTHOR_EMAIL", email.clone().into()),
        ("GIT_COMMITTER_NAME", name.into()),
        ("GIT_COMMITTER_EMAIL", email.into()),
    ]
}

impl Byline {
    pub fn of_task(author: &str, task: &TaskRef, title: &str, body: &str) -> Self {
        let subject = title.split_whitespace().collect::<Vec<_>>().join(" ");
        let body = if body.is_empty() { String::new() } else { format!("{body}\n\n") };
        let message = format!("{subject}\n\n{body}Gateraft-Task: {task}\n");
        Self { identity: bot(author), message }
    }

    /// For a commit that is only a means to an end, and is never pushed.
    pub fn scratch() -> Self {
        Self { identity: bot("gateraft"), message: "Work in progress\n".into() }
    }
}

impl Conflict {
    /// The fields are the files, an empty one, and then for each message a count, that many paths,
    /// its kind and its text.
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

impl ProjectClone {
    pub async fn commit_tree(
        &self,
        tree: &str,
        parents: &[&str],
        byline: Byline,
    ) -> Result<String> {
        let commit = self.git("commit-tree").await?.args(["--no-gpg-sign", tree]);
        let commit = commit.args(parents.iter().flat_map(|parent| ["-p", parent]));
        commit.envs(byline.identity).input(byline.message).text().await
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String> {
        self.resolve(&format!("{commit}^{{tree}}")).await
    }

    pub async fn has_commit(&self, commit: &str) -> Result<bool> {
        let look = self.git("rev-parse").await?.args(["--verify", "--quiet"]);
        Ok(look.args([format!("{commit}^{{commit}}")]).answer().await?.0)
    }

    /// `tip` has been fetched, so a commit that the clone lacks is not in its history.
    pub async fn is_ancestor(&self, commit: &str, tip: &str) -> Result<bool> {
        let ask = self.git("merge-base").await?.args(["--is-ancestor", commit, tip]);
        Ok(self.has_commit(commit).await? && ask.answer().await?.0)
    }

    /// The newest of `candidates` that lies between the two commits, or else `start`.
    pub async fn newest_of(&self, candidates: &[String], start: &str, end: &str) -> Result<String> {
        if candidates.is_empty() {
            return Ok(start.into());
        }
        let list = self.git("rev-list").await?.args(["--topo-order", "--ancestry-path"]);
        let between = list.args([format!("{start}..{end}")]).text().await?;
        let newest = between.lines().find(|commit| candidates.iter().any(|each| each == commit));
        Ok(newest.unwrap_or(start).into())
    }

    pub async fn is_one_commit_on(&self, commit: &str, parent: &str) -> Result<bool> {
        Ok(self.describe(commit, "%P").await? == parent)
    }

    /// For a commit that stands in for the revision. It keeps the last author, and every message.
    pub async fn byline_of(
        &self,
        revision: &Revision,
        task: &TaskRef,
        title: &str,
    ) -> Result<Byline> {
        let Revision { commit, base_commit, .. } = revision;
        let options =
            ["--reverse", "--no-merges", "--no-commit-header", "--encoding=UTF-8", "--format=%B"];
        let list = self.git("rev-list").await?.args(options);
        let messages = list.args([format!("{base_commit}..{commit}")]).text().await?;
        let mut byline = Byline::of_task("gateraft", task, title, &messages);
        if self.is_one_commit_on(commit, base_commit).await? {
            byline.message = messages + "\n";
        }
        let author = self.describe(commit, "%an%x00%ae").await?;
        if let Some((name, email)) = author.split_once('\0').filter(|(name, _)| !name.is_empty()) {
            byline
                .identity
                .extend([("GIT_AUTHOR_NAME", name.into()), ("GIT_AUTHOR_EMAIL", email.into())]);
        }
        Ok(byline)
    }

    /// Carries over only what the revision changed in its base commit. If the base has been
    /// rewritten, git's own choice of a merge base would bring back what was removed from it.
    pub async fn combine(&self, revision: &Revision, tip: &str) -> Result<Combined> {
        let Revision { commit, base_commit, .. } = revision;
        let base =
            self.commit_tree(&self.tree_of(tip).await?, &[base_commit], Byline::scratch()).await?;
        // A bare clone has no `.gitattributes` but those of the commit that this names.
        let merge = self.git_with(&[format!("attr.tree={tip}")], "merge-tree").await?;
        let merge = merge.args(["--write-tree", "--name-only", "-z", &base, commit]).answer();
        let (is_clean, output) =
            merge.await.context("cannot merge, which takes git 2.38 or later")?;
        let output = String::from_utf8_lossy(&output);
        let mut fields = output.split('\0');
        let tree = fields.next().context("git merge-tree gave no tree")?.into();
        Ok(Combined {
            tree,
            conflict: (!is_clean).then(|| Conflict::read(fields, [base, commit.clone()])),
        })
    }

    /// The files of the tree that still hold a marker of that conflict, or that git named after one
    /// of its sides because a folder had taken their place.
    pub async fn unresolved(&self, tree: &str, conflict: &Conflict) -> Result<Vec<String>> {
        let [base, task] = &conflict.sides;
        let options = ["--files-with-matches", "--no-color", "--no-recurse-submodules", "-F"];
        let markers = ["-e", &format!("< {base}"), "-e", &format!("> {task}"), tree];
        let marked = self.git("grep").await?.args(options).args(markers).answer().await?.1;
        let marked = String::from_utf8_lossy(&marked).replace(&format!("{tree}:"), "");
        let mut files: Vec<String> = marked.lines().map(Into::into).collect();
        for file in
            conflict.files.iter().filter(|file| file.ends_with(base) || file.ends_with(task))
        {
            if self.resolve(&format!("{tree}:{file}")).await.is_ok() {
                files.push(file.clone());
            }
        }
        Ok(files)
    }

    async fn describe(&self, commit: &str, format: &str) -> Result<String> {
        let options = ["--max-count=1", "--no-commit-header", "--encoding=UTF-8"];
        let list = self.git("rev-list").await?.args(options);
        list.args([&format!("--format={format}"), commit]).text().await
    }
}
