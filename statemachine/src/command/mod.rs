//! The entries and commands of the log, and their outcomes.

pub(crate) mod client;
pub(crate) mod dedup;
pub(crate) mod invalid;
pub(crate) mod rejection;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Actor, AgentId, Answer, AttemptId, Capabilities, CheckName, CheckRun, ClientCommand, CommitId,
    Grant, Imported, Incarnation, Issue, IssueChange, Labels, MergeResult, Money,
    ObservedPullRequest, ProjectId, Rejection, RequestId, Revision, SavedWork, Service, Status,
    SuspensionCause, TaskId, TaskKey, TaskSpec, Timestamp, Verdict, WebhookName, WorkerId,
};

/// One log entry. Its commands succeed or fail one by one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The format that a replica must know to read it. See [`crate::State::entry`].
    pub format: u16,
    pub at: Timestamp,
    pub commands: Vec<Command>,
}

/// One change to the state, from a person, a worker or the leader.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// A person's write, which takes effect once per id.
    Client { id: RequestId, by: Option<Actor>, request: ClientCommand },

    // From workers. Each is safe to repeat, since it names an attempt or a worker's incarnation.
    /// Registers a worker process. It takes the name only from `replaces`, so that a late message
    /// cannot replace a newer process.
    RegisterWorker { worker: WorkerId, slots: u32, labels: Labels, replaces: Option<Incarnation> },
    /// A worker stops, and hands its steps back.
    SignOff { worker: WorkerId },
    /// Records the commit that a submitted branch is at.
    PinRevision { task: TaskKey, revision: Revision },
    /// Records the commit that a dev agent has written.
    RecordRevision {
        task: TaskKey,
        revision: Revision,
        /// What the agent said of it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        summary: Option<Arc<str>>,
    },
    /// Records where a running dev step has put its work. `number` rises with each save.
    RecordDraft {
        task: TaskKey,
        #[serde(rename = "token")]
        attempt_id: AttemptId,
        number: u32,
        saved: SavedWork,
    },
    /// Records one check's result for reuse, and the tests that it found flaky.
    RecordCheckRun { task: TaskKey, run: Arc<CheckRun>, flaky_tests: Vec<String> },
    /// Records a gate's verdict, and queues the step that follows from it.
    RecordGateVerdict { task: TaskKey, verdict: Arc<Verdict> },
    /// Records the commit that a merge is about to push. `landing.base_commit` is its parent, which
    /// the base must still be at.
    RecordLanding { task: TaskKey, landing: Revision },
    /// Records the result of a step of the merge line, or of a `rebase` step.
    RecordMerge {
        task: TaskKey,
        #[serde(rename = "token")]
        attempt_id: AttemptId,
        result: MergeResult,
    },
    /// Records the pull request as a `publish` or a `merge` step found it.
    RecordPullRequest {
        task: TaskKey,
        #[serde(rename = "token")]
        attempt_id: AttemptId,
        #[serde(rename = "sighting")]
        observed: Arc<ObservedPullRequest>,
    },
    /// Records that an attempt reached no result.
    RecordFailure {
        task: TaskKey,
        #[serde(rename = "token")]
        attempt_id: AttemptId,
        failure: Failure,
        reason: String,
    },
    /// Records all that an attempt has cost so far. If the total is `partial`, more may be spent
    /// and never reported.
    RecordSpend {
        task: TaskKey,
        #[serde(rename = "token")]
        attempt_id: AttemptId,
        total: Money,
        partial: bool,
    },
    /// Records which check of a gate is running.
    NoteCheck {
        #[serde(rename = "token")]
        attempt_id: AttemptId,
        check: CheckName,
    },
    /// Suspends a running step. `number` rises with each suspension of the attempt.
    Suspend {
        task: TaskKey,
        #[serde(rename = "token")]
        attempt_id: AttemptId,
        number: u32,
        check: Option<CheckName>,
        cause: SuspensionCause,
    },
    /// Ends the suspension with this number.
    EndWait {
        task: TaskKey,
        #[serde(rename = "token")]
        attempt_id: AttemptId,
        number: u32,
    },

    // From the leader.
    /// Gives a new cluster its incarnation. Only the first such command has an effect.
    #[serde(rename = "Found")]
    InitCluster { incarnation: Incarnation },
    /// The barrier: from here on, the cluster has this format.
    RaiseFormat { to: u16 },
    /// Records what a worker has said, in its session, that it can do.
    NoteCapabilities { worker: WorkerId, capabilities: Capabilities },
    /// Gives the task's queued step to a worker, as a new attempt.
    Assign { task: TaskKey, worker: WorkerId },
    /// Queues a step again, once the delay after the attempt `failed` has passed.
    EndDelay { task: TaskKey, failed: AttemptId },
    /// Lets steps try a service again, once the wait after the attempt `failed` has passed.
    EndOutageWait { project: ProjectId, service: Service, failed: AttemptId },
    /// Tells the tasks that wait for a red base which commit the base is at.
    NoteBase { project: ProjectId, tip: CommitId },
    /// Settles a doubtful push, now that the base has left its parent.
    NotePush { project: ProjectId, commit: CommitId, has_landed: bool },
    /// Takes a step back from a worker that is gone. `term` is the Raft term in which the leader
    /// saw that.
    Rescue {
        #[serde(rename = "token")]
        attempt_id: AttemptId,
        cause: RescueCause,
        term: u64,
    },
    /// Removes a worker that is gone and owns no step.
    ForgetWorker { worker: WorkerId },
    /// Brings its entry's time into the state, and does nothing else.
    Tick,
    /// Removes the finished tasks and the events that are older than the retention.
    Expire,
    /// Records what a poll has found, which may be that there is no pull request. `as_of` is the
    /// number of the task's last event when the poll began.
    #[serde(rename = "NoteSighting")]
    NotePullRequest {
        task: TaskKey,
        as_of: u64,
        #[serde(rename = "sighting")]
        observed: Option<Arc<ObservedPullRequest>>,
    },
    /// Makes a labelled issue a task, unless it has had one.
    TakeIssue { project: ProjectId, issue: Issue, spec: Arc<TaskSpec> },
    /// Records what a poll has found in a task's issue.
    NoteIssue { task: TaskKey, change: IssueChange },
    /// Adds an access token from a replica's own file.
    SeedToken(Grant),
    /// Records that a webhook has received all the events that it wants, up to this number.
    NoteDelivery { webhook: WebhookName, up_to: u64 },
}

