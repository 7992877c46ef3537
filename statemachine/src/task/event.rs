//! What happened to a task, in order.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::evidence::concerns;
use crate::{
    Actor, AgentId, AttemptId, Block, BranchName, CommitId, FallbackCause, GateName, PermissionId,
    Reason, RescueCause, Service, Skip, StepKind, TaskField, Timestamp, WorkerName,
};

/// One entry of a task's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskEvent {
    /// The event's number within its task, counted from 1.
    pub number: u64,
    pub at: Timestamp,
    /// The sender of the command that caused it. It is absent for the leader, and for a caller
    /// without an access token.
    pub by: Option<Actor>,
    pub kind: TaskEventKind,
}

/// What happened to a task. Its `Display` gives the sentence that people see.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskEventKind {
    Submitted,
    Claimed {
        agent: AgentId,
    },
    Assigned {
        step: StepKind,
        worker: WorkerName,
        #[serde(rename = "token")]
        attempt_id: AttemptId,
    },
    Pinned {
        commit: CommitId,
    },
    Revised {
        commit: CommitId,
    },
    Approved {
        gate: GateName,
        commit: CommitId,
    },
    ChangesRequested {
        summary: Reason,
    },
    Failed {
        step: StepKind,
        reason: String,
    },
    Rescued {
        step: StepKind,
        worker: WorkerName,
        cause: RescueCause,
    },
    HandedBack {
        step: StepKind,
        worker: WorkerName,
    },
    AwaitingUser,
    Blocked(Block),
    AgentCrashed {
        agent: AgentId,
        reason: String,
    },
    Unblocked {
        note: Option<Arc<str>>,
    },
    Retried,
    SentBack {
        comment: Arc<str>,
    },
    MergeRequested {
        commit: CommitId,
    },
    Rebased {
        commit: CommitId,
        base_commit: CommitId,
    },
    UpToDate,
    Conflict {
        reason: Reason,
    },
    Landing {
        commit: CommitId,
    },
    /// The base holds the change. There is no commit if it held the change already.
    Merged {
        commit: Option<CommitId>,
    },
    Updated {
        branch: BranchName,
    },
    Cancelled,
    Done,
    Skipped(Skip),
    PermissionAsked {
        id: PermissionId,
        request: String,
    },
    PermissionAnswered {
        id: PermissionId,
        allowed: bool,
    },
    RateLimited {
        reason: String,
        wait_ms: u64,
    },
    Resumed,
    PullRequest {
        url: String,
    },
    Pushed {
        commit: CommitId,
    },
    Postponed {
        step: StepKind,
        reason: String,
        wait_ms: u64,
    },
    MergedUngated {
        commit: CommitId,
    },
    PullRequestClosed {
        number: u64,
    },
    /// A step met an outage, and waits until this time.
    Outage {
        service: Service,
        reason: String,
        until: Timestamp,
    },
    Fallback(FallbackCause),
    Answered {
        text: Arc<str>,
    },
    DraftDropped,
    Concerns {
        gate: GateName,
        count: usize,
    },
    ConcernsAccepted {
        count: usize,
    },
    /// The gate failed only for what the base fails too, which costs this task no correction.
    RedBase {
        gate: GateName,
    },
    MendsBase,
    BaseWaitOver,
    /// A gate's verdict on the candidate that ends with this task's change.
    CandidateGated {
        gate: GateName,
        commit: CommitId,
        changes: usize,
        has_passed: bool,
    },
    CandidateGivenUp {
        reason: Reason,
    },
    /// A candidate that holds the change has passed, and is being pushed to the base.
    CandidateLands {
        commit: CommitId,
        changes: usize,
    },
    Suspected,
    BaseMoved,
    LeftLine {
        gate: GateName,
    },
    Clash {
        text: Arc<str>,
    },
    LandedLate,
    AwaitsWorkBelow,
    CannotStack {
        reason: String,
    },
    FromIssue {
        url: String,
    },
    IssueWithdrawn {
        number: u64,
    },
    /// The pull request is in the forge's merge queue.
    Enqueued,
    /// The work below the pull request has moved or landed, so it is brought up to date.
    Refreshes,
    Edited {
        fields: Vec<TaskField>,
        /// Whether the edit has started the task again.
        restarts: bool,
    },
    Reopened,
}

