//! `gateraft doctor`: what would keep tasks from moving, and the cure for each.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::Result;
use futures::{StreamExt, stream};
use gateraft_proto::v1::Health::{Problem, Warning};
use gateraft_proto::v1::*;
use gateraft_proto::{Client, ClientError};
use serde_json::json;
use tonic::Code;

use super::worker::SandboxArgs;
use crate::api::projects;
use crate::api::workers::{examine, takes_steps};
use crate::command_line::Globals;
use crate::files::config;
use crate::gate_trials;
use crate::output::terminal::{self, Format, indent};

const EXAMINATIONS_AT_ONCE: usize = 8;
const CLUSTER: &str = "cluster";

/// The observations, each with the place that it is about: the cluster, a project, or a project on
/// a worker.
type Observations = Vec<(String, Observation)>;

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
    match status {
        _ if gates
            && !is_served
            && let Some(config) = gate_trials::own_config()? =>
        {
            report =
                gate_trials::here(config, sandbox.open(globals.credentials.as_deref())?, format)
                    .await?;
        }
        Ok(status) if gates && status.leader.is_some() => {
            report = gate_trials::on_workers(client, &status, project, format).await?;
        }
        Ok(status) => {
            report.extend(cluster(&status).into_iter().map(|seen| (CLUSTER.into(), seen)));
            if status.leader.is_some() {
                projects(client, &status, project, &mut report).await?;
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
    print(&report, format)?;
    Ok(if count(&report, Problem) == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn cluster(status: &ClusterStatusResponse) -> Vec<Observation> {
    let voters = status.members.iter().filter(|member| member.role != "learner");
    let has_majority = voters.clone().filter(|it| it.reachable).count() > voters.count() / 2;
    let mut seen = vec![match &status.leader {
        Some(leader) => Observation::ok("leader", format!("{leader}, in term {}", status.term)),
        None if has_majority => Observation::new(
            Problem,
            "leader",
            "none is elected, though a majority of the replicas answers",
            "wait, since elections go on until one succeeds; if none does, mend any slow disk \
             that is named here, or raise --election-timeout to three round trips between replicas",
        ),
        None => Observation::new(
            Problem,
            "leader",
            status.problem.as_deref().unwrap_or("none has a quorum"),
            "start a majority of the replicas, and let them reach each other",
        ),
    }];
    for Member { name, problem, lag, slow_sync_ms, .. } in &status.members {
        let subject = format!("replica {name}");
        let cure = format!("start it or, if it is lost, run `gateraft cluster remove {name}`");
        seen.push(match problem {
            Some(problem) => Observation::new(Problem, subject, problem, cure),
            None => Observation::ok(subject, format!("{} entries behind", lag.unwrap_or_default())),
        });
        seen.extend(slow_sync_ms.map(|ms| {
            let detail =
                format!("it is slow: each sync takes {ms} ms or more, and a write waits for one");
            let cure =
                "move that data folder to a faster disk, or stop what else keeps its disk busy";
            Observation::new(Warning, format!("disk of {name}"), detail, cure)
        }));
    }
    let upgrade = status.upgrade();
    seen.extend(upgrade.as_ref().map(|upgrade| {
        let cure = "start the newer gateraft on each of those, one at a time; if one is lost, \
                    run `gateraft cluster remove` for it";
        Observation::new(Warning, "upgrade", upgrade, cure)
    }));
    let versions: BTreeSet<_> =
        status.members.iter().filter_map(|it| it.version.as_deref()).collect();
    let disconnected =
        status.workers.iter().filter(|worker| !worker.connected).map(|worker| &*worker.name);
    let (versions, disconnected) = (Vec::from_iter(versions), Vec::from_iter(disconnected));
    let is_full = status.quota_bytes > 0 && status.task_bytes >= status.quota_bytes / 10 * 9;
    let has_no_worker = !status.workers.iter().any(takes_steps);
    let conditions = [
        (
            versions.len() > 1 && upgrade.is_none(),
            Warning,
            "versions",
            versions.join(", "),
            "finish the upgrade",
        ),
        (status.paused, Warning, "pause", "no step starts".into(), "run `gateraft cluster resume`"),
        (
            is_full,
            Warning,
            "quota",
            "nine tenths are used".into(),
            "see `gateraft cluster set --help`",
        ),
        (has_no_worker, Problem, "workers", "none takes steps".into(), "start `gateraft worker`"),
        (
            !disconnected.is_empty(),
            Warning,
            "workers",
            format!("not connected: {}", disconnected.join(", ")),
            "read their logs",
        ),
    ];
    let found = conditions.into_iter().filter(|(is_true, ..)| *is_true);
    seen.extend(
        found.map(|(_, health, subject, detail, cure)| {
            Observation::new(health, subject, detail, cure)
        }),
    );
    seen
}

async fn projects(
    client: &Client,
    status: &ClusterStatusResponse,
    only: Option<String>,
    report: &mut Observations,
) -> Result<()> {
    let projects = projects::list(client, only.as_deref()).await?;
    if projects.is_empty() {
        let detail = only.map_or("there is none".into(), |name| format!("there is no {name}"));
        let cure = "run `gateraft project apply gateraft.toml`";
        report.push((CLUSTER.into(), Observation::new(Problem, "projects", detail, cure)));
    }
    for ProjectSummary { name, flaky_tests, .. } in projects {
        if !flaky_tests.is_empty() {
            let detail = Vec::from_iter(
                flaky_tests.iter().map(|it| format!("{}: {}", it.check, it.subject())),
            );
            let cure = format!(
                "mend them, since each costs runs; `gateraft project show {name}` tells more"
            );
            report.push((
                name.clone(),
                Observation::new(Warning, "flaky tests", detail.join("\n"), cure),
            ));
        }
        let workers = status.workers.iter().filter(|worker| takes_steps(worker));
        let asked = workers
            .map(async |worker| (&worker.name, examine(client, &worker.name, &name, None).await));
        let answers: Vec<_> = stream::iter(asked).buffered(EXAMINATIONS_AT_ONCE).collect().await;
        let mut steps_without_worker: Option<Vec<String>> = None;
        for (worker, answer) in answers {
            let ExamineWorkerResponse { observations, unable } = answer.unwrap_or_else(|error| {
                let cure = match error.downcast_ref() {
                    Some(ClientError::Refused(it)) if it.code() == Code::PermissionDenied => {
                        "use an operator's token"
                    }
                    _ => "read the worker's log; a worker of your own may not answer this",
                };
                let seen = Observation::new(Problem, "examination", format!("{error:#}"), cure);
                ExamineWorkerResponse { observations: vec![seen], unable: Vec::new() }
            });
            steps_without_worker
                .get_or_insert_with(|| unable.clone())
                .retain(|step| unable.contains(step));
            report
                .extend(observations.into_iter().map(|seen| (format!("{name} on {worker}"), seen)));
        }
        for step in steps_without_worker.unwrap_or_default() {
            let (detail, cure) = (
                format!("no worker is for {step}"),
                "start one with those labels as --label, or a newer gateraft worker for a capability",
            );
            report.push((name.clone(), Observation::new(Problem, "labels", detail, cure)));
        }
        for hold in projects::holds(client, &name).await? {
            let cure = format!("do as it says; `gateraft agent list {name}` tells more");
            report.push((name.clone(), Observation::new(Warning, "hold", hold, cure)));
        }
    }
    Ok(())
}

fn count(report: &Observations, health: Health) -> usize {
    report.iter().filter(|(_, seen)| seen.health() == health).count()
}

fn print(report: &Observations, format: Format) -> std::io::Result<()> {
    let word = |seen: &Observation| match seen.health() {
        Health::Ok => "ok",
        Problem => "problem",
        _ => "warning",
    };
    if format == Format::Json {
        let object = |(place, seen): &(String, Observation)| {
            let Observation { subject, detail, cure, .. } = seen;
            let cure = Some(cure).filter(|cure| !cure.is_empty());
            json!({
                "where": place,
                "check": subject,
                "result": word(seen),
                "detail": detail,
                "cure": cure,
            })
        };
        return terminal::json(&report.iter().map(object).collect());
    }
    let header = ["WHERE", "CHECK", "RESULT", "DETAIL"];
    let rows = report.iter().map(|(place, seen)| {
        let detail = if seen.health() == Health::Ok { &seen.detail } else { "see below" };
        [place, &seen.subject, word(seen), detail].map(Into::into)
    });
    terminal::table_with_header(header, rows)?;
    for (place, seen) in report.iter().filter(|(_, seen)| seen.health() != Health::Ok) {
        let Observation { subject, detail, cure, .. } = seen;
        terminal::line(&format!("\n{place}, {subject}:\n{}  Cure: {cure}", indent(detail, 2)))?;
    }
    let (problems, warnings) = (count(report, Problem), count(report, Warning));
    terminal::line(&format!("\nProblems: {problems}. Warnings: {warnings}."))
}
