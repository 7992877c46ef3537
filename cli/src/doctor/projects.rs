//! What each project needs, and whether the workers have it.

use anyhow::Result;
use futures::{StreamExt, stream};
use gateraft_proto::v1::Health::{Problem, Warning};
use gateraft_proto::v1::{
    ClusterStatusResponse, ExamineWorkerResponse, Observation, ProjectSummary,
};
use gateraft_proto::{Client, ClientError};
use tonic::Code;

use super::{CLUSTER, Observations};
use crate::api::projects;
use crate::api::workers::{examine, takes_steps};

const EXAMINATIONS_AT_ONCE: usize = 8;

/// Adds to the report what keeps each project, or only the named one, from moving.
pub async fn observe(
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
