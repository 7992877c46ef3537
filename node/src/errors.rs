//! Turns rejections, overload and a lost quorum into gRPC errors.

use gateraft_proto::metadata;
use gateraft_raft::ChangeError;
use gateraft_statemachine::{Invalid, Rejection, Reply};
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

pub(crate) fn invalid(invalid: Invalid) -> Status {
    rejected(invalid.into())
}

pub(crate) fn internal(error: impl ToString) -> Status {
    Status::internal(error.to_string())
}

pub(crate) fn rejected(rejection: Rejection) -> Status {
    Status::new(code(&rejection), rejection.to_string())
}

fn code(rejection: &Rejection) -> Code {
    use Rejection::*;
    match rejection {
        Invalid(_) | RequestIdReused(_) | Cycle(_) => Code::InvalidArgument,
        UnknownModule { .. } | NoGates(_) => Code::InvalidArgument,
        LimitReached { .. } | OverQuota(_) => Code::ResourceExhausted,
        UnknownProject(_) | UnknownTask(_) | UnknownAgent { .. } => Code::NotFound,
        UnknownWorker(_) | NoSuchWorker(_) | NoSuchPermission(_) => Code::NotFound,
        TaskExists(_) | BranchTaken { .. } => Code::AlreadyExists,
        NoAgent(_) | NoBaseAgent { .. } | ConfiguredAgent(_) => Code::FailedPrecondition,
        WrongStatus { .. } | BudgetSpent { .. } => Code::FailedPrecondition,
        NoGitHub(_) | FollowsPullRequest(_) => Code::FailedPrecondition,
        MovedOn { .. } | Landing { .. } | Concerns { .. } => Code::FailedPrecondition,
        MergeBelowFirst { .. } | NothingToMerge(_) => Code::FailedPrecondition,
        UnderWay { .. } | PullRequestStandsOn { .. } => Code::FailedPrecondition,
        ProjectBusy { .. } | SharedMerge(_) => Code::FailedPrecondition,
        StaleAttempt { .. } | WrongStep { .. } | WrongCommit { .. } => Code::FailedPrecondition,
        NoSuchToken(_) | NoSuchWebhook(_) => Code::NotFound,
        TokenExists(_) => Code::AlreadyExists,
        NoOperatorLeft => Code::FailedPrecondition,
        Import { cause, .. } => code(cause),
        Outdated(_) => Code::Aborted,
    }
}

/// The error for a change of the members or of the leader that failed.
pub(crate) fn unchanged(error: ChangeError) -> Status {
    let code = match error {
        ChangeError::NoSuchMember(_) => Code::NotFound,
        ChangeError::Refused(_) => Code::FailedPrecondition,
        ChangeError::Unknown(_) => Code::Unavailable,
    };
    Status::new(code, error.to_string())
}

/// The error for `what`, which the cluster cannot store until it has a newer format.
pub(crate) fn needs_upgrade(what: &str) -> Status {
    Status::failed_precondition(format!(
        "{what} needs a newer format than the cluster has; finish the upgrade, for which \
         `gateraft cluster status` names the replicas"
    ))
}

/// The error for a call that has certainly written nothing, and may be tried again.
pub(crate) fn not_applied(message: String) -> Status {
    marked_not_applied(Status::unavailable(message))
}

fn marked_not_applied(mut status: Status) -> Status {
    status.metadata_mut().insert(metadata::NOT_APPLIED, MetadataValue::from_static("true"));
    status
}

/// The error for a call that an overloaded leader refuses. It tells the caller how long to wait.
pub(crate) fn busy(leader: &str, wait_ms: u64) -> Status {
    let mut status = Status::resource_exhausted(format!(
        "the leader {leader} has more requests than it can take; try again in {wait_ms} ms"
    ));
    status.metadata_mut().insert(metadata::RETRY_AFTER_MS, wait_ms.into());
    marked_not_applied(status)
}

pub(crate) fn no_quorum(replica: &str) -> Status {
    not_applied(format!(
        "no quorum: {replica} is in touch with no leader that has a majority of the replicas; \
         see `gateraft cluster status`"
    ))
}

/// The error for a write whose outcome is not known: it may be in the log, and may yet commit.
pub(crate) fn outcome_unknown(replica: &str) -> Status {
    Status::unavailable(format!(
        "no quorum confirmed the request to {replica} in time; see `gateraft cluster status`"
    ))
}

/// The error for a call that was passed on to the leader, which may have taken it.
pub(crate) fn unanswered(replica: &str, leader: &str, why: &str) -> Status {
    Status::unavailable(format!(
        "{replica} passed the request on to {leader}, and got no answer: {why}"
    ))
}

pub(crate) fn too_many_connections(replica: &str) -> Status {
    not_applied(format!(
        "{replica} serves as many connections as its limit on open files allows; raise that limit"
    ))
}

pub(crate) fn unexpected(reply: Reply) -> Status {
    Status::internal(format!("the state machine gave an answer of the wrong kind: {reply:?}"))
}
