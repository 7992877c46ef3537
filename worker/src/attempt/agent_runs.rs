//! What passes between a running agent and the cluster: its spend, and its waits.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};
use gateraft_proto::report_limits::REASON_BYTES;
use gateraft_proto::v1::*;
use tokio::sync::watch;
use tokio::time::sleep;

use super::Step;
use crate::findings::shorten;
use crate::{AgentEnd, Bench, Job};

const SPEND_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_RATE_LIMIT_WAIT: Duration = Duration::from_secs(5);
const LONGEST_RATE_LIMIT_WAIT: Duration = Duration::from_secs(10 * 60);
/// Longer than a plan's five-hour window. A spent quota can look just like a rate limit.
const RATE_LIMIT_PATIENCE: Duration = Duration::from_secs(6 * 60 * 60);

/// One for each attempt, however many agents it runs.
pub struct Liaison<'a> {
    step: &'a Step,
    budget_micros: Option<u64>,
    spend: watch::Sender<Spend>,
    last_wait: AtomicU32,
    /// Of the present job, over all its runs.
    iterations: AtomicU32,
    is_waiting: AtomicBool,
}

#[derive(Clone, Copy, Default)]
struct Spend {
    earlier_runs: u64,
    total: u64,
    /// Whether some run has ended without giving its whole cost.
    has_gap: bool,
    has_reviewed: bool,
}

impl<'a> Liaison<'a> {
    pub(super) fn new(step: &'a Step, budget: Option<Budget>) -> Self {
        let budget_micros = match budget.and_then(|budget| budget.limit) {
            Some(budget::Limit::Unlimited(_)) => None,
            Some(budget::Limit::Micros(micros)) => Some(micros),
            None => Some(0),
        };
        let spend = watch::Sender::default();
        Self {
            step,
            budget_micros,
            spend,
            last_wait: 0.into(),
            iterations: 0.into(),
            is_waiting: false.into(),
        }
    }

    /// `None` if it is unlimited.
    pub fn budget_left(&self) -> Option<u64> {
        self.budget_micros.map(|budget| budget.saturating_sub(self.spent()))
    }

    /// By all the attempt's runs.
    pub fn spent(&self) -> u64 {
        self.spend.borrow().total
    }

    /// Takes what the present run has cost so far. The highest figure counts.
    pub fn note_cost(&self, micros: u64) {
        self.spend.send_if_modified(|spend| {
            let total = spend.total.max(spend.earlier_runs.saturating_add(micros));
            std::mem::replace(&mut spend.total, total) != total
        });
    }

    /// Returns its number.
    pub(crate) fn count_iteration(&self) -> u32 {
        self.iterations.fetch_add(1, Relaxed) + 1
    }

    /// Suspends the step until a person allows or denies.
    pub async fn ask(&self, job: Job<'_>, request: String) -> Result<bool> {
        let wait = self.open_wait(job);
        let request = AskPermissionRequest { wait, request: shorten(request, REASON_BYTES) };
        loop {
            if let Some(allowed) = self.step.client.ask_permission(request.clone()).await?.allowed {
                self.is_waiting.store(false, Relaxed);
                return Ok(allowed);
            }
        }
    }

    /// Runs an agent, again after each rate limit, in the worktree as it has left it.
    pub(super) async fn run(&self, bench: &mut dyn Bench, job: Job<'_>) -> Result<AgentEnd> {
        self.iterations.store(0, Relaxed);
        let (mut wait, mut waited) = (FIRST_RATE_LIMIT_WAIT, Duration::ZERO);
        loop {
            let reason = match self.run_once(bench, job).await? {
                AgentEnd::RateLimited(reason) if waited < RATE_LIMIT_PATIENCE => reason,
                end => return Ok(end),
            };
            bench.note(&format!("rate limited; the agent starts again in {} s", wait.as_secs()));
            let request = RecordRateLimitRequest {
                wait: self.open_wait(job),
                reason: shorten(reason, REASON_BYTES),
                wait_ms: wait.as_millis() as u64,
            };
            self.step.ask(self.step.client.record_rate_limit(request)).await?;
            self.step.stop.run_until_cancelled(sleep(wait)).await.context("stopped")?;
            self.close_wait().await?;
            (waited, wait) = (waited + wait, (wait * 2).min(LONGEST_RATE_LIMIT_WAIT));
        }
    }

    /// The attempt's last word on what it has cost. A gate without a reviewer has none.
    pub(super) async fn settle(&self, is_dev: bool) {
        let Spend { total, has_gap, has_reviewed, .. } = *self.spend.borrow();
        if has_reviewed || is_dev && (total > 0 || !has_gap) {
            self.step.report_spend(total, has_gap).await;
        }
    }

    async fn run_once(&self, bench: &mut dyn Bench, job: Job<'_>) -> Result<AgentEnd> {
        if self.budget_left() == Some(0) {
            return Ok(AgentEnd::OverBudget);
        }
        let mut changes = self.spend.subscribe();
        if let Job::Review(..) = job {
            // This report tells the cluster that the gate has a cost, should no other follow.
            self.spend.send_modify(|spend| spend.has_reviewed = true);
        }
        let reporting = async {
            loop {
                changes.changed().await.ok();
                self.step.report_spend(self.spent(), true).await;
                sleep(SPEND_INTERVAL).await;
            }
        };
        let run = tokio::select! {
            biased;
            run = bench.run_agent(job, self) => run,
            never = reporting => { let never: Infallible = never; match never {} }
        };
        self.spend.send_modify(|spend| {
            (spend.earlier_runs, spend.has_gap) =
                (spend.total, spend.has_gap || !run.cost_is_known);
        });
        self.close_wait().await?;
        Ok(run.end)
    }

    fn open_wait(&self, job: Job) -> Option<WaitRef> {
        self.is_waiting.store(true, Relaxed);
        let number = self.last_wait.fetch_add(1, Relaxed) + 1;
        let check = job.check().map(|check| check.name.clone());
        Some(WaitRef { attempt: self.step.attempt(), number, check })
    }

    async fn close_wait(&self) -> Result<()> {
        if self.is_waiting.swap(false, Relaxed) {
            let number = self.last_wait.load(Relaxed);
            let wait = Some(WaitRef { attempt: self.step.attempt(), number, check: None });
            self.step.ask(self.step.client.end_wait(EndWaitRequest { wait })).await?;
        }
        Ok(())
    }
}
