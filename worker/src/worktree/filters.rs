//! git's clean and smudge filters other than Git LFS, such as git-crypt's.
//!
//! A filter that `setup` defines may be a script of the worktree, which the agent can rewrite. So
//! the worker's own git never runs one: it runs as a command, with the rights that `setup` had.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::iter::zip;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::bench::LocalBench;
use super::changes::{FILE_BYTES, is_file};
use super::checkout::{IndexEntry, attribute_values, index_entries, listed};
use super::clone::ProjectClone;
use super::command::Script;
use super::git::{FILE_SETTINGS, Git, GitPath, records};
use super::staging::{Edit, changes_attributes};
use super::step_folder::Exchange;
use super::worktree::Worktree;
use crate::plain_file;

/// A filter with such a word in its name keeps a file from being read, so it is never passed over.
const SECRET_WORDS: [&str; 8] =
    ["crypt", "secret", "sops", "vault", "strongbox", "gpg", "agebox", "redact"];
/// Few enough for any system's limit on a command line.
const PATHS_PER_COMMAND: usize = 200;
/// The blobs go to the worker as a pack, beside the list of their ids.
const STORE: &str = r#"git "$@" > "$GATERAFT_REPORT" &&
git pack-objects --quiet --stdout < "$GATERAFT_REPORT" > "$GATERAFT_REPORT.pack""#;

/// Each filter's name, with its keys and their values.
#[derive(Default)]
pub(super) struct Filters(BTreeMap<String, BTreeMap<String, String>>);

impl Filters {
    pub async fn of_account(clone: &ProjectClone) -> Result<Self> {
        Self::read(Git::as_account(&clone.path, &[], "config")).await
    }

    async fn read(config: Git) -> Result<Self> {
        let (_, output) = config.args(["-z", "--get-regexp", r"^filter\."]).answer().await?;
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
        Ok(paths.into_iter().partition(|_| names.next().is_some_and(|it| self.0.contains_key(&it))))
    }

