//! What a task waits for.

mod words;

use std::collections::{BTreeSet, VecDeque};

use crate::{
    ApprovalId, Block, CheckName, DevAgent, EventKind, GateName, GateStep, Labels, ModuleName,
    Money, Origin, Phase, Place, ProjectId, State, Status, StepKind, Suspension, Task, TaskKey,
    Tenure, Timestamp, WaitCause, WorkerName,
};

/// How many tasks are looked at for one that holds up a whole chain.
const DEPENDENCIES_SEARCHED: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// `on` is any task further up the chain that needs a person, or else a direct dependency.
    Dependency {
        on: TaskKey,
        status: Status,
    },
    FreeAgent(ModuleName),
    /// The module has no agent left that works. `crash` is the last crash's reason, if that is why.
    Rearm {
        project: ProjectId,
        module: ModuleName,
        crash: Option<String>,
    },
    MissingModule(TaskKey, ModuleName),
    Resume(ProjectId),
    ClusterResume,
    NextDay {
        spent: Money,
    },
    MergeTurn {
        after: TaskKey,
        status: Status,
    },
    FreeWorker(StepKind, Labels),
    /// No worker has these labels.
    AbleWorker(TaskKey, StepKind, Labels),
    Approval(ApprovalId, Option<CheckName>),
    RateLimit {
        step: StepKind,
        wait_ms: u64,
    },
    Retry {
        step: StepKind,
        at: Timestamp,
        delay_ms: u64,
    },
    /// With the reason why the step was put off.
    GitHub(StepKind, String),
    /// An approved task's pull request. The flag says that GitHub has refused to merge it.
    Review(TaskKey, String, bool),
    /// Changes to a pull request that no agent can make.
    Push(String),
    Result {
        step: StepKind,
        worker: WorkerName,
        check: Option<CheckName>,
    },
    Merge(TaskKey),
    /// The approved commit is its own base, so the gates had no change to judge.
    NothingToMerge(TaskKey),
    Correction(TaskKey, GateName),
    Unblock(TaskKey, Origin),
    /// Its corrections are used up, and it has this pull request.
    UnblockOrPush(TaskKey, String),
    /// The task was blocked before its branch could be pinned.
    UsableBranch(TaskKey),
    /// The commit is approved, and its merge did not go through.
    AnotherWayIn(TaskKey),
    /// The commit may or may not have landed.
    MergeOutcome(TaskKey),
    Nothing,
}

impl State {
    pub fn waiting(&self, task: &Task) -> Waiting {
        let key = task.key.clone();
        let url = task.pull_request().map(|found| found.url.clone());
        match &task.phase {
            Phase::Backlog => {
                self.worst_dependency(task).map_or(Waiting::Nothing, |(on, status)| {
                    Waiting::Dependency { on: on.clone(), status }
                })
            }
            Phase::Active(step) => self.waiting_for_step(task, step.kind.clone(), step.place),
            Phase::AwaitingUser if task.changes_nothing() => Waiting::NothingToMerge(key),
            Phase::AwaitingUser if let Some(url) = url => Waiting::Review(key, url, false),
            Phase::ChangesRequested(_) if let Some(url) = url => Waiting::Push(url),
            Phase::AwaitingUser => Waiting::Merge(key),
            Phase::ChangesRequested(gate) => Waiting::Correction(key, gate.clone()),
            Phase::Blocked(_) if task.landing.is_some() => Waiting::MergeOutcome(key),
            Phase::Blocked(_) if task.is_mergeable() => match url {
                Some(url) => Waiting::Review(key, url, true),
                None => Waiting::AnotherWayIn(key),
            },
            Phase::Blocked(Block { origin: Origin::Gate, .. }) if let Some(url) = url => {
                Waiting::UnblockOrPush(key, url)
            }
            Phase::Blocked(_)
                if task.source_branch.is_some() && task.revision.is_none() && url.is_none() =>
            {
                Waiting::UsableBranch(key)
            }
            Phase::Blocked(block) => Waiting::Unblock(key, block.origin),
            Phase::Done | Phase::Cancelled => Waiting::Nothing,
        }
    }

    fn worst_dependency<'a>(&'a self, task: &'a Task) -> Option<(&'a TaskKey, Status)> {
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

    pub(crate) fn waiting_for_agent(&self, task: &Task) -> Waiting {
        let (project, module) = (&self.projects[&task.key.project], task.module.clone());
        if !project.current().has_module(&module) {
            return Waiting::MissingModule(task.key.clone(), module);
        }
        let stays = |row: &DevAgent| !row.is_halted() && row.tenure != Tenure::Retiring;
        if project.agents_of(&module).any(|(_, row)| stays(row)) {
            return Waiting::FreeAgent(module);
        }
        let crashes = project.crashes.get(&module).filter(|crashes| crashes.stop_the_module());
        let crash = crashes.map(|crashes| crashes.last_reason.clone());
        Waiting::Rearm { project: task.key.project.clone(), module, crash }
    }

    fn waiting_for_step(&self, task: &Task, step: StepKind, place: Place) -> Waiting {
        match place {
            Place::Delayed { .. }
                if let Some(EventKind::Postponed { reason, .. }) =
                    task.events.back().map(|event| &event.kind) =>
            {
                Waiting::GitHub(step, reason.clone())
            }
            Place::Delayed { since, delay_ms, .. } => {
                Waiting::Retry { step, at: Timestamp(since.0.saturating_add(delay_ms)), delay_ms }
            }
            Place::Queued => self.hindrance(task).unwrap_or_else(|| {
                let labels = self.labels_to_dispatch(task);
                let mut able = self.workers().filter(|worker| labels.is_subset(&worker.labels));
                match labels.is_empty() || able.any(|worker| !worker.draining) {
                    true => Waiting::FreeWorker(step, labels),
                    false => Waiting::AbleWorker(task.key.clone(), step, labels),
                }
            }),
            Place::Running(token) => {
                let running = &self.registry[&token];
                let check = match self.gate_state(&task.key).map(|row| &row.step) {
                    Some(GateStep::InProgress { subagent, .. }) => subagent.clone(),
                    _ => None,
                };
                match running.suspension() {
                    Some(Suspension { cause: WaitCause::Permission(_), check, .. }) => {
                        let id =
                            ApprovalId { attempt: token.sequence, number: running.wait.number };
                        Waiting::Approval(id, check.clone())
                    }
                    Some(&Suspension { cause: WaitCause::RateLimit { wait_ms, .. }, .. }) => {
                        Waiting::RateLimit { step, wait_ms }
                    }
                    None => Waiting::Result { step, worker: running.worker.name.clone(), check },
                }
            }
        }
    }
}
