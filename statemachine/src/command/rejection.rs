//! The ways in which a command is refused. A refusal of a person's request is stored, for retries.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::evidence::concerns;
use crate::{
    Actor, AgentId, AttemptId, CommitId, Invalid, ModuleName, Money, PermissionId, ProjectId,
    RequestId, Status, StepKind, TaskId, TaskKey, WebhookName, WorkerName,
};

/// Why a command was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Rejection {
    /// Input that is wrong. The rules give this only in format 1, which stores `UnknownModule` in
    /// this form.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("the limit of {limit} {things} is reached")]
    LimitReached { things: Counted, limit: usize },
    #[error("request id \"{0}\" was used for another request; give each request its own id")]
    RequestIdReused(RequestId),

    #[error(
        "there is no project \"{0}\"; run `gateraft dev` in its repository, or see `gateraft project list`. On a cluster, `gateraft project apply` creates it"
    )]
    UnknownProject(ProjectId),
    #[error("project \"{}\" has no task \"{}\"; see `gateraft task list {}`", .0.project, .0.task, .0.project)]
    UnknownTask(TaskKey),
    #[error("module: \"{module}\" is not one of the project's: {}", list(known))]
    UnknownModule { module: ModuleName, known: Vec<ModuleName> },
    #[error("project \"{0}\" needs at least one gate")]
    NoGates(ProjectId),
    #[error("task {0} exists with other content; choose another id, or change it with `gateraft task edit {p} {t}`", p = .0.project, t = .0.task)]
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
    #[error("project \"{0}\" has no pull requests; add [github] or [gitea] to its config")]
    NoGitHub(ProjectId),
    #[error(
        "that would overwrite what people have pushed to the pull request of task {0}; push \
         there instead"
    )]
    FollowsPullRequest(TaskKey),
    #[error("task {task} is {status}, so it cannot be {wanted}; see `gateraft task show {} {}`", task.project, task.task)]
    WrongStatus { task: TaskKey, status: Status, wanted: Wanted },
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

    #[error(
        "task {task} has {}; read `gateraft task show {} {}`, and then merge with --accept-concerns",
        concerns(*count), task.project, task.task
    )]
    Concerns { task: TaskKey, count: usize },
    #[error(
        "task {task} stands on task \"{below}\", which is not merged; merge that one first, or name both in one `gateraft task merge`"
    )]
    MergeBelowFirst { task: TaskKey, below: TaskId },
    #[error("task {0} changes nothing; see `gateraft task show {p} {t}`", p = .0.project, t = .0.task)]
    NothingToMerge(TaskKey),
    #[error(
        "task {task} is {status}, and its work is for its present text and dependencies; to stop it \
         and have that work changed, give the same command with --restart"
    )]
    UnderWay { task: TaskKey, status: Status },
    #[error(
        "the pull request of task {task} may stand on task \"{below}\"; run `gateraft task cancel {} \
         {}`, and then edit and reopen it",
        task.project, task.task
    )]
    PullRequestStandsOn { task: TaskKey, below: TaskId },
    #[error(
        "project \"{project}\" is still busy with {tasks} of its tasks; see `gateraft task list \
         {project}`, or end them with `gateraft project remove {project} --force`"
    )]
    ProjectBusy { project: ProjectId, tasks: usize },
    #[error(
        "a merge of project \"{0}\" holds another project's change too; try again once that has landed"
    )]
    SharedMerge(ProjectId),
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
    #[serde(rename = "NoSuchApproval")]
    NoSuchPermission(PermissionId),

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

    #[error(
        "attempt {attempt_id} does not own a step of task {task}; it was superseded or has ended"
    )]
    #[serde(rename = "StaleToken")]
    StaleAttempt {
        task: TaskKey,
        #[serde(rename = "token")]
        attempt_id: AttemptId,
    },
    #[error("attempt {attempt_id} was given the step {step}, and this report is for another")]
    WrongStep {
        #[serde(rename = "token")]
        attempt_id: AttemptId,
        step: StepKind,
    },
    #[error("task {task} is not at commit {commit}")]
    WrongCommit { task: TaskKey, commit: CommitId },
    #[error("this run of worker \"{0}\" is not registered")]
    UnknownWorker(WorkerName),

    /// The state has changed since the leader chose this command. Only the leader sees this, and it
    /// is never stored.
    #[error("the leader's decision is out of date: {0}")]
    Outdated(String),
}

/// What a limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Counted {
    Agents,
    Attempts,
    Projects,
    Tasks,
    Tokens,
    Webhooks,
    Workers,
}

/// What a person wanted done to a task whose status forbids it. The stored names are the words
/// that format 1 showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wanted {
    #[serde(rename = "cancelled")]
    Cancel,
    #[serde(rename = "unblocked")]
    Unblock,
    #[serde(rename = "updated")]
    Update,
    #[serde(rename = "retried")]
    Retry,
    #[serde(rename = "retried until its agent's run has ended")]
    RetryDuringRun,
    #[serde(rename = "marked done")]
    MarkDone,
    #[serde(
        rename = "marked done without a commit; if the base has the work, `task update --branch` \
                  with the base gives it one"
    )]
    MarkDoneWithoutCommit,
    #[serde(rename = "merged")]
    Merge,
    #[serde(rename = "sent back")]
    RequestChanges,
    Answer,
    Edit,
    Reopen,
    ReopenBeforePoll,
    LeaveForgeQueue,
}

impl fmt::Display for Counted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cancel => "cancelled",
            Self::Unblock => "unblocked",
            Self::Update => "updated",
            Self::Retry => "retried",
            Self::RetryDuringRun => "retried until its agent's run has ended",
            Self::MarkDone => "marked done",
            Self::MarkDoneWithoutCommit => {
                "marked done without a commit; if the base has the work, `task update --branch` \
                 with the base gives it one"
            }
            Self::Edit => "edited",
            Self::Reopen => "reopened",
            Self::ReopenBeforePoll => {
                "reopened until the next poll has dealt with its pull request"
            }
            Self::LeaveForgeQueue => {
                "kept from merging until you take its pull request out of the forge's merge queue"
            }
            Self::Merge => "merged",
            Self::RequestChanges => "sent back",
            Self::Answer => "answered, since its agent has no open question",
        })
    }
}

impl Rejection {
    /// This refusal of one task, as the refusal of its whole backlog.
    pub(crate) fn of_imported(self, task: &TaskId) -> Self {
        Self::Import { task: task.clone(), cause: self.into() }
    }

    pub(crate) fn outdated(why: &str) -> Self {
        Self::Outdated(why.into())
    }

    /// Refuses to add one more if `count` has reached the limit.
    pub(crate) fn unless_room(things: Counted, count: usize, limit: usize) -> Result<(), Self> {
        if count >= limit {
            return Err(Self::LimitReached { things, limit });
        }
        Ok(())
    }
}

fn list(modules: &[ModuleName]) -> String {
    modules.iter().map(ModuleName::as_str).collect::<Vec<_>>().join(", ")
}

fn chain(tasks: &[TaskId]) -> String {
    const NAMED_AT_EACH_END: usize = 5;
    let mut names = Vec::from_iter(tasks.iter().map(TaskId::to_string));
    if let Some(others @ 2..) = names.len().checked_sub(2 * NAMED_AT_EACH_END) {
        names.splice(NAMED_AT_EACH_END..NAMED_AT_EACH_END + others, [format!("({others} more)")]);
    }
    names.join(" after ")
}
