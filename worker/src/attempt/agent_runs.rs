//! Running an attempt's agents within its budget, and telling the cluster what they spend and when
//! they wait.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use gateraft_guards::guard;
use gateraft_proto::money;
use gateraft_proto::report_limits::REASON_BYTES;
use gateraft_proto::v1::*;
use tokio::sync::watch;
use tokio::time::sleep;

use super::Attempt;
use crate::output::text::shorten;
use crate::{AgentEnd, AgentJob, AgentReporter, Workspace};

const SPEND_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_OUTAGE_WAIT: Duration = Duration::from_secs(5);
const LONGEST_OUTAGE_WAIT: Duration = Duration::from_secs(10 * 60);
/// How long an attempt that keeps its slot waits for a provider in all. That is longer than a
/// subscription's five-hour window, but not endless, since a spent quota can look like a rate limit.
const TOTAL_OUTAGE_WAIT: Duration = Duration::from_secs(6 * 60 * 60);

/// All the runs of agents in one attempt, which share a budget.
pub(super) struct AgentRuns<'a> {
    attempt: &'a Attempt,
    /// What the attempt may cost in all. `None` is no limit.
    budget_micros: watch::Sender<Option<u64>>,
    spend: watch::Sender<Spend>,
    /// The number of the attempt's last wait, for a person or for a provider.
    last_wait: AtomicU32,
    /// The iterations of the present agent, over all its runs.
    iterations: AtomicU32,
    is_waiting: AtomicBool,
}

/// What an attempt's agents have cost, in millionths of a dollar.
#[derive(Clone, Copy, Default)]
struct Spend {
    earlier_runs: u64,
    total: u64,
    /// Whether some run has ended without giving its whole cost.
    has_gap: bool,
    has_reviewed: bool,
}

fn micros_of(budget: Budget) -> Option<u64> {
    match budget.limit {
        Some(budget::Limit::Unlimited(_)) => None,
        Some(budget::Limit::Micros(micros)) => Some(micros),
        None => Some(0),
    }
}

impl<'a> AgentRuns<'a> {
    pub(super) fn new(attempt: &'a Attempt, budget: Option<Budget>) -> Self {
        let budget_micros = watch::Sender::new(micros_of(budget.unwrap_or_default()));
        let spend = watch::Sender::default();
        Self {
            attempt,
            budget_micros,
            spend,
            last_wait: 0.into(),
            iterations: 0.into(),
            is_waiting: false.into(),
        }
    }

    /// Runs an agent to its end. If its provider fails, it waits and runs the agent again on the
    /// files that it left. With `may_leave`, it does so only once and briefly, and the cluster does
    /// the rest of the waiting, for which no slot is held.
    pub(super) async fn run(
        &self,
        workspace: &mut dyn Workspace,
        job: AgentJob<'_>,
        may_leave: bool,
    ) -> Result<AgentEnd> {
        self.iterations.store(0, Relaxed);
        let patience = match may_leave && self.attempt.assignment.keeps_work {
            true => FIRST_OUTAGE_WAIT,
            false => TOTAL_OUTAGE_WAIT,
        };
        let (mut usual, mut waited) = (FIRST_OUTAGE_WAIT, Duration::ZERO);
        loop {
            let budget_at_start = *self.budget_micros.borrow();
            let outage = match self.run_once(workspace, job).await? {
                // An agent that was told its budget stops itself there, whatever has become of it.
                AgentEnd::OverBudget if self.has_more_than(budget_at_start).await => {
                    workspace.note("the budget has been raised, so the agent goes on");
                    continue;
                }
                AgentEnd::Outage(outage) => outage,
                end => return Ok(end),
            };
            let wait = outage.retry_after.map_or(usual, |named| named.max(FIRST_OUTAGE_WAIT));
            if waited + wait > patience {
                return Ok(AgentEnd::Outage(outage));
            }
            let seconds = wait.as_secs();
            workspace.note(&format!("rate limited or out; the agent starts again in {seconds} s"));
            let request = RecordRateLimitRequest {
                wait: self.open_wait(job),
                reason: shorten(outage.reason, REASON_BYTES),
                wait_ms: wait.as_millis() as u64,
            };
            self.attempt.unless_stopped(self.attempt.client.record_rate_limit(request)).await?;
            self.attempt.stop.run_until_cancelled(sleep(wait)).await.context("stopped")?;
            self.close_wait().await?;
            (waited, usual) = (waited + wait, (usual * 2).min(LONGEST_OUTAGE_WAIT));
        }
    }