impl TaskEventKind {
    /// The event's name in the API.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Submitted => "submitted",
            Self::Assigned { .. } => "assigned",
            Self::Pinned { .. } => "pinned",
            Self::Revised { .. } => "revised",
            Self::Approved { .. } => "approved",
            Self::ChangesRequested { .. } => "changes_requested",
            Self::Failed { .. } => "failed",
            Self::Rescued { .. } => "rescued",
            Self::HandedBack { .. } => "handed_back",
            Self::AwaitingUser => "awaiting_user",
            Self::Blocked(_) => "blocked",
            Self::Claimed { .. } => "claimed",
            Self::AgentCrashed { .. } => "agent_crashed",
            Self::Unblocked { .. } => "unblocked",
            Self::Retried => "retried",
            Self::SentBack { .. } => "sent_back",
            Self::MergeRequested { .. } => "merge_requested",
            Self::Rebased { .. } => "rebased",
            Self::UpToDate => "up_to_date",
            Self::Conflict { .. } => "conflict",
            Self::Landing { .. } | Self::CandidateLands { .. } => "landing",
            Self::Merged { .. } => "merged",
            Self::Updated { .. } => "updated",
            Self::Cancelled => "cancelled",
            Self::Done => "done",
            Self::Skipped(_) => "skipped",
            Self::PermissionAsked { .. } => "suspended",
            Self::PermissionAnswered { allowed: true, .. } => "allowed",
            Self::PermissionAnswered { allowed: false, .. } => "denied",
            Self::RateLimited { .. } => "rate_limited",
            Self::Resumed => "resumed",
            Self::PullRequest { .. } => "pull_request",
            Self::Pushed { .. } => "pushed",
            Self::Postponed { .. } => "postponed",
            Self::MergedUngated { .. } => "merged_ungated",
            Self::PullRequestClosed { .. } => "pull_request_closed",
            Self::Outage { service: Service::Remote, .. } => "postponed",
            Self::Outage { .. } => "rate_limited",
            Self::Fallback(_) => "fallback",
            Self::Answered { .. } => "answered",
            Self::DraftDropped => "draft_dropped",
            Self::Concerns { .. } => "concerns",
            Self::ConcernsAccepted { .. } => "concerns_accepted",
            Self::RedBase { .. } => "red_base",
            Self::MendsBase => "mends_base",
            Self::BaseWaitOver => "base_wait_over",
            Self::CandidateGated { has_passed: true, .. } => "candidate_passed",
            Self::CandidateGated { .. } | Self::CandidateGivenUp { .. } => "candidate_failed",
            Self::Suspected => "suspected",
            Self::BaseMoved => "base_moved",
            Self::LeftLine { .. } => "left_line",
            Self::Clash { .. } => "clash",
            Self::LandedLate => "landed_late",
            Self::AwaitsWorkBelow | Self::CannotStack { .. } => "awaits_dependency",
            Self::FromIssue { .. } => "from_issue",
            Self::IssueWithdrawn { .. } => "issue_withdrawn",
            Self::Enqueued => "enqueued",
            Self::Refreshes => "base_moved",
            Self::Edited { .. } => "edited",
            Self::Reopened => "reopened",
        }
    }
}