    /// Adds an edit for each file that the agent has put under one of these filters or taken out of
    /// it, and then staged. On disk such a file is unchanged. If the filter that a file loses hid it,
    /// the answer is an objection.
    pub async fn follow_attributes(
        &self,
        worktree: &Worktree,
        edits: &mut Vec<Edit>,
    ) -> Result<Option<String>> {
        if self.0.is_empty() || !changes_attributes(edits) {
            return Ok(None);
        }
        let start = worktree.with_index_at(&worktree.commit).await?;
        let ids = |entries: Vec<IndexEntry>| -> BTreeMap<_, _> {
            entries.into_iter().map(|entry| (entry.path, entry.id)).collect()
        };
        let stored = ids(index_entries(start.git("ls-files").await?).await?);
        let staged = ids(worktree.agents_index().await);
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
            let is_ours = self.0.contains_key(&before) || self.0.contains_key(&now);
            if before != now && is_secret(&before) && self.0.contains_key(&before) {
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

    /// Unless a filter is required, git answers its failure by storing the file as it is.
    fn settings_to_store(&self) -> Vec<String> {
        let cleans = self.0.iter().filter(|(_, keys)| keys.keys().any(|key| is_cleaning(key)));
        let required = cleans.map(|(name, _)| format!("filter.{name}.required=true"));
        self.settings().into_iter().chain(required).collect()
    }
}

fn is_secret(filter: &str) -> bool {
    SECRET_WORDS.iter().any(|word| filter.to_lowercase().contains(word))
}

fn is_cleaning(key: &str) -> bool {
    matches!(key, "clean" | "process")
}

impl LocalBench {
    /// The filters that a command's git would use now.
    pub(super) async fn filters_in(&self, worktree: &Worktree) -> Result<Filters> {
        let config = Git::as_account(&worktree.top.own, &[], "config");
        Filters::read(config.envs([("GIT_CONFIG_GLOBAL", self.folder.git_config())])).await
    }

    /// Why an edited file cannot be stored as the repository wants, if one cannot: its filter is
    /// not among those that `setup` left, and must not be passed over.
    pub(super) async fn missing_filter(
        &self,
        worktree: &Worktree,
        known: &Filters,
        edits: &[Edit],
    ) -> Result<Option<String>> {
        let paths = files_of(edits);
        let mut unknown = BTreeMap::<_, Vec<_>>::new();
        for (name, path) in worktree.top.attribute("filter", &paths).await?.into_iter().zip(&paths)
        {
            let is_none = matches!(&*name, "unspecified" | "unset" | "set" | "lfs");
            if !is_none && !known.0.contains_key(&name) {
                unknown.entry(name).or_default().push(path);
            }
        }
        for (name, paths) in unknown {
            let is_agents =
                self.filters_in(worktree).await.is_ok_and(|it| it.0.contains_key(&name));
            if is_secret(&name) || is_agents && self.is_named_by(&worktree.commit, &name).await? {
                return Ok(Some(format!(
                    "the repository stores these files through the git filter `{name}`, and the \
                     project's `setup` does not set that up, so nothing was pushed:\n{}",
                    listed(paths)
                )));
            }
        }
        Ok(None)
    }

    /// Gives each edited file that has a filter the blob that the repository's own git stores.
    pub(super) async fn store_through_filters(
        &mut self,
        worktree: &Worktree,
        filters: &Filters,
        edits: &mut [Edit],
    ) -> Result<()> {
        let (filtered, _) = filters.split(worktree, files_of(edits)).await?;
        let mut stored = BTreeMap::new();
        for paths in filtered.chunks(PATHS_PER_COMMAND) {
            let (settings, args) = (filters.settings_to_store(), ["hash-object", "-w"]);
            let exchange = self.run_git(worktree, STORE, settings, &args, paths).await?;
            let read = |file| plain_file::read(file, FILE_BYTES)?.context("it is missing");
            let (list, pack) = (exchange.report(), exchange.report().with_extension("pack"));
            let ids = String::from_utf8(read(&list).context("cannot read the filter's output")?)?;
            let pack = read(&pack).context("cannot read the filter's output")?;
            self.clone.git("unpack-objects").await?.args(["-q"]).input(pack).bytes().await?;
            ensure!(ids.lines().count() == paths.len(), "a git filter passed over some files");
            stored.extend(paths.iter().zip(ids.lines().map(String::from)));
        }
        for edit in edits {
            if let Some(id) = stored.remove(&edit.path) {
                // What the agent found is not the stored form, so the two cannot be merged.
                (edit.id, edit.found) = (id, None);
            }
        }
        Ok(())
    }

    /// Writes the commit's version of files that have a filter. The own index must be the commit's.
    pub(super) async fn check_out_through_filters(
        &mut self,
        worktree: &Worktree,
        filters: &Filters,
        filtered: &[GitPath],
    ) -> Result<()> {
        for paths in filtered.chunks(PATHS_PER_COMMAND) {
            let args = ["checkout-index", "--force", "--index"];
            self.run_git(worktree, r#"git "$@""#, filters.settings(), &args, paths).await?;
        }
        Ok(())
    }

    async fn run_git(
        &mut self,
        worktree: &Worktree,
        text: &str,
        settings: Vec<String>,
        args: &[&str],
        paths: &[GitPath],
    ) -> Result<Exchange> {
        let mut script = Script::new(text, worktree, self.workspace.access.as_ref());
        // They are variables and no arguments, since a filter's command may hold a key.
        let settings = FILE_SETTINGS.map(String::from).into_iter().chain(settings);
        let quoted: Vec<_> =
            settings.map(|it| format!("'{}'", it.replace('\'', r"'\''"))).collect();
        script.variables.push(("GIT_CONFIG_PARAMETERS", quoted.join(" ").into()));
        script.args.extend(args.iter().chain(&["--"]).map(Into::into));
        script.args.extend(paths.iter().map(|path| OsStr::from_bytes(path).into()));
        let exchange = self.folder.exchange("blobs")?;
        let time_limit = Duration::from_millis(self.workspace.setup_timeout_ms);
        let ran = self.run("git filter", script, &exchange, time_limit).await?;
        ran.require_success("the repository's git filter")?;
        Ok(exchange)
    }

    async fn is_named_by(&self, commit: &str, filter: &str) -> Result<bool> {
        let search = ["--word-regexp", "-F", "-e", &format!("filter={filter}")];
        self.clone.has_attribute_line(commit, &search).await
    }
}

fn files_of(edits: &[Edit]) -> Vec<GitPath> {
    edits.iter().filter(|edit| is_file(&edit.mode)).map(|edit| edit.path.clone()).collect()
}
