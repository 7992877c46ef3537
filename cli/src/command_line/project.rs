//! The project's name on the command line, which can be left out inside a repository that has a config.

use anyhow::{Context, Result, bail, ensure};
use gateraft_proto::Client;
use gateraft_proto::v1::TaskRef;

use super::Globals;
use crate::api::tasks;
use crate::files::config;

#[derive(clap::Args, Clone, Default)]
pub struct ProjectArg {
    /// [default: that of the gateraft.toml in this repository]
    pub project: Option<String>,
}

impl ProjectArg {
    pub fn name(self, globals: &Globals) -> Result<String> {
        self.project.map_or_else(|| own_project(globals), Ok)
    }

    /// The project's name, and a client of the cluster that has it.
    pub fn open(self, globals: &Globals) -> Result<(Client, String)> {
        let project = self.name(globals)?;
        Ok((globals.client_for(Some(&project))?, project))
    }
}

/// The task that a project and an id name. The id may have the form `shop/vat`, in which gateraft prints it.
pub fn open_task(
    project: Option<String>,
    id: String,
    globals: &Globals,
) -> Result<(Client, TaskRef)> {
    let (project, id) = match id.split_once('/') {
        Some((own, id)) if project.as_ref().is_none_or(|it| it == own) => {
            (Some(own.into()), id.into())
        }
        _ => (project, id),
    };
    let (client, project) = ProjectArg { project }.open(globals)?;
    Ok((client, TaskRef { project, id }))
}

fn own_project(globals: &Globals) -> Result<String> {
    let missing = "name the project, which `gateraft project list` shows, or run this in a repository that has a gateraft.toml";
    let own = config::own_project()?.context(missing)?;
    let devs = globals.devs();
    if let Some(other) =
        devs.iter().find(|dev| dev.project == own).filter(|_| !devs.iter().any(|dev| dev.is_here()))
    {
        bail!(
            "the project {own} that is running is that of {}; run `gateraft dev` here, or name the project to mean that one",
            other.checkout.display()
        );
    }
    Ok(own)
}

#[derive(clap::Args)]
pub struct TasksArg {
    /// The project, and then the tasks' ids. The project can be left out in a repository that has a gateraft.toml
    #[arg(value_name = "PROJECT|ID")]
    pub words: Vec<String>,
}

impl TasksArg {
    /// A client, the project and the ids. The first word is the project if a project has that name, or if the
    /// command `takes_all` of a project's tasks.
    pub async fn open(
        &self,
        takes_all: bool,
        globals: &Globals,
    ) -> Result<(Client, String, Vec<String>)> {
        if let Some((project, _)) = self.words.first().and_then(|first| first.split_once('/')) {
            let prefix = format!("{project}/");
            let ids = self.words.iter().map(|it| it.strip_prefix(&prefix).unwrap_or(it).into());
            return Ok((globals.client_for(Some(project))?, project.into(), ids.collect()));
        }
        let mut ids = self.words.clone();
        let names_project = takes_all && !ids.is_empty() || is_project(&ids, globals).await?;
        let project = names_project.then(|| ids.remove(0));
        let (client, project) = ProjectArg { project }.open(globals)?;
        Ok((client, project, ids))
    }
}

/// Whether the first word names a project, and not a task of this repository's.
async fn is_project(words: &[String], globals: &Globals) -> Result<bool> {
    let Some(first) = words.first() else { return Ok(false) };
    let Some(own) = config::own_project().ok().flatten().filter(|own| own != first) else {
        return Ok(true);
    };
    if globals.client_for(Some(first))?.projects().await?.iter().all(|it| it.name != *first) {
        return Ok(false);
    }
    let (client, mut are_all_tasks) = (globals.client_for(Some(&own))?, true);
    for id in words {
        let task = TaskRef { project: own.clone(), id: id.clone() };
        are_all_tasks = are_all_tasks && tasks::get(&client, &task, None).await.is_ok();
    }
    ensure!(
        !are_all_tasks,
        "{first} is both a project and a task of {own}; for the task, put {own} before it, and for the project, run this in another folder"
    );
    Ok(true)
}
