//! What a task waits for, in words that tell a person what to do.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;

use crate::{
    ApprovalId, Block, CheckName, DevAgent, EventKind, GateName, GateStep, Labels, ModuleName,
    Money, Origin, Phase, Place, ProjectId, State, Status, StepKind, Suspension, Task, TaskKey,
    Tenure, Timestamp, WaitCause, WorkerName, limits,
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
                let labels = self.labels_needed(task);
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

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let command = |verb: &str, key: &TaskKey, flags: &str| {
            format!("`gateraft task {verb} {} {}{flags}`", key.project, key.task)
        };
        let flags = |labels: &Labels| {
            labels.iter().map(|label| format!("--label {label}")).collect::<Vec<_>>().join(" ")
        };
        match self {
            Self::Dependency { on, status: Status::Cancelled } => write!(
                f,
                "task {}, which was cancelled; cancel this task, and submit it under a new id without that one",
                on.task
            ),
            Self::Dependency {
                on,
                status: status @ (Status::Blocked | Status::ChangesRequested),
            } => {
                write!(
                    f,
                    "task {}, which is {status} and needs a person; see {}",
                    on.task,
                    command("show", on, "")
                )
            }
            Self::Dependency { on, status } => {
                write!(f, "task {} to be done; it is {status}", on.task)
            }
            Self::FreeAgent(module) => write!(f, "a free agent of the module {module}"),
            Self::Rearm { project, module, crash } => {
                write!(f, "a person to mend the cause and run `gateraft agent rearm {project}`: ")?;
                match crash {
                    Some(reason) => write!(
                        f,
                        "agents of the module {module} crashed {} times in a row ({reason})",
                        limits::CRASHES_IN_A_ROW
                    ),
                    None => write!(
                        f,
                        "each agent of the module {module} has halted after {} blocked tasks in a row",
                        limits::BLOCKS_IN_A_ROW
                    ),
                }
            }
            Self::MissingModule(key, module) => write!(
                f,
                "a person to name the module {module} in the project's [agent] again, or to run {}",
                command("retry", key, "")
            ),
            Self::Resume(project) => {
                write!(
                    f,
                    "a person to run `gateraft project resume {project}`: the project is paused"
                )
            }
            Self::ClusterResume => {
                f.write_str("a person to run `gateraft cluster resume`: the cluster is paused")
            }
            Self::NextDay { spent } => write!(
                f,
                "midnight UTC, or a higher daily_budget_usd: the project has spent {spent} today"
            ),
            Self::MergeTurn { after, status } => {
                write!(f, "its turn to merge; {after} is first in line, and is {status}")
            }
            Self::FreeWorker(step, labels) if labels.is_empty() => {
                write!(f, "a worker with a free slot, to {step}")
            }
            Self::FreeWorker(step, labels) => {
                write!(f, "a worker with a free slot and `{}`, to {step}", flags(labels))
            }
            Self::AbleWorker(key, step, labels) => write!(
                f,
                "a worker started with `{}`, to {step}: there is none; if the project's labels are wrong, apply it again and run {}",
                flags(labels),
                command("retry", key, "")
            ),
            Self::Approval(id, check) => {
                let who = check.as_ref().map_or("the agent".into(), |c| format!("the check {c}"));
                write!(
                    f,
                    "a person to run `gateraft approval allow {id}` or `deny`: {who} is suspended; see `gateraft approval list`"
                )
            }
            Self::RateLimit { step, wait_ms } => {
                write!(f, "the model's rate limit; {step} goes on after {} s", wait_ms / 1000)
            }
            Self::Retry { step, delay_ms, .. } => {
                write!(f, "a new try of {step}, {} s after the last", delay_ms / 1000)
            }
            Self::GitHub(step, reason) => write!(f, "GitHub, to {step}: {reason}"),
            Self::Review(key, url, false) => write!(
                f,
                "a person to review {url}, and to merge it there or with {}",
                command("merge", key, "")
            ),
            Self::Review(key, url, true) => write!(
                f,
                "a person to merge {url} there, or to mend the cause and run {}",
                command("merge", key, "")
            ),
            Self::Push(url) => write!(f, "a person to push the changes to {url}"),
            Self::UnblockOrPush(key, url) => write!(
                f,
                "a person to allow more corrections with {}, to push a fix to {url} or, if the base or the check was at fault, to run {}",
                command("unblock", key, ""),
                command("retry", key, "")
            ),
            Self::Result { step, worker, check: None } => write!(f, "{step} on worker {worker}"),
            Self::Result { step, worker, check: Some(check) } => {
                write!(f, "{step} on worker {worker}, in the check {check}")
            }
            Self::Merge(key) => write!(
                f,
                "a person to review the branch {}, and run {} or {}",
                key.task.branch(),
                command("merge", key, ""),
                command("request-changes", key, " --comment TEXT")
            ),
            Self::AnotherWayIn(key) => write!(
                f,
                "a person to merge the branch {} by hand and run {}, or to mend the cause and run {} (`retry`, if the project's base or gates have changed)",
                key.task.branch(),
                command("done", key, ""),
                command("merge", key, "")
            ),
            Self::MergeOutcome(key) => write!(
                f,
                "a person to mend the cause and run {}, which finds out whether the merge went through, or to look and run {}",
                command("merge", key, ""),
                command("done", key, "")
            ),
            Self::NothingToMerge(key) => write!(
                f,
                "a person to look: the base branch already holds this commit, so the gates saw NO CHANGE; check the branch and `base`, or run {}",
                command("done", key, "")
            ),
            Self::UsableBranch(key) => write!(
                f,
                "a person to name the right branch with {}, or to mend the cause and run {}",
                command("update", key, " --branch NAME"),
                command("unblock", key, "")
            ),
            Self::Correction(key, gate) => {
                match gate {
                    _ if *gate == GateName::merge() => {
                        f.write_str("a person to resolve the conflict with the base")
                    }
                    _ if *gate == GateName::user() => {
                        f.write_str("a person to make the requested changes")
                    }
                    _ => write!(f, "a person to make the changes that {gate} asked for"),
                }?;
                write!(f, ", and then run {}", command("update", key, " --branch NAME"))
            }
            Self::Unblock(key, Origin::Budget) => write!(
                f,
                "a person to raise the budget with {}",
                command("unblock", key, " --budget-usd N")
            ),
            Self::Unblock(key, Origin::Gate) => write!(
                f,
                "a person to allow more corrections with {}, to supply a fix with {} or, if the base or the check was at fault, to run {}",
                command("unblock", key, ""),
                command("update", key, " --branch NAME"),
                command("retry", key, "")
            ),
            Self::Unblock(key, _) => {
                write!(
                    f,
                    "a person to mend the cause, and then run {}",
                    command("unblock", key, "")
                )
            }
            Self::Nothing => f.write_str("nothing"),
        }
    }
}
