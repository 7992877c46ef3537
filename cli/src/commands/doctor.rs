//! `gateraft doctor`: what would keep tasks from moving, and the cure for each.

use std::process::ExitCode;

use anyhow::Result;
use gateraft_proto::ClientError;
use gateraft_proto::v1::Health::{Problem, Warning};
use gateraft_proto::v1::Observation;

use super::worker::SandboxArgs;
use crate::command_line::Globals;
use crate::dev::config_check::{Unapplied, project_here, unapplied};
use crate::doctor::{CLUSTER, Observations, cluster, count, gates, print, projects};
use crate::files::config;

/// Check the cluster, and each worker's git access and tools, and name the cures
#[derive(clap::Args)]
#[command(after_help = "gateraft doctor shop")]
pub struct Args {
    /// Only what this project needs
    project: Option<String>,
    /// Run the gates on the base and on a broken copy of it, and say which check is red already and
    /// which cannot fail. With no cluster to ask, it runs this checkout's gateraft.toml here
    #[arg(long)]
    gates: bool,
    #[command(flatten, next_help_heading = "For --gates without a cluster")]
    sandbox: SandboxArgs,
}

pub async fn run(Args { project, gates, sandbox }: Args, globals: &Globals) -> Result<ExitCode> {
    let (client, format) = (&globals.client_for(project.as_deref())?, globals.format());
    let mut report = Observations::new();
    let status = client.cluster_status().await;
    let is_served = match &status {
        // The cluster may be another repository's.
        Ok(_)
            if gates
                && project.is_none()
                && let Ok(Some(own)) = config::own_project() =>
        {
            !client.projects().await.is_ok_and(|all| all.iter().all(|it| it.name != own))
        }
        other => !matches!(other, Err(ClientError::Unavailable { .. })),
    };
    let own = project_here(globals).filter(|own| project.as_ref().is_none_or(|it| it == own));
    match status {
        _ if gates
            && !is_served
            && let Some(config) = gates::own_config()? =>
        {
            report =
                gates::here(config, sandbox.open(globals.credentials.as_deref())?, format).await?;
        }
        Ok(status) if gates && status.leader.is_some() => {
            report = gates::on_workers(client, &status, project, format).await?;
        }
        Ok(status) => {
            report.extend(cluster::observe(&status).into_iter().map(|seen| (CLUSTER.into(), seen)));
            if status.leader.is_some() {
                projects::observe(client, &status, project, &mut report).await?;
            }
        }
        Err(error) => {
            let cure = match error {
                ClientError::Unavailable { .. } => {
                    "run `gateraft dev` or start a replica, or correct --endpoints"
                }
                ClientError::Refused(_) => "give an operator's --credentials, or GATERAFT_TOKEN",
            };
            report.push((CLUSTER.into(), Observation::new(Problem, "connection", error, cure)));
        }
    }
    if let Some(own) = own.filter(|_| is_served)
        && let Some(Unapplied { cause, cure }) = unapplied(client, &own, globals).await
    {
        report.push((own, Observation::new(Warning, "config", cause, cure)));
    }
    print(&report, format)?;
    Ok(if count(&report, Problem) == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
