//! A worker's fake machine: it opens workspaces, and does the jobs that belong to no attempt.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use gateraft_proto::Client;
use gateraft_proto::v1::{self, Assignment, DiffSubject, RecordSpendRequest};
use gateraft_statemachine::{AttemptId, Incarnation};
use gateraft_worker::forge::Forge;
use gateraft_worker::{Host, Workspace};
use tokio_util::sync::CancellationToken;

use super::forge::SimForge;
use super::workspace::{SimWorkspace, reach_remote, wait};
use crate::workload::attempt_ref;
use crate::world::world;

/// Holds its worker's client, through which a workspace sends wrong results.
pub struct SimHost(pub Client);

fn attempt_id_of(attempt_id: v1::Token) -> AttemptId {
    AttemptId { cluster: Incarnation(attempt_id.cluster), sequence: attempt_id.sequence }
}

#[async_trait]
impl Host for SimHost {
    async fn open(
        &self,
        assignment: &Assignment,
        stop: CancellationToken,
    ) -> Result<Box<dyn Workspace>> {
        let attempt_id = attempt_id_of(assignment.token.context("the assignment has no token")?);
        world().saw_step_start(attempt_id, assignment);
        Ok(Box::new(SimWorkspace::new(attempt_id, assignment.clone(), stop, self.0.clone())))
    }

    fn unreported_spend(&self) -> Vec<RecordSpendRequest> {
        let world = world();
        let unended = world
            .observed
            .costs
            .iter()
            .filter(|(attempt_id, _)| !world.observed.ended.contains(attempt_id));
        let report = |(attempt_id, &total_micros): (&AttemptId, &u64)| {
            let attempt = world
                .history
                .attempts
                .get(attempt_id)
                .filter(|a| a.worker.name.as_str() == world.current)?;
            let attempt = attempt_ref(&attempt.task, *attempt_id);
            Some(RecordSpendRequest { attempt, total_micros, partial: true })
        };
        unended.filter_map(report).collect()
    }

    fn forget_spend(&self, attempt_id: v1::Token) {
        world().observed.ended.insert(attempt_id_of(attempt_id));
    }

    async fn read_log(&self, _: v1::Token, _: u64) -> Result<Bytes> {
        bail!("simulated commands have no output")
    }

    async fn read_diff(&self, subject: DiffSubject, _: u64) -> Result<Bytes> {
        world().saw_source_use(&subject.project, "a diff");
        bail!("simulated commits have no content")
    }

    async fn base_tip(&self, branch: &v1::BaseBranch) -> Result<String> {
        world().saw_source_use(&branch.project, "a look at the base");
        reach_remote().await?;
        Ok(world().remote.tip())
    }

    async fn has_landed(&self, push: &v1::DoubtfulPush) -> Result<Option<bool>> {
        let tip = self.base_tip(push.branch.as_ref().context("it names no branch")?).await?;
        Ok((tip != push.parent).then(|| world().remote.base.contains(&push.commit)))
    }

    fn forge(&self, _: &v1::GitHub) -> Result<Arc<dyn Forge>> {
        Ok(Arc::new(SimForge::new()))
    }

    async fn list_refs(&self, project: &str, _: &str, pattern: &str) -> Result<Vec<String>> {
        world().saw_source_use(project, "a sweep");
        wait(2..=60).await;
        let mut world = world();
        ensure!(world.faults_have_ended || !world.fails_by_chance(0.05), "the remote hung up");
        let fits = |name: &&String| {
            pattern.strip_suffix('*').map_or(*name == pattern, |start| name.starts_with(start))
        };
        Ok(world.remote.refs.keys().filter(fits).cloned().collect())
    }

    async fn delete_refs(&self, _: &str, _: &str, refs: &[String]) -> Result<()> {
        wait(2..=60).await;
        let mut world = world();
        for name in refs {
            world.saw_ref_deleted(name);
            world.remote.refs.remove(name);
        }
        Ok(())
    }
}
