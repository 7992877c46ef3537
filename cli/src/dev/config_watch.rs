//! Applies the config when `gateraft dev` starts, and a person's edits of it while it runs.
//!
//! A config says which commands run and what they may spend. So a file that holds a task's change is
//! only pointed out, and so is one that git changes while `dev` runs. That goes for a reviewer's
//! `instructions_file` too.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use gateraft_proto::Client;
use gateraft_proto::v1::{ApplyProjectRequest, Project};
use tokio::time::sleep;

use super::task_changes::{self, ChangedLines};
use crate::api::projects::differs;
use crate::files::config::{self, FILE_NAME};
use crate::git;
use crate::output::terminal;

pub const LOOK_PAUSE: Duration = Duration::from_millis(200);
const READ_IT: &str = "read it, and then run `gateraft project apply`";

/// Follows the config at the top of a checkout.
pub struct ConfigWatch<'a> {
    top: &'a Path,
    /// The files as they were last dealt with. One that could not be read is `None`.
    handled: Vec<Option<Vec<u8>>>,
    /// The last version that was known to be the project's settings.
    applied: Option<Version>,
    /// The last version that was read and not applied. The person may have applied it since.
    pending: Option<Version>,
}

/// The config at one time.
struct Version {
    settings: Project,
    /// Its files, by their paths in the checkout.
    files: BTreeMap<String, FileVersion>,
}

/// One file at one time, and where git stood then.
struct FileVersion {
    /// The file's id in git.
    id: Option<String>,
    /// The id of the file in the checkout's commit.
    committed: Option<String>,
    /// Its id in the index, where a merge that is not yet committed leaves its version.
    staged: Option<String>,
    /// How it differs from the file on the config's base.
    changes: ChangedLines,
}

impl FileVersion {
    fn read(top: &Path, file: &str, base: &str) -> Self {
        let id_in =
            |commit| git::run(top, &["rev-parse", "--verify", &format!("{commit}:{file}")]).ok();
        Self {
            id: git::run(top, &["hash-object", "--", file]).ok(),
            committed: id_in("HEAD"),
            staged: id_in(""),
            changes: task_changes::in_file(top, file, base),
        }
    }

    /// Whether git has brought nothing since the version that is applied.
    fn is_own_edit_of(&self, applied: &Self) -> bool {
        [&applied.committed, &applied.id].contains(&&self.committed)
            && [&self.committed, &applied.id, &applied.staged].contains(&&self.staged)
    }
}

impl<'a> ConfigWatch<'a> {
    /// Reads the config, and returns its watch and its settings.
    pub fn open(top: &'a Path) -> Result<(Self, Project)> {
        let mut watch = Self { top, handled: Vec::new(), applied: None, pending: None };
        watch.handled = watch.read();
        let version = watch.load()?;
        let settings = version.settings.clone();
        watch.pending = Some(version);
        Ok((watch, settings))
    }

    /// Applies what `open` has read, and returns the name of the project to serve.
    pub async fn apply_at_start(&mut self, client: &Client) -> Result<String> {
        let settings = self.pending.as_ref().map(|it| it.settings.clone()).unwrap_or_default();
        let (name, projects) = (settings.name.clone(), client.projects().await?);
        // A task's change may be to the project's name.
        if let Some(known) = projects.iter().find(|it| it.name == name).or(projects.first())
            && (known.name != name || differs(client, &settings).await?)
            && let Err(error) = self.refuse_changes_of_tasks(&known.base)
        {
            terminal::warn(&format!("{FILE_NAME} is NOT applied: {error:#}"));
            return Ok(known.name.clone());
        }
        self.apply(client, settings).await?;
        Ok(name)
    }

    /// Looks at the files for ever, and applies each edit that is the person's own.
    pub async fn run(mut self, client: &Client, project: &str) -> Infallible {
        let mut last = self.handled.clone();
        loop {
            sleep(LOOK_PAUSE).await;
            // An editor or git may be in the middle of writing, so two looks must agree.
            let now = self.read();
            if now == std::mem::replace(&mut last, now.clone()) && now != self.handled {
                self.handled = now;
                match self.take_change(client, project).await {
                    Ok(news) => news.iter().for_each(|news| drop(terminal::line(news))),
                    Err(error) => terminal::warn(&format!(
                        "{FILE_NAME} has changed, and is NOT applied: {error:#}"
                    )),
                }
            }
        }
    }