impl fmt::Display for TaskEventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Assigned { step, worker, attempt_id } => {
                write!(f, "{step} assigned to {worker} (attempt {})", attempt_id.sequence)
            }
            Self::Pinned { commit } => write!(f, "branch pinned at {}", commit.short()),
            Self::Revised { commit } => write!(f, "the agent wrote {}", commit.short()),
            Self::Approved { gate, commit } => write!(f, "{gate} approved {}", commit.short()),
            Self::ChangesRequested { summary } => summary.fmt(f),
            Self::Failed { step, reason } => write!(f, "{step} reached no result: {reason}"),
            Self::Rescued { step, worker, cause } => {
                let cause = match cause {
                    RescueCause::Replaced => "restarted",
                    RescueCause::Silent => "went silent",
                };
                write!(f, "{step} rescued from {worker}, which {cause}")
            }
            Self::HandedBack { step, worker } => write!(f, "{worker} handed {step} back"),
            Self::AwaitingUser => f.write_str("every gate approved; ready for a person to merge"),
            Self::Blocked(block) => write!(f, "blocked ({}): {}", block.origin, block.reason),
            Self::Updated { branch } => write!(f, "updated from the branch {branch}"),
            Self::Claimed { agent } => write!(f, "{agent} took the task"),
            Self::AgentCrashed { agent, reason } => write!(f, "{agent} crashed: {reason}"),
            Self::Unblocked { note: Some(note) } => write!(f, "unblocked, with the note: {note}"),
            Self::SentBack { comment } => write!(f, "a person asked for changes: {comment}"),
            Self::MergeRequested { commit } => {
                write!(f, "a person asked to merge {}", commit.short())
            }
            Self::Rebased { commit, base_commit } => {
                write!(f, "brought up to date as {}, on {}", commit.short(), base_commit.short())
            }
            Self::UpToDate => f.write_str("the change is on the base's tip already"),
            Self::Conflict { reason } => reason.fmt(f),
            Self::Landing { commit } => write!(f, "pushing {} to the base", commit.short()),
            Self::Merged { commit: Some(commit) } => write!(f, "merged as {}", commit.short()),
            Self::Merged { commit: None } => f.write_str("the base holds the change already"),
            Self::Done => f.write_str("closed by a person as merged"),
            Self::Skipped(skip) => write!(f, "skipped the check {}: {}", skip.check, skip.reason),
            Self::PermissionAsked { id, request } => {
                write!(f, "suspended until `gateraft approval allow {id}` or `deny`: {request}")
            }
            Self::PermissionAnswered { id, .. } => write!(f, "a person {} {id}", self.name()),
            Self::RateLimited { reason, wait_ms } => {
                write!(f, "rate limited, so waiting {} s: {reason}", wait_ms / 1000)
            }
            Self::PullRequest { url } => write!(f, "its pull request is {url}"),
            Self::Pushed { commit } => {
                write!(f, "a person pushed {} to the pull request", commit.short())
            }
            Self::Postponed { step, reason, wait_ms } => {
                write!(f, "{step} is put off for {} s: {reason}", wait_ms / 1000)
            }
            Self::MergedUngated { commit } => {
                write!(f, "the forge merged {}, which the gates have NOT approved", commit.short())
            }
            Self::PullRequestClosed { number } => write!(f, "pull request #{number} is closed"),
            Self::Outage { service, reason, until } => {
                write!(f, "{service} is out, so waiting until {until}: {reason}")
            }
            Self::Fallback(FallbackCause::Outage) => {
                f.write_str("the fallback agent takes over, since the first one's provider is out")
            }
            Self::Fallback(FallbackCause::LastCorrection) => {
                f.write_str("the fallback agent makes the last correction that the cap allows")
            }
            Self::Answered { text } => write!(f, "a person answered: {text}"),
            Self::DraftDropped => f.write_str("a person dropped the draft"),
            Self::Concerns { gate, count } => write!(f, "{gate} raised {}", concerns(*count)),
            Self::ConcernsAccepted { count } => write!(f, "a person accepted {}", concerns(*count)),
            Self::RedBase { gate } => {
                write!(f, "{gate} fails on the base too, so it costs this task no correction")
            }
            Self::MendsBase => {
                f.write_str("the base fails in the same way, and this task is to mend it")
            }
            Self::BaseWaitOver => {
                f.write_str("the base may be green now, so the task is gated again")
            }
            Self::CandidateGated { gate, commit, changes, has_passed } => {
                let verb = if *has_passed { "passed" } else { "failed" };
                write!(f, "{} {verb} {gate}", candidate(commit, *changes))
            }
            Self::CandidateGivenUp { reason } => write!(f, "its candidate is given up: {reason}"),
            Self::CandidateLands { commit, changes } => {
                write!(f, "every gate has passed {}, so pushing it", candidate(commit, *changes))
            }
            Self::Suspected => {
                f.write_str("a candidate fails from this change on, so it is gated by itself")
            }
            Self::BaseMoved => f.write_str("the base has moved, so its candidate is built again"),
            Self::LeftLine { gate } => {
                write!(f, "{gate} fails on the new base, so the task leaves the merge line")
            }
            Self::Clash { text } => f.write_str(text),
            Self::LandedLate => {
                f.write_str("a push that was given up has reached the base after all")
            }
            Self::AwaitsWorkBelow => {
                f.write_str("the work that it stands on is no longer approved, so it waits")
            }
            Self::CannotStack { reason } => {
                write!(f, "it waits until the tasks that it comes after have landed: {reason}")
            }
            Self::FromIssue { url } => write!(f, "it is made from the issue {url}"),
            Self::IssueWithdrawn { number } => {
                write!(f, "issue #{number} is closed, or has lost its label")
            }
            Self::Enqueued => f.write_str("its pull request is in the forge's merge queue"),
            Self::Refreshes => {
                f.write_str("the work that it stands on has moved, so it is brought up to date")
            }
            Self::Edited { fields, .. } => {
                write!(
                    f,
                    "edited: {}",
                    Vec::from_iter(fields.iter().map(TaskField::to_string)).join(", ")
                )
            }
            Self::Submitted
            | Self::Reopened
            | Self::Unblocked { .. }
            | Self::Retried
            | Self::Cancelled
            | Self::Resumed => f.write_str(self.name()),
        }
    }
}

/// A candidate, in words.
pub(crate) fn candidate(commit: &CommitId, changes: usize) -> String {
    let plural = if changes == 1 { "" } else { "s" };
    format!("the candidate {} of {changes} change{plural}", commit.short())
}
