//! `gateraft doctor --gates`: each gate is tried once, by a worker that can run it or else by this
//! process.

use anyhow::{Result, anyhow, ensure};
use gateraft_proto::Client;
use gateraft_proto::v1::{ClusterStatusResponse, Health, Observation, Project};
use gateraft_worker::{Host, HostSettings, LocalHost, Sandbox};

use super::Observations;
use crate::api::projects;
use crate::api::workers::{examine, takes_steps};
use crate::files::config;
use crate::output::terminal::{self, Format};

/// Has a worker try each gate of all projects, or only of the named one.
pub async fn on_workers(
    client: &Client,
    status: &ClusterStatusResponse,
    only: Option<String>,
    format: Format,
) -> Result<Observations> {
    let projects = projects::list(client, only.as_deref()).await?;
    ensure!(
        !projects.is_empty(),
        "there is no such project; run `gateraft project apply gateraft.toml`"
    );
    let mut report = Observations::new();
    for (project, gate) in
        projects.iter().flat_map(|it| it.gates.iter().map(|gate| (&it.name, gate)))
    {
        announce(project, gate, format);
        let detail = format!("no worker can run the gate {gate}");
        let cure = "run `gateraft doctor`, which says what a worker lacks";
        let mut seen =
            vec![(project.clone(), Observation::new(Health::Problem, gate, detail, cure))];
        for worker in status.workers.iter().filter(|worker| takes_steps(worker)) {
            let answer = examine(client, &worker.name, project, Some(gate)).await?;
            if answer.unable.is_empty() {
                let place = format!("{project} on {}", worker.name);
                seen = answer.observations.into_iter().map(|it| (place.clone(), it)).collect();
                break;
            }
        }
        report.extend(seen);
    }
    Ok(report)
}

/// The config of the checkout that the user is in, if they are in one that has a config.
pub fn own_config() -> Result<Option<Project>> {
    config::own_file().map(|file| config::load(&file)).transpose()
}

/// Tries each of the project's gates in this process.
pub async fn here(
    project: Project,
    sandbox: Option<Sandbox>,
    format: Format,
) -> Result<Observations> {
    let trials = gateraft_node::gate_trials(project, gateraft_worker::catalog::check_tools);
    let trials = trials.map_err(|status| anyhow!("{}: {}", config::FILE_NAME, status.message()))?;
    let folder = tempfile::tempdir()?;
    let cache_bytes = crate::commands::worker::CACHE_SIZE.as_u64();
    let settings =
        HostSettings { name: "doctor".into(), pass_env: Vec::new(), sandbox, cache_bytes };
    let host = LocalHost::open(settings, &folder.path().join("worker"))?;
    let mut report = Observations::new();
    for trial in trials {
        announce(&trial.project, trial.gate.as_ref().map_or("", |gate| &gate.name), format);
        let seen = host.try_gate(&trial).await?.observations;
        report.extend(seen.into_iter().map(|it| (trial.project.clone(), it)));
    }
    gateraft_worker::remove_all(folder.path()).ok();
    Ok(report)
}

fn announce(project: &str, gate: &str, format: Format) {
    if format == Format::Text {
        terminal::warn(&format!(
            "trying the gate {gate} of {project}; this takes up to three runs of its checks"
        ));
    }
}
