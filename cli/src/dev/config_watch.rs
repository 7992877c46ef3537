//! Applies a person's edits of the config while `gateraft dev` runs.
//!
//! A file that git has changed is only pointed out. It may come from an agent's branch that the person
//! has checked out to read, and a config says which commands run and what they may spend.

use std::convert::Infallible;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use gateraft_proto::Client;
use gateraft_proto::v1::{ApplyProjectRequest, CompareProjectRequest};
use tokio::time::sleep;

use crate::files::config::{self, FILE_NAME};
use crate::git;
use crate::output::terminal;

pub const LOOK_PAUSE: Duration = Duration::from_millis(200);

/// Follows the config at the top of a checkout.
pub struct ConfigWatch<'a> {
    top: &'a Path,
    /// The file as it was last dealt with, or `None` if it could not be read.
    handled: Option<Vec<u8>>,
    /// The id of the file in the checkout's commit, when the file was last known to be the project's settings.
    committed: Option<String>,
    /// The id of the file itself at that time.
    trusted: Option<String>,
}

impl<'a> ConfigWatch<'a> {
    /// Call it before the file is first read, so that no edit is missed.
    pub fn start(top: &'a Path) -> Self {
        let mut watch = Self { top, handled: None, committed: None, trusted: None };
        watch.handled = watch.read();
        watch.trust();
        watch
    }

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

    /// Returns what to tell the person, if anything.
    async fn take_change(&mut self, client: &Client, project: &str) -> Result<Option<String>> {
        let settings = config::load(&self.top.join(FILE_NAME))?;
        ensure!(
            settings.name == project,
            "it now names the project {}; to start that one, stop this and run `gateraft dev` again",
            settings.name
        );
        let project = Some(settings);
        if !client
            .compare_project(CompareProjectRequest { project: project.clone() })
            .await?
            .differs
        {
            self.trust();
            return Ok(None);
        }
        let committed = self.committed_id();
        ensure!(
            (committed == self.committed || committed == self.trusted) && !self.is_staged_by_git(),
            "git has brought another version of it; read it, and then run `gateraft project apply`"
        );
        let version = client
            .apply_project(ApplyProjectRequest { project, ..Default::default() })
            .await?
            .version;
        self.trust();
        Ok(Some(format!(
            "{FILE_NAME} is applied, as version {version}. Tasks that have started keep their settings until `gateraft task retry`."
        )))
    }

    fn read(&self) -> Option<Vec<u8>> {
        fs::read(self.top.join(FILE_NAME)).ok()
    }

    fn trust(&mut self) {
        self.committed = self.committed_id();
        self.trusted = git::run(self.top, &["hash-object", FILE_NAME]).ok();
    }

    fn committed_id(&self) -> Option<String> {
        git::run(self.top, &["rev-parse", "--verify", &format!("HEAD:{FILE_NAME}")]).ok()
    }

    /// Whether the index has a version that is neither committed nor applied, as after a merge that is not
    /// yet committed.
    fn is_staged_by_git(&self) -> bool {
        let staged = git::run(self.top, &["rev-parse", "--verify", &format!(":{FILE_NAME}")]).ok();
        staged != self.committed_id() && staged != self.trusted
    }
}
