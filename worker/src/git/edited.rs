//! Making a commit in the clone from another and a list of edits, with no worktree.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::clone::ProjectClone;
use super::commits::scratch_commit;

/// What is to be at a path. The mode [`super::diff::REMOVED`] removes it.
pub(crate) struct Edit {
    path: Vec<u8>,
    mode: String,
    source: Source,
}

enum Source {
    Object(String),
    Content(Vec<u8>),
}

impl Edit {
    pub fn object(path: &[u8], mode: &str, id: &str) -> Self {
        Self { path: path.into(), mode: mode.into(), source: Source::Object(id.into()) }
    }

    pub fn content(path: &[u8], mode: &str, bytes: Vec<u8>) -> Self {
        Self { path: path.into(), mode: mode.into(), source: Source::Content(bytes) }
    }
}

/// A child of `parent` with these edits. `scratch` is an empty folder for git's files.
pub(crate) async fn commit_edits(
    clone: &ProjectClone,
    scratch: &Path,
    parent: &str,
    edits: Vec<Edit>,
) -> Result<String> {
    let git = async |verb| {
        anyhow::Ok(clone.git(verb).await?.envs([("GIT_INDEX_FILE", scratch.join("index"))]))
    };
    let mut files = String::new();
    for (number, edit) in edits.iter().enumerate() {
        if let Source::Content(bytes) = &edit.source {
            let file = scratch.join(number.to_string());
            fs::write(&file, bytes)?;
            files += &format!("{}\n", file.display());
        }
    }
    let store = git("hash-object").await?.args(["-w", "--no-filters", "--stdin-paths"]);
    let stored = store.input(files).text().await?;
    let (mut stored, mut entries) = (stored.lines(), Vec::new());
    for Edit { path, mode, source } in &edits {
        let id = match source {
            Source::Object(id) => id,
            Source::Content(_) => stored.next().context("git has not stored every file")?,
        };
        entries.extend([format!("{mode} {id}\t").as_bytes(), path, b"\0"].concat());
    }
    git("read-tree").await?.args([parent]).bytes().await?;
    git("update-index").await?.args(["-z", "--index-info"]).input(entries).bytes().await?;
    let tree = git("write-tree").await?.text().await?;
    scratch_commit(clone, tree.trim(), &[parent]).await
}
