//! What a task waits for.

mod display;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use crate::{
    Abilities, AgentOrigin, Block, BlockOrigin, BranchName, Candidate, Capability, CheckName,
    DevAgent, GateName, GateStep, Labels, ModuleName, Money, PermissionId, Phase, ProjectId,
    Service, State, Status, StepKind, StepState, Suspension, SuspensionCause, Task, TaskEventKind,
    TaskKey, Timestamp, WorkerName,
};

/// The most tasks that are looked at, in the search for the one that holds up a chain of
/// dependencies.
const DEPENDENCIES_SEARCHED: usize = 10_000;

/// Why a task is not moving. It is worked out on request, and never stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaitReason {
    /// Another task. `on` is a task anywhere up the chain that needs a person, or else a direct
    /// dependency.
    Dependency {
        on: TaskKey,
        status: Status,
        /// Whether that task's approval is enough.
        stacks: bool,
    },
    FreeAgent(ModuleName),
    /// A person, to rearm a module that has no working agent. `crash` is the last crash's reason,
    /// if crashes stopped the module.
    Rearm {
        project: ProjectId,
        module: ModuleName,
        crash: Option<String>,
    },
    /// A person, because the config no longer has the task's module.
    MissingModule(TaskKey, ModuleName),
    /// A person, to resume the paused project.
    Resume(ProjectId),
    ClusterResume,
    /// The next day, because the project has spent its daily budget.
    NextDay {
        spent: Money,
    },
    /// Its turn to merge. `after` is first in the merge line.
    MergeTurn {
        after: TaskKey,
        status: Status,
    },
    /// A candidate of its merge line, which `waits` for something in turn.
    Candidate {
        candidate: Candidate,
        /// Whether the candidate has the task's change, and is not just ahead of it.
        holds_it: bool,
        waits: Box<WaitReason>,
    },
    /// The step that adds changes to the chain of its merge line, which waits for this.
    CandidateBuild(Box<WaitReason>),
    /// A free slot on a worker with these labels.
    FreeWorker(StepKind, Labels),
    /// A worker with these labels, of which there is none.
    AbleWorker(TaskKey, StepKind, Labels),
    /// A worker with these capabilities. Of the workers that have the labels, the closest lacks
    /// them.
    CapableWorker(StepKind, Vec<Capability>),
    /// A person's answer to a permission request, from this check or else from the dev agent.
    Approval(PermissionId, Option<CheckName>),
    /// The end of a model's rate limit.
    RateLimit {
        step: StepKind,
        wait_ms: u64,
    },
    /// The time at which a service that is out is tried again.
    Outage {
        service: Service,
        reason: Arc<str>,
        until: Timestamp,
    },
    /// The worker that has the only copy of the agent's work.
    Holder(TaskKey, WorkerName),
    /// The end of the delay before the step's next try.
    Retry {
        step: StepKind,
        at: Timestamp,
        delay_ms: u64,
    },
    /// The forge, which has put the step off for this reason.
    Forge(StepKind, String),
    /// The forge's merge queue, which holds the pull request at this URL.
    ForgeQueue(String),
    /// A person, to read what was pushed to the fork of the pull request at this URL.
    ForkPush(TaskKey, String),
    /// A person, to merge the pull request at this URL. The flag says that a merge has already
    /// failed.
    Review(TaskKey, String, bool),
    /// A person, to push changes that no agent can make to the pull request at this URL.
    Push(String),
    /// The result of the running step. `outage` is what the remote said last, if it was out and no
    /// step has got through since.
    Result {
        step: StepKind,
        worker: WorkerName,
        check: Option<CheckName>,
        outage: Option<Arc<str>>,
    },
    /// A person, to merge the approved task.
    Merge(TaskKey),
    /// A person, to merge this task, which the approved one stands on. The flag says that the approved
    /// one then follows by itself.
    MergeBelow(TaskKey, bool),
    /// A person, to judge this many concerns of the approved task.
    Concerns(TaskKey, usize),
    /// The base, which fails these checks by itself. `mender` is the task that is to mend that.
    GreenBase {
        task: TaskKey,
        base: BranchName,
        checks: Vec<CheckName>,
        mender: Option<(TaskKey, Status)>,
        /// Whether a worker is able to see the base move.
        is_watched: bool,
    },
    /// A person, because the approved commit is its own base, so the gates had no change to judge.
    NothingToMerge(TaskKey),
    /// A person, to make the changes that this gate asked for.
    Correction(TaskKey, GateName),
    Unblock(TaskKey, BlockOrigin),
    /// A person, to start a task whose budget was raised after it had blocked for that.
    UnblockWithMoney(TaskKey),
    /// A person, because the remote refused finished work.
    AcceptedPush(TaskKey),
    /// A person, who may have pushed to this branch the changes that they asked for.
    UnblockOrUpdate(TaskKey, BlockOrigin, BranchName),
    /// A person, to answer the agent's question.
    Answer(TaskKey),
    /// A person, to allow more corrections or to push a fix to the pull request at this URL.
    UnblockOrPush(TaskKey, String),
    /// A person, because the task was blocked before its branch could be pinned.
    UsableBranch(TaskKey),
    /// A person, because the commit is approved and its merge did not go through.
    AnotherWayIn(TaskKey),
    /// A person, because it is not known whether the commit has landed.
    MergeOutcome(TaskKey),
    /// Nothing, because the task is done or cancelled.
    Nothing,
}

