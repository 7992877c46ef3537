//! Applies the config when `gateraft dev` starts, and a person's edits of it while it runs.
//!
//! A config says which commands run and what they may spend. So a file that holds a task's change is
//! only pointed out, and so is one that git changes while `dev` runs.

use std::convert::Infallible;
use std::fs;
use std::path::Path;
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
    /// The file as it was last dealt with, or `None` if it could not be read.
    handled: Option<Vec<u8>>,
    /// The last version that was known to be the project's settings.
    applied: Option<Version>,
    /// The last version that was read and not applied. The person may have applied it since.
    pending: Option<Version>,
}

/// The file at one time, and where git stood then.
struct Version {
    settings: Project,
    /// The file's id in git.
    id: Option<String>,
    /// The id of the file in the checkout's commit.
    committed: Option<String>,
    /// How it differs from the file on the base that it names.
    changes: ChangedLines,
}

impl<'a> ConfigWatch<'a> {
    /// Reads the config, and returns its watch and its settings.
    pub fn open(top: &'a Path) -> Result<(Self, Project)> {
        let mut watch = Self { top, handled: None, applied: None, pending: None };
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

    /// Looks at the file for ever, and applies each edit that is the person's own.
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
        let (settings, committed) = (version.settings.clone(), version.committed.clone());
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
        let staged = id_in_git(self.top, "");
        let is_own_edit = self.applied.as_ref().is_some_and(|applied| {
            // A merge that is not yet committed leaves its version in the index.
            [&applied.committed, &applied.id].contains(&&committed)
                && [&committed, &applied.id].contains(&&staged)
        });
        ensure!(is_own_edit, "git has brought another version of it; {READ_IT}");
        let number = self.apply(client, settings).await?;
        Ok(Some(format!(
            "{FILE_NAME} is applied, as version {number}. Tasks that have started keep their settings until `gateraft task retry`."
        )))
    }

    fn refuse_changes_of_tasks(&self, base: &str) -> Result<()> {
        let by_tasks = task_changes::by_tasks(self.top, base)?;
        let is_applied = |line| self.applied.as_ref().is_some_and(|it| it.changes.contains(line));
        let in_file = task_changes::in_file(self.top, base);
        ensure!(
            in_file.intersection(&by_tasks).all(is_applied),
            "it holds a change that a task has made, and that has not landed; {READ_IT}"
        );
        Ok(())
    }

    /// Applies the pending version, whose settings these are, and returns its number.
    async fn apply(&mut self, client: &Client, settings: Project) -> Result<u64> {
        let request = ApplyProjectRequest { project: Some(settings), ..Default::default() };
        let number = client.apply_project(request).await?.version;
        self.applied = self.pending.take();
        Ok(number)
    }

    fn read(&self) -> Option<Vec<u8>> {
        fs::read(self.top.join(FILE_NAME)).ok()
    }

    fn load(&self) -> Result<Version> {
        let settings = config::load(&self.top.join(FILE_NAME))?;
        Ok(Version {
            id: git::run(self.top, &["hash-object", FILE_NAME]).ok(),
            committed: id_in_git(self.top, "HEAD"),
            changes: task_changes::in_file(self.top, settings.base.as_deref().unwrap_or("main")),
            settings,
        })
    }
}

/// The id of the config in a commit or, if none is named, in the index.
fn id_in_git(top: &Path, commit: &str) -> Option<String> {
    git::run(top, &["rev-parse", "--verify", &format!("{commit}:{FILE_NAME}")]).ok()
}