/// Why an attempt reached no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    /// git, the workspace or a check's tool failed. The step is tried again.
    Infra,
    /// The agent could not start, or was killed. The step goes back in the queue, for another agent.
    AgentCrashed,
    /// The agent ran and gave up, changed nothing or timed out. Another try would pay for the same.
    AgentFailed,
    /// An agent or a reviewer was stopped because it reached the task's budget.
    OverBudget,
    /// The forge is down, rate-limiting or not ready. The step is tried again for as long as that lasts.
    Postponed { retry_after_ms: u64 },
    /// The agent needs a person's answer. The reason is its question.
    Question,
    /// The remote answered, and refused a push. Another try would be refused too.
    PushRefused,
    /// The remote cannot be reached. The step waits for it.
    RemoteOutage,
    /// The provider of the step's agent is down or rate-limiting. The step waits for it, for
    /// `retry_after_ms` if that is above zero.
    ProviderOutage { retry_after_ms: u64 },
    /// The approved work that the task is to start on does not go together, or not on the base's tip.
    CannotStack,
}

/// Why a step is taken back from its worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RescueCause {
    /// Another process has registered under the owner's name.
    Replaced,
    /// The owner's lease has run out.
    Silent,
}

/// What an accepted command answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Project {
        version: u64,
        changed: bool,
    },
    Task {
        status: Status,
        changed: bool,
    },
    /// The incarnation of the process that holds the worker's name now.
    Holder(Incarnation),
    Assigned(AttemptId),
    /// Where an attempt's result left the task.
    Answer(Answer),
    /// The agents that the request has changed.
    Agents(Vec<AgentId>),
    /// How many things the command concerned, such as imported tasks, or the steps that a draining
    /// worker still runs.
    Count(u32),
    /// The tasks that a command to merge covers, each with its own reply, and the approved ones that
    /// it leaves out.
    Merges {
        merged: Vec<(TaskId, Reply)>,
        left: Vec<(TaskId, Rejection)>,
    },
    /// The tasks of a backlog that the project did not have as they are.
    Imported(Vec<(TaskId, Imported)>),
}

/// The result of one command.
pub type Outcome = Result<Reply, Rejection>;

impl Command {
    /// The task and the attempt that the command reports on, if it is such a report.
    pub fn attempt(&self) -> Option<(&TaskKey, AttemptId)> {
        match self {
            Self::PinRevision { task, revision }
            | Self::RecordRevision { task, revision, .. }
            | Self::RecordLanding { task, landing: revision } => Some((task, revision.attempt_id)),
            Self::RecordGateVerdict { task, verdict } => Some((task, verdict.attempt_id)),
            Self::RecordCheckRun { task, run, .. } => Some((task, run.attempt_id)),
            Self::RecordMerge { task, attempt_id, .. }
            | Self::RecordPullRequest { task, attempt_id, .. }
            | Self::RecordFailure { task, attempt_id, .. }
            | Self::RecordDraft { task, attempt_id, .. }
            | Self::RecordSpend { task, attempt_id, .. }
            | Self::Suspend { task, attempt_id, .. }
            | Self::EndWait { task, attempt_id, .. } => Some((task, *attempt_id)),
            _ => None,
        }
    }
}