impl State {
    pub fn wait_reason(&self, task: &Task) -> WaitReason {
        let key = task.key.clone();
        let url = task.pull_request().map(|found| found.url.clone());
        match &task.phase {
            Phase::Backlog => {
                self.most_stuck_dependency(task).map_or(WaitReason::Nothing, |(on, status)| {
                    WaitReason::Dependency { on: on.clone(), status, stacks: self.stacks(task) }
                })
            }
            Phase::Active(step) => self.wait_for_step(task, step.kind.clone(), step.state),
            Phase::AwaitingBase(wait) => self.wait_for_base(task, wait),
            Phase::AwaitingUser if let count @ 1.. = task.concerns().len() => {
                WaitReason::Concerns(key, count)
            }
            Phase::AwaitingUser if task.changes_nothing() => WaitReason::NothingToMerge(key),
            Phase::AwaitingUser if let Some(below) = self.dependency_out_of_line(task) => {
                WaitReason::MergeBelow(below.clone(), task.has_early_merge())
            }
            Phase::AwaitingUser if let Some(url) = url => WaitReason::Review(key, url, false),
            Phase::AwaitingUser => WaitReason::Merge(key),
            Phase::ChangesRequested(_) if let Some(url) = url => WaitReason::Push(url),
            Phase::ChangesRequested(gate) => WaitReason::Correction(key, gate.clone()),
            Phase::Blocked(_) if task.landing.is_some() => WaitReason::MergeOutcome(key),
            Phase::Blocked(Block { origin: BlockOrigin::Question, .. }) => WaitReason::Answer(key),
            Phase::Blocked(_) if task.awaits_fork_consent() => {
                WaitReason::ForkPush(key, url.unwrap_or_default())
            }
            Phase::Blocked(_) if task.is_mergeable() => match url {
                Some(url) => WaitReason::Review(key, url, true),
                None => WaitReason::AnotherWayIn(key),
            },
            Phase::Blocked(Block { origin: BlockOrigin::Gate, .. }) if let Some(url) = url => {
                WaitReason::UnblockOrPush(key, url)
            }
            Phase::Blocked(_)
                if task.source_branch.is_some() && task.revision.is_none() && url.is_none() =>
            {
                WaitReason::UsableBranch(key)
            }
            Phase::Blocked(_) if task.holds_finished_work() => WaitReason::AcceptedPush(key),
            Phase::Blocked(block)
                if task.has_open_request()
                    && let Some(branch) =
                        task.pull_request().and_then(|found| found.branch.clone()) =>
            {
                WaitReason::UnblockOrUpdate(key, block.origin, branch)
            }
            Phase::Blocked(block) if block.origin == BlockOrigin::Budget && has_new_money(task) => {
                WaitReason::UnblockWithMoney(key)
            }
            Phase::Blocked(block) => WaitReason::Unblock(key, block.origin),
            Phase::Done | Phase::Cancelled => WaitReason::Nothing,
        }
    }