    /// Reports what the attempt has cost in all. A gate that ran no reviewer reports nothing.
    pub(super) async fn report_final_spend(&self, is_dev: bool) {
        let Spend { total, has_gap, has_reviewed, .. } = *self.spend.borrow();
        if (has_reviewed || is_dev && (total > 0 || !has_gap)) && guard!("final-spend") {
            self.attempt.report_spend(total, has_gap).await;
        }
    }

    /// Reports the spend so far, and learns what the budget is by now.
    async fn report_partial_spend(&self) {
        let budget = self.attempt.report_spend(self.spent(), true).await;
        if let Some(budget) = budget.filter(|_| guard!("new-budget-reaches-the-run")) {
            self.budget_micros.send_replace(micros_of(budget));
        }
    }

    /// Whether the budget has been raised above this one, and has something left.
    async fn has_more_than(&self, earlier: Option<u64>) -> bool {
        if self.spent() > 0 {
            self.report_partial_spend().await;
        }
        let present = self.budget_micros.borrow().unwrap_or(u64::MAX);
        earlier.is_some_and(|earlier| present > earlier.max(self.spent()))
    }

    async fn run_once(&self, workspace: &mut dyn Workspace, job: AgentJob<'_>) -> Result<AgentEnd> {
        if self.budget_left() == Some(0) && guard!("run-needs-money") {
            return Ok(AgentEnd::OverBudget);
        }
        let mut changes = self.spend.subscribe();
        if let AgentJob::Review(..) = job {
            // This causes a first report, so that the cluster knows that the gate has a cost even
            // if no other follows.
            self.spend.send_modify(|spend| spend.has_reviewed = true);
        }
        let reporting = async {
            loop {
                changes.changed().await.ok();
                self.report_partial_spend().await;
                sleep(SPEND_INTERVAL).await;
            }
        };
        let run = tokio::select! {
            biased;
            run = workspace.run_agent(job, self) => run,
            never = reporting => { let never: Infallible = never; match never {} }
        };
        if !run.cost_is_known && guard!("unknown-cost-counts") {
            self.assume_cost(workspace);
        }
        self.spend.send_modify(|spend| {
            (spend.earlier_runs, spend.has_gap) =
                (spend.total, spend.has_gap || !run.cost_is_known);
        });
        self.close_wait().await?;
        Ok(run.end)
    }

    /// Counts the run that has just ended as the assumed cost, unless it has reported more.
    fn assume_cost(&self, workspace: &mut dyn Workspace) {
        let assumed = self.attempt.assignment.assumed_cost_micros;
        self.note_cost(assumed);
        let assumed = money::usd(assumed);
        workspace.note(&format!("the run's cost is unknown, so it counts as at least {assumed}"));
    }

    fn open_wait(&self, job: AgentJob) -> Option<WaitRef> {
        self.is_waiting.store(true, Relaxed);
        let number = self.last_wait.fetch_add(1, Relaxed) + 1;
        let check = job.check().map(|check| check.name.clone());
        Some(WaitRef { attempt: self.attempt.attempt_ref(), number, check })
    }

    async fn close_wait(&self) -> Result<()> {
        if self.is_waiting.swap(false, Relaxed) {
            let number = self.last_wait.load(Relaxed);
            let wait = Some(WaitRef { attempt: self.attempt.attempt_ref(), number, check: None });
            self.attempt
                .unless_stopped(self.attempt.client.end_wait(EndWaitRequest { wait }))
                .await?;
        }
        Ok(())
    }
}

#[async_trait]
impl AgentReporter for AgentRuns<'_> {
    fn budget_left(&self) -> Option<u64> {
        (*self.budget_micros.borrow()).map(|budget| budget.saturating_sub(self.spent()))
    }

    fn spent(&self) -> u64 {
        self.spend.borrow().total
    }

    fn note_cost(&self, micros: u64) {
        self.spend.send_if_modified(|spend| {
            let total = spend.total.max(spend.earlier_runs.saturating_add(micros));
            std::mem::replace(&mut spend.total, total) != total
        });
    }

    fn count_iteration(&self) -> u32 {
        self.iterations.fetch_add(1, Relaxed) + 1
    }

    async fn ask_permission(&self, job: AgentJob<'_>, request: String) -> Result<bool> {
        let wait = self.open_wait(job);
        let request = AskPermissionRequest { wait, request: shorten(request, REASON_BYTES) };
        loop {
            if let Some(allowed) =
                self.attempt.client.ask_permission(request.clone()).await?.allowed
            {
                self.is_waiting.store(false, Relaxed);
                return Ok(allowed);
            }
        }
    }
}
