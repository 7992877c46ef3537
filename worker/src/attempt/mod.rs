//! One attempt at a step, from its assignment until its result is reported. `steps/` says what each
//! kind of step does. Nothing here runs git or a command: that goes through the traits of `host/`.

mod agent_runs;
pub(crate) mod ref_cleanup;
mod result;
pub(crate) mod save_requests;
mod steps;
mod stream_calls;
pub(crate) mod table;
mod turns;

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use gateraft_proto::v1::*;
use gateraft_proto::{Client, ClientError, RetryFor};
use tokio_util::sync::CancellationToken;
use tonic::Code;

use self::save_requests::SaveRequests;
use self::stream_calls::StreamCalls;
use self::turns::Turns;
use crate::Host;

/// A callback that gets the name of each check as it starts, and `None` after the last.
type OnCheck = Box<dyn Fn(Option<&str>) + Send + Sync>;

pub(crate) struct Attempt {
    pub assignment: Box<Assignment>,
    /// A client that never gives up, so that a result is held through any outage.
    pub client: Client,
    pub stream_calls: StreamCalls,
    /// Cancelled when the attempt is revoked, or the worker stops.
    pub stop: CancellationToken,
    pub on_check: OnCheck,
    save_requests: SaveRequests,
    turns: Turns,
}

impl Attempt {
    pub async fn run(self, host: &dyn Host) {
        tracing::info!("started");
        let mut workspace = match host.open(&self.assignment, self.stop.clone()).await {
            Ok(workspace) => workspace,
            Err(error) => {
                if let Some(assignment::Step::Dev(_)) = self.assignment.step {
                    self.report_spend(0, false).await;
                }
                result::report(&self, Err(error), &mut |_| {}).await;
                return;
            }
        };
        // The cluster waits for as long as this worker lives, so even a bug must end in a report.
        let work = AssertUnwindSafe(steps::run(&self, &mut *workspace, host)).catch_unwind().await;
        let result = work.unwrap_or_else(|_| Err(anyhow!("the worker met a bug; see its log")));
        workspace.leave_worktree().await;
        let was_refused = result::report(&self, result, &mut |line| workspace.note(line)).await;
        workspace.close().await;
        Box::pin(self.delete_refs(host, was_refused)).await;
    }

    /// Deletes the released refs that this worker has copies of. If the attempt's result was refused,
    /// its own ref goes from the remote too, since it may have pushed that after the last sweep.
    async fn delete_refs(&self, host: &dyn Host, was_refused: bool) {
        let Assignment { task: Some(task), workspace: Some(settings), attempt_ref, .. } =
            &*self.assignment
        else {
            return;
        };
        let client = self.client.retrying(RetryFor::Time(Duration::ZERO));
        let forgotten =
            ref_cleanup::forget_released_refs(&client, host, &task.project, &settings.base);
        if let Err(error) = forgotten.await {
            tracing::debug!("the copies of refs stay until the next attempt: {error:#}");
        }
        if !was_refused {
            return;
        }
        let sweep = Sweep {
            project: task.project.clone(),
            remote: settings.handoff_repo.clone(),
            earlier_remotes: Vec::new(),
            pattern: attempt_ref.clone(),
        };
        if let Err(error) = ref_cleanup::delete_released_refs(&self.client, host, &sweep).await {
            tracing::warn!("the attempt's ref stays until the next sweep: {error:#}");
        }
    }

    /// Awaits a call, and fails as soon as the attempt is stopped.
    async fn unless_stopped<T, E: Into<anyhow::Error>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        self.stop.run_until_cancelled(call).await.context("stopped")?.map_err(Into::into)
    }

    /// Asks the cluster whether this attempt still owns its step, and fails if it does not.
    async fn confirm(&self) -> Result<()> {
        let request = ConfirmAttemptRequest { attempt: self.attempt_ref() };
        let confirm = async {
            match self.stream_calls.call(call::Request::ConfirmAttempt(request.clone())).await {
                Some(_) => Ok(()),
                None => Box::pin(self.client.confirm_attempt(request)).await.map(drop),
            }
        };
        self.unless_stopped(confirm).await
    }

    /// Returns what the attempt may now cost in all, if the cluster says.
    async fn report_spend(&self, total_micros: u64, partial: bool) -> Option<Budget> {
        let request = RecordSpendRequest { attempt: self.attempt_ref(), total_micros, partial };
        let answer = self.client.record_spend(request).await;
        answer
            .inspect_err(|error| tracing::warn!("the cluster refused the spend: {error}"))
            .ok()?
            .budget
    }

    fn project(&self) -> &str {
        self.assignment.task.as_ref().map_or("", |task| &task.project)
    }

    fn attempt_ref(&self) -> Option<AttemptRef> {
        Some(AttemptRef { task: self.assignment.task.clone(), token: self.assignment.token })
    }
}

/// Whether the error says that the step has been taken from this attempt.
fn is_superseded(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &ClientError| error.code() == Code::FailedPrecondition)
}