    /// The dependency, direct or not, that most needs attention: a cancelled one, then one that
    /// needs a person, then the nearest.
    fn most_stuck_dependency<'a>(&'a self, task: &'a Task) -> Option<(&'a TaskKey, Status)> {
        let rank = |(_, status): &(_, Status)| match status {
            Status::Cancelled => 0,
            Status::Blocked | Status::ChangesRequested => 1,
            _ => 2,
        };
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        let mut unvisited = VecDeque::from([task]);
        while let Some(task) = unvisited.pop_front().filter(|_| found.len() < DEPENDENCIES_SEARCHED)
        {
            for (key, next) in self.unmet_dependencies(task).filter(|(key, _)| seen.insert(*key)) {
                found.push((key, next.status()));
                unvisited.extend(next.plain().filter(|next| next.phase == Phase::Backlog));
            }
        }
        found.into_iter().min_by_key(rank)
    }

    pub(crate) fn wait_for_agent(&self, task: &Task) -> WaitReason {
        let (project, module) = (&self.projects[&task.key.project], task.module.clone());
        if !project.current().has_module(&module) {
            return WaitReason::MissingModule(task.key.clone(), module);
        }
        let stays = |row: &DevAgent| !row.is_halted() && row.origin != AgentOrigin::Retiring;
        if project.agents_of(&module).any(|(_, row)| stays(row)) {
            return WaitReason::FreeAgent(module);
        }
        let crashes = project.crashes.get(&module).filter(|crashes| crashes.stop_the_module());
        let crash = crashes.map(|crashes| crashes.last_reason.clone());
        WaitReason::Rearm { project: task.key.project.clone(), module, crash }
    }

    fn wait_for_worker(&self, task: &Task, step: StepKind) -> WaitReason {
        if let Some(holder) = self.holder_of(task) {
            return WaitReason::Holder(task.key.clone(), holder.clone());
        }
        let Abilities { labels, capabilities } = self.needs_of_step(task);
        let labelled = self.workers().filter(|it| !it.draining && labels.is_subset(&it.labels));
        let lacks = labelled.map(|it| Vec::from_iter(it.capabilities().lacking(&capabilities)));
        let mut least: Option<Vec<_>> = None;
        for lacking in lacks {
            if lacking.is_empty() {
                return WaitReason::FreeWorker(step, labels);
            }
            least = least.filter(|least| least.len() <= lacking.len()).or(Some(lacking));
        }
        match least {
            Some(lacking) => {
                WaitReason::CapableWorker(step, lacking.into_iter().cloned().collect())
            }
            None if labels.is_empty() => WaitReason::FreeWorker(step, labels),
            None => WaitReason::AbleWorker(task.key.clone(), step, labels),
        }
    }

    fn wait_for_step(&self, task: &Task, step: StepKind, state: StepState) -> WaitReason {
        match state {
            StepState::Delayed { .. }
                if let Some(TaskEventKind::Postponed { reason, .. }) =
                    task.events.back().map(|event| &event.kind) =>
            {
                WaitReason::Forge(step, reason.clone())
            }
            StepState::Delayed { since, delay_ms, .. } => WaitReason::Retry {
                step,
                at: Timestamp(since.0.saturating_add(delay_ms)),
                delay_ms,
            },
            StepState::Queued => {
                self.held_back_by(task).unwrap_or_else(|| self.wait_for_worker(task, step))
            }
            StepState::Running(attempt_id) => {
                let running = &self.registry[&attempt_id];
                let check = match self.gate_state(&task.key).map(|row| &row.step) {
                    Some(GateStep::InProgress { subagent, .. }) => subagent.clone(),
                    _ => None,
                };
                match running.suspension() {
                    Some(Suspension { cause: SuspensionCause::Permission(_), check, .. }) => {
                        let id = PermissionId {
                            attempt: attempt_id.sequence,
                            number: running.last_suspension.number,
                        };
                        WaitReason::Approval(id, check.clone())
                    }
                    Some(&Suspension {
                        cause: SuspensionCause::RateLimit { wait_ms, .. }, ..
                    }) => WaitReason::RateLimit { step, wait_ms },
                    None => {
                        let outage = self.outages.get(&(task.key.project.clone(), Service::Remote));
                        let outage = outage.map(|outage| outage.reason.clone());
                        WaitReason::Result {
                            step,
                            worker: running.worker.name.clone(),
                            check,
                            outage,
                        }
                    }
                }
            }
        }
    }
}

/// Whether an edit since the task's last block has left it with money to spend.
fn has_new_money(task: &Task) -> bool {
    let events = task.events.iter().rev().map(|event| &event.kind);
    let mut since = events.take_while(|it| !matches!(it, TaskEventKind::Blocked(_)));
    let sets_budget = |it: &TaskEventKind| matches!(it, TaskEventKind::Edited { fields, .. } if fields.contains(&crate::TaskField::Budget));
    since.any(sets_budget) && !task.budget_is_spent()
}
