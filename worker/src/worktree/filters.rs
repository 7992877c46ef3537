//! git's clean and smudge filters other than Git LFS, such as git-crypt's.
//!
//! A filter that `setup` defines may be a script of the worktree, which the agent can rewrite. So
//! the worker's own git never runs one: it runs as a command, with the rights that `setup` had.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::zip;

use anyhow::Result;

use super::Worktree;
use super::checkout::{IndexEntry, attribute_values, index_entries, listed};
use super::edits::{self, Edit, changes_attributes};
use crate::git::clone::ProjectClone;
use crate::git::command::{Git, GitPath, records};
use crate::git::diff::is_file;

/// The words that mark a filter as one that encrypts or hides a file. Such a filter is never
/// skipped.
const SECRET_WORDS: [&str; 8] =
    ["crypt", "secret", "sops", "vault", "strongbox", "gpg", "agebox", "redact"];
/// Each filter's name, with its keys and their values.
#[derive(Default)]
pub(crate) struct Filters(BTreeMap<String, BTreeMap<String, String>>);

impl Filters {
    pub async fn of_account(clone: &ProjectClone) -> Result<Self> {
        Self::read(clone.account_config()).await
    }

    pub async fn read(config: Git) -> Result<Self> {
        let (_, output) = config.args(["-z", "--get-regexp", r"^filter\."]).yes_or_no().await?;
        let mut filters = Self::default();
        for record in records(&output) {
            let record = String::from_utf8_lossy(&record["filter.".len()..]);
            let (key, value) = record.split_once('\n').unwrap_or((&record, "true"));
            if let Some((name, key)) = key.rsplit_once('.').filter(|(name, _)| *name != "lfs") {
                filters.0.entry(name.into()).or_default().insert(key.into(), value.into());
            }
        }
        Ok(filters)
    }

    /// Adds the keys of a config that git reads later, and that therefore wins.
    pub fn overridden_by(mut self, later: Self) -> Self {
        later.0.into_iter().for_each(|(name, keys)| self.0.entry(name).or_default().extend(keys));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn settings(&self) -> Vec<String> {
        let of_filter = |(name, keys): (&String, &BTreeMap<String, String>)| {
            Vec::from_iter(keys.iter().map(|(key, value)| format!("filter.{name}.{key}={value}")))
        };
        self.0.iter().flat_map(of_filter).collect()
    }

    /// Those of the paths that one of these filters acts on, and the others.
    pub async fn split(
        &self,
        worktree: &Worktree,
        paths: Vec<GitPath>,
    ) -> Result<(Vec<GitPath>, Vec<GitPath>)> {
        if self.0.is_empty() {
            return Ok((Vec::new(), paths));
        }
        let mut names = worktree.top.attribute("filter", &paths).await?.into_iter();
        Ok(paths.into_iter().partition(|_| names.next().is_some_and(|it| self.has(&it))))
    }

    /// Adds an edit for each file that the agent has put under one of these filters or taken out of
    /// it, and then staged. On disk such a file is unchanged. If a file loses a filter that hid it,
    /// this returns why the work cannot be committed.
    pub async fn follow_attributes(
        &self,
        worktree: &Worktree,
        edits: &mut Vec<Edit>,
    ) -> Result<Option<String>> {
        if self.0.is_empty() || !changes_attributes(edits) {
            return Ok(None);
        }
        let start = edits::with_index_at(worktree, &worktree.top.commit).await?;
        let ids = |entries: Vec<IndexEntry>| -> BTreeMap<_, _> {
            entries.into_iter().map(|entry| (entry.path, entry.id)).collect()
        };
        let stored = ids(index_entries(start.git("ls-files").await?).await?);
        let staged = ids(edits::agents_index(worktree).await);
        let edited = BTreeSet::from_iter(files_of(edits));
        let mut files = index_entries(worktree.top.git("ls-files").await?).await?;
        files.retain(|IndexEntry { mode, path, .. }| {
            let is_staged = staged.get(path).is_some_and(|id| stored.get(path) != Some(id));
            is_file(mode) && stored.contains_key(path) && (is_staged || edited.contains(path))
        });
        let paths: Vec<_> = files.iter().map(|file| file.path.clone()).collect();
        let before = start.git("check-attr").await?.args(["--cached"]);
        let before = attribute_values(before, "filter", &paths).await?;
        let now = attribute_values(worktree.top.git("check-attr").await?, "filter", &paths).await?;
        let mut exposed = Vec::new();
        for (IndexEntry { mode, id, path, .. }, (before, now)) in zip(files, zip(before, now)) {
            let is_ours = self.has(&before) || self.has(&now);
            if before != now && is_secret(&before) && self.has(&before) {
                exposed.push(path);
            } else if before != now && is_ours && !edited.contains(&path) {
                edits.push(Edit { path, mode, id, found: None });
            }
        }
        Ok((!exposed.is_empty()).then(|| {
            let files = listed(&exposed);
            format!("the agent took these files out of their git filter, so nothing was pushed:\n{files}")
        }))
    }

    /// The settings with which files are stored. They make each filter required, since git
    /// otherwise stores a file as it is when its filter fails.
    pub fn settings_to_store(&self) -> Vec<String> {
        let cleans = self.0.iter().filter(|(_, keys)| keys.keys().any(|key| is_cleaning(key)));
        let required = cleans.map(|(name, _)| format!("filter.{name}.required=true"));
        self.settings().into_iter().chain(required).collect()
    }
}

pub(crate) fn is_secret(filter: &str) -> bool {
    SECRET_WORDS.iter().any(|word| filter.to_lowercase().contains(word))
}

fn is_cleaning(key: &str) -> bool {
    matches!(key, "clean" | "process")
}

pub(crate) fn files_of(edits: &[Edit]) -> Vec<GitPath> {
    edits.iter().filter(|edit| is_file(&edit.mode)).map(|edit| edit.path.clone()).collect()
}