    /// Applies the changed file if it may, and returns what to tell the person, if anything.
    async fn take_change(&mut self, client: &Client, project: &str) -> Result<Option<String>> {
        let version = self.load()?;
        let settings = version.settings.clone();
        if let Some(earlier) = self.pending.replace(version)
            && differs(client, &earlier.settings).await.is_ok_and(|differs| !differs)
        {
            self.applied = Some(earlier);
        }
        ensure!(
            settings.name == project,
            "it now names the project {}; to start that one, stop this and run `gateraft dev` again",
            settings.name
        );
        if !differs(client, &settings).await? {
            self.applied = self.pending.take();
            return Ok(None);
        }
        let known = client.projects().await?.into_iter().find(|it| it.name == project);
        self.refuse_changes_of_tasks(&known.unwrap_or_default().base)?;
        self.refuse_versions_from_git()?;
        let number = self.apply(client, settings).await?;
        Ok(Some(format!(
            "{FILE_NAME} is applied, as version {number}. Tasks that have started keep their settings until `gateraft task retry`."
        )))
    }

    fn refuse_changes_of_tasks(&self, base: &str) -> Result<()> {
        for file in self.files() {
            let by_tasks = task_changes::by_tasks(self.top, &file, base)?;
            let applied = self.applied.as_ref().and_then(|it| it.files.get(&file));
            let is_applied = |line| applied.is_some_and(|it| it.changes.contains(line));
            let in_file = task_changes::in_file(self.top, &file, base);
            ensure!(
                in_file.intersection(&by_tasks).all(is_applied),
                "{file} holds a change that a task has made, and that has not landed; {READ_IT}"
            );
        }
        Ok(())
    }

    fn refuse_versions_from_git(&self) -> Result<()> {
        for (file, pending) in self.pending.iter().flat_map(|version| &version.files) {
            let is_own_edit = self.applied.as_ref().is_some_and(|applied| {
                // If the person has only now named the file, they mean it as it is.
                applied.files.get(file).is_none_or(|applied| pending.is_own_edit_of(applied))
            });
            ensure!(is_own_edit, "git has brought another version of {file}; {READ_IT}");
        }
        Ok(())
    }

    /// Applies the pending version, whose settings these are, and returns its number.
    async fn apply(&mut self, client: &Client, settings: Project) -> Result<u64> {
        let request = ApplyProjectRequest { project: Some(settings), ..Default::default() };
        let number = client.apply_project(request).await?.version;
        self.applied = self.pending.take();
        Ok(number)
    }

    /// The config's files that are in the checkout, and the targets of those that are links.
    fn files(&self) -> BTreeSet<String> {
        let config = self.top.join(FILE_NAME);
        let named = config::files_named_in(&config).into_iter().chain([config]);
        let all = named.flat_map(|file| [file.canonicalize().ok(), Some(file)]).flatten();
        let within = |file: PathBuf| {
            let inner = PathBuf::from_iter(file.strip_prefix(self.top).ok()?.components());
            let is_plain = inner.components().all(|part| matches!(part, Component::Normal(_)));
            inner.to_str().filter(|_| is_plain).map(String::from)
        };
        all.filter_map(within).collect()
    }

    fn read(&self) -> Vec<Option<Vec<u8>>> {
        self.files().iter().map(|file| fs::read(self.top.join(file)).ok()).collect()
    }

    fn load(&self) -> Result<Version> {
        let settings = config::load(&self.top.join(FILE_NAME))?;
        let base = settings.base.as_deref().unwrap_or("main");
        let read = |file: String| (file.clone(), FileVersion::read(self.top, &file, base));
        Ok(Version { files: self.files().into_iter().map(read).collect(), settings })
    }
}
