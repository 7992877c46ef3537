//! One attempt, from its assignment to its report.

mod checks;
mod develop;
mod judge;
mod liaison;
mod merge;
mod pull_request;
mod report;

use std::panic::AssertUnwindSafe;

use anyhow::{Context, Result, anyhow, bail};
use futures::FutureExt;
use gateraft_proto::v1::*;
use gateraft_proto::{Client, ClientError};
use tokio_util::sync::CancellationToken;
use tonic::Code;

pub use self::liaison::Liaison;
use self::report::Report;
use crate::shortcut::Shortcut;
use crate::{Bench, Host};

/// Is told the name of each check that starts, and `None` after the last.
type OnCheck = Box<dyn Fn(Option<&str>) + Send + Sync>;

pub(crate) struct Step {
    pub assignment: Box<Assignment>,
    /// It never gives up, so a result is held through any outage.
    pub client: Client,
    pub shortcut: Shortcut,
    pub stop: CancellationToken,
    pub on_check: OnCheck,
}

impl Step {
    pub async fn run(self, host: &dyn Host) {
        tracing::info!("started");
        let mut bench = match host.open(&self.assignment, self.stop.clone()).await {
            Ok(bench) => bench,
            Err(error) => {
                if let Some(assignment::Step::Dev(_)) = self.assignment.step {
                    self.report_spend(0, false).await;
                }
                self.finish(Err(error), &mut |_| {}).await;
                return;
            }
        };
        // The cluster waits for as long as this worker lives, so even a bug must end in a report.
        let work = AssertUnwindSafe(self.work(&mut *bench, host)).catch_unwind().await;
        let report = work.unwrap_or_else(|_| Err(anyhow!("the worker met a bug; see its log")));
        bench.leave_worktree();
        let was_refused = self.finish(report, &mut |line| bench.note(line)).await;
        bench.close().await;
        if was_refused {
            Box::pin(self.sweep_own_ref(host)).await;
        }
    }

    /// Each kind is boxed, so that an attempt takes only the memory of its own.
    async fn work(&self, bench: &mut dyn Bench, host: &dyn Host) -> Result<Report> {
        match &self.assignment.step {
            Some(assignment::Step::Dev(step)) => Box::pin(self.develop(bench, step)).await,
            Some(assignment::Step::Gate(step)) => Box::pin(self.judge(bench, step)).await,
            Some(assignment::Step::Rebase(step)) => Box::pin(self.rebase(bench, step)).await,
            Some(assignment::Step::Merge(step)) => match &step.pull_request {
                Some(order) => Box::pin(self.merge_pull_request(bench, host, step, order)).await,
                None => Box::pin(self.merge(bench, step)).await,
            },
            Some(assignment::Step::Publish(step)) => {
                Box::pin(self.open_pull_request(bench, host, step)).await
            }
            None => bail!("this worker is too old for the step"),
        }
    }

    /// A superseded attempt may have pushed its ref after the leader's last sweep.
    async fn sweep_own_ref(&self, host: &dyn Host) {
        let Assignment { task: Some(task), workspace: Some(workspace), attempt_ref, .. } =
            &*self.assignment
        else {
            return;
        };
        let order = Sweep {
            project: task.project.clone(),
            remote: workspace.handoff_repo.clone(),
            earlier_remotes: Vec::new(),
            pattern: attempt_ref.clone(),
        };
        if let Err(error) = crate::sweep::sweep(&self.client, host, &order).await {
            tracing::warn!("the attempt's ref stays until the next sweep: {error:#}");
        }
    }

    /// A call in the middle of the step, which need not outlive it.
    async fn ask<T, E: Into<anyhow::Error>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        self.stop.run_until_cancelled(call).await.context("stopped")?.map_err(Into::into)
    }

    /// Succeeds only while this attempt owns its step.
    async fn confirm(&self) -> Result<()> {
        let request = ConfirmAttemptRequest { attempt: self.attempt() };
        let confirm = async {
            match self.shortcut.call(call::Request::ConfirmAttempt(request.clone())).await {
                Some(_) => Ok(()),
                None => Box::pin(self.client.confirm_attempt(request)).await.map(drop),
            }
        };
        self.ask(confirm).await
    }

    fn attempt(&self) -> Option<AttemptRef> {
        Some(AttemptRef { task: self.assignment.task.clone(), token: self.assignment.token })
    }
}

fn is_superseded(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &ClientError| error.code() == Code::FailedPrecondition)
}
