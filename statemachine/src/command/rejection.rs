//! The ways in which a command is refused.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{
    Actor, AgentId, ApprovalId, CommitId, ModuleName, Money, ProjectId, RequestId, Status,
    StepKind, TaskId, TaskKey, Token, WebhookName, WorkerName,
};

/// A value that is wrong whatever the state holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct Invalid {
    pub field: String,
    pub cause: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { field: field.into(), cause: cause.into() }
    }

    /// The same fault, under the name that the value has where it came from.
    pub fn at(self, field: impl Into<String>) -> Self {
        Self::new(field, self.cause)
    }

    /// The same fault, as part of something larger.
    pub fn within(self, path: &str) -> Self {
        Self::new(format!("{path}.{}", self.field), self.cause)
    }

    pub(crate) fn unless_within(field: &str, bytes: usize, max_bytes: usize) -> Result<(), Self> {
        if bytes > max_bytes {
            return Err(Self::new(field, format!("is {bytes} bytes; the limit is {max_bytes}")));
        }
        Ok(())
    }

    pub(crate) fn unless_filled(field: &str, text: &str, max_bytes: usize) -> Result<(), Self> {
        Self::unless_within(field, text.len(), max_bytes)?;
        if text.trim().is_empty() {
            return Err(Self::new(field, "must not be empty"));
        }
        if text.contains('\0') {
            return Err(Self::new(field, "must not hold a NUL character"));
        }
        Ok(())
    }

    pub(crate) fn unless_in(
        field: &str,
        value: u32,
        range: RangeInclusive<u32>,
    ) -> Result<(), Self> {
        if range.contains(&value) {
            return Ok(());
        }
        Err(Self::new(
            field,
            format!("is {value}; it must be {} to {}", range.start(), range.end()),
        ))
    }

    pub(crate) fn unless_counted(
        field: &str,
        count: usize,
        things: &str,
        range: RangeInclusive<usize>,
    ) -> Result<(), Self> {
        if range.contains(&count) {
            return Ok(());
        }
        let (least, most) = range.into_inner();
        Err(Self::new(field, format!("has {count} {things}; it must have {least} to {most}")))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Rejection {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("the limit of {limit} {things} is reached")]
    LimitReached { things: String, limit: usize },
    #[error("request id \"{0}\" was used for another request; give each request its own id")]
    RequestIdReused(RequestId),

    #[error("there is no project \"{0}\"; create it with `gateraft project apply`")]
    UnknownProject(ProjectId),
    #[error("project \"{}\" has no task \"{}\"", .0.project, .0.task)]
    UnknownTask(TaskKey),
    #[error("task {0} exists with other content; choose another id")]
    TaskExists(TaskKey),
    #[error(
        "project \"{other}\" has a task \"{task}\" on the same repository, \
         and both would use the branch gateraft/{task}"
    )]
    BranchTaken { task: TaskId, other: ProjectId },
    #[error(
        "project \"{0}\" has no agent to write the change; \
         submit a branch with --branch, or add [agent] to its config"
    )]
    NoAgent(ProjectId),
    #[error("project \"{0}\" has no pull requests; add [github] to its config")]
    NoGitHub(ProjectId),
    #[error(
        "that would overwrite what people have pushed to the pull request of task {0}; push \
         there instead"
    )]
    FollowsPullRequest(TaskKey),
    #[error("task {task} is {status}, so it cannot be {wanted}; see `gateraft task show {} {}`", task.project, task.task)]
    WrongStatus { task: TaskKey, status: Status, wanted: String },
    #[error("task {task} has spent {spent}; give it a budget above that with --budget-usd")]
    BudgetSpent { task: TaskKey, spent: Money },
    #[error("these tasks would wait for each other for ever: {}", chain(.0))]
    Cycle(Vec<TaskId>),
    #[error("nothing was imported, because of task \"{task}\": {cause}")]
    Import { task: TaskId, cause: Box<Rejection> },
    #[error(
        "task {task} is not at {seen} but at {}; look at it again with `gateraft task diff`",
        at.as_ref().map_or("no commit", CommitId::as_str)
    )]
    MovedOn { task: TaskKey, seen: String, at: Option<CommitId> },
    #[error(
        "the base may already hold task {task} as {}, so it cannot be changed until its merge \
         has an outcome",
        commit.short()
    )]
    Landing { task: TaskKey, commit: CommitId },

    #[error("project \"{project}\" has no agent \"{name}\"; see `gateraft agent list {project}`")]
    UnknownAgent { project: ProjectId, name: String },
    #[error(
        "project \"{project}\" has no base agent dev-{module} to copy the ceilings from; {}",
        if *has_crashed { "it crashed, and `gateraft agent rearm` starts another" } else { "name the module in its [agent]" }
    )]
    NoBaseAgent { project: ProjectId, module: ModuleName, has_crashed: bool },
    #[error("the project's settings call for {0}; change `parallel` or `modules` there")]
    ConfiguredAgent(AgentId),
    #[error("there is no worker \"{0}\"; see `gateraft cluster status`")]
    NoSuchWorker(WorkerName),
    #[error(
        "no request {0} is waiting: it has been answered, or its step has ended; see `gateraft \
         approval list`"
    )]
    NoSuchApproval(ApprovalId),

    #[error(
        "the cluster's tasks fill its quota of {0} bytes, so it takes no new one; \
         raise --quota or shorten --retention with `gateraft cluster set`"
    )]
    OverQuota(u64),
    #[error("a token \"{0}\" exists; revoke it first, or choose another name")]
    TokenExists(Actor),
    #[error("there is no token \"{0}\"; see `gateraft token list`")]
    NoSuchToken(Actor),
    #[error("that would leave no operator; create a token with `--role operator` first")]
    NoOperatorLeft,
    #[error("there is no webhook \"{0}\"; see `gateraft webhook list`")]
    NoSuchWebhook(WebhookName),

    #[error("attempt {token} does not own a step of task {task}; it was superseded or has ended")]
    StaleToken { task: TaskKey, token: Token },
    #[error("attempt {token} was given the step {step}, and this report is for another")]
    WrongStep { token: Token, step: StepKind },
    #[error("task {task} is not at commit {commit}")]
    WrongCommit { task: TaskKey, commit: CommitId },
    #[error("this run of worker \"{0}\" is not registered")]
    UnknownWorker(WorkerName),

    #[error("the leader's decision is out of date: {0}")]
    Outdated(String),
}

impl Rejection {
    pub(crate) fn of_imported(self, task: &TaskId) -> Self {
        Self::Import { task: task.clone(), cause: self.into() }
    }

    pub(crate) fn outdated(why: &str) -> Self {
        Self::Outdated(why.into())
    }

    pub(crate) fn unless_room(things: &str, count: usize, limit: usize) -> Result<(), Self> {
        if count >= limit {
            return Err(Self::LimitReached { things: things.into(), limit });
        }
        Ok(())
    }
}

fn chain(tasks: &[TaskId]) -> String {
    tasks.iter().map(TaskId::as_str).collect::<Vec<_>>().join(" after ")
}
