//! What the log carries.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::pipeline::validate_labels;
use crate::{
    Actor, AgentId, Answer, CheckName, Grant, Incarnation, Invalid, Labels, MergeResult, Money,
    Rejection, Request, RequestId, Revision, Sighting, Status, TaskKey, Timestamp, Token, Verdict,
    WaitCause, WebhookName, WorkerId, limits,
};

/// One log entry. Its commands succeed or fail one by one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The version of the rules that the cluster runs: see [`crate::codec`].
    pub version: u16,
    pub at: Timestamp,
    pub commands: Vec<Command>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// A person's write, which takes effect once per id.
    Client {
        id: RequestId,
        by: Option<Actor>,
        request: Request,
    },

    // From workers. Each is safe to repeat, by its token or its incarnation.
    /// Takes the name only from `replaces`, so that a late message cannot oust a newer process.
    RegisterWorker {
        worker: WorkerId,
        slots: u32,
        labels: Labels,
        replaces: Option<Incarnation>,
    },
    SignOff {
        worker: WorkerId,
    },
    PinRevision {
        task: TaskKey,
        revision: Revision,
    },
    RecordRevision {
        task: TaskKey,
        revision: Revision,
    },
    RecordGateVerdict {
        task: TaskKey,
        verdict: Arc<Verdict>,
    },
    /// `landing.base_commit` is the commit's parent: the base's tip that it may be pushed over.
    RecordLanding {
        task: TaskKey,
        landing: Revision,
    },
    RecordMerge {
        task: TaskKey,
        token: Token,
        result: MergeResult,
    },
    RecordPullRequest {
        task: TaskKey,
        token: Token,
        sighting: Arc<Sighting>,
    },
    RecordFailure {
        task: TaskKey,
        token: Token,
        failure: Failure,
        reason: String,
    },
    /// `total` is all that the attempt has cost so far. If it is `partial`, more may be spent unseen.
    RecordSpend {
        task: TaskKey,
        token: Token,
        total: Money,
        partial: bool,
    },
    NoteCheck {
        token: Token,
        check: CheckName,
    },
    /// `number` rises with each wait of the attempt.
    Suspend {
        task: TaskKey,
        token: Token,
        number: u32,
        check: Option<CheckName>,
        cause: WaitCause,
    },
    EndWait {
        task: TaskKey,
        token: Token,
        number: u32,
    },

    // From the leader.
    Found {
        incarnation: Incarnation,
    },
    Assign {
        task: TaskKey,
        worker: WorkerId,
    },
    EndDelay {
        task: TaskKey,
        failed: Token,
    },
    /// `term` is the term in which the leader saw that the owner is gone.
    Rescue {
        token: Token,
        cause: RescueCause,
        term: u64,
    },
    ForgetWorker {
        worker: WorkerId,
    },
    /// Does nothing but bring its entry's time into the state.
    Tick,
    Expire,
    /// A poll that began at the task's event `as_of` has news. It may be that there is no pull request.
    NoteSighting {
        task: TaskKey,
        as_of: u64,
        sighting: Option<Arc<Sighting>>,
    },
    SeedToken(Grant),
    /// The webhook has received all that it wants of the journal, up to this number.
    NoteDelivery {
        webhook: WebhookName,
        up_to: u64,
    },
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
    /// An agent or a reviewer was stopped at the task's budget.
    OverBudget,
    /// GitHub is down or rate-limiting. The step is tried again for as long as that lasts.
    Postponed { retry_after_ms: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RescueCause {
    /// Another process has registered under the owner's name.
    Replaced,
    Silent,
}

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
    /// Who holds the worker's name now.
    Holder(Incarnation),
    Assigned(Token),
    Answer(Answer),
    /// The agents that the request has changed.
    Agents(Vec<AgentId>),
    /// Tasks that were imported or retried, or steps that a draining worker still runs.
    Count(u32),
}

pub type Outcome = Result<Reply, Rejection>;

impl Command {
    /// The attempt that this reports on.
    pub(crate) fn attempt(&self) -> Option<(&TaskKey, Token)> {
        match self {
            Self::PinRevision { task, revision }
            | Self::RecordRevision { task, revision }
            | Self::RecordLanding { task, landing: revision } => Some((task, revision.token)),
            Self::RecordGateVerdict { task, verdict } => Some((task, verdict.token)),
            Self::RecordMerge { task, token, .. }
            | Self::RecordPullRequest { task, token, .. }
            | Self::RecordFailure { task, token, .. }
            | Self::RecordSpend { task, token, .. }
            | Self::Suspend { task, token, .. }
            | Self::EndWait { task, token, .. } => Some((task, *token)),
            _ => None,
        }
    }

    /// Checks what needs no state. The leader calls this first, to keep bad input out of the log.
    pub fn validate(&self) -> Result<(), Invalid> {
        match self {
            Self::Client { request, .. } => request.validate(),
            Self::RegisterWorker { slots, labels, .. } => {
                validate_labels("labels", labels)?;
                Invalid::unless_in("slots", *slots, 1..=limits::WORKER_SLOTS)
            }
            Self::RecordGateVerdict { verdict, .. } => verdict.validate(),
            Self::RecordPullRequest { sighting, .. }
            | Self::NoteSighting { sighting: Some(sighting), .. } => sighting.validate(),
            Self::Suspend { number, cause, .. } => {
                Invalid::unless_in("number", *number, 1..=u32::MAX)?;
                Invalid::unless_within("reason", cause.text().len(), limits::REASON_BYTES)
            }
            Self::RecordFailure { reason, .. }
            | Self::RecordMerge {
                result: MergeResult::Conflict(reason) | MergeResult::Refused(reason),
                ..
            } => Invalid::unless_within("reason", reason.len(), limits::REASON_BYTES),
            _ => Ok(()),
        }
    }
}
