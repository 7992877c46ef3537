//! The gRPC codes of rejections, overload and a lost quorum.

use gateraft_proto::metadata;
use gateraft_raft::ChangeError;
use gateraft_statemachine::{Invalid, Rejection, Reply};
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use crate::node::Node;

/// A refused caller is told to wait one to three times this, so that they do not all come back at once.
const RETRY_HINT_MS: u64 = 100;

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
        LimitReached { .. } | OverQuota(_) => Code::ResourceExhausted,
        UnknownProject(_) | UnknownTask(_) | UnknownAgent { .. } => Code::NotFound,
        UnknownWorker(_) | NoSuchWorker(_) | NoSuchApproval(_) => Code::NotFound,
        TaskExists(_) | BranchTaken { .. } => Code::AlreadyExists,
        NoAgent(_) | NoBaseAgent { .. } | ConfiguredAgent(_) => Code::FailedPrecondition,
        WrongStatus { .. } | BudgetSpent { .. } => Code::FailedPrecondition,
        NoGitHub(_) | FollowsPullRequest(_) => Code::FailedPrecondition,
        MovedOn { .. } | Landing { .. } => Code::FailedPrecondition,
        StaleToken { .. } | WrongStep { .. } | WrongCommit { .. } => Code::FailedPrecondition,
        NoSuchToken(_) | NoSuchWebhook(_) => Code::NotFound,
        TokenExists(_) => Code::AlreadyExists,
        NoOperatorLeft => Code::FailedPrecondition,
        Import { cause, .. } => code(cause),
        Outdated(_) => Code::Aborted,
    }
}

pub(crate) fn unchanged(error: ChangeError) -> Status {
    let code = match error {
        ChangeError::NoSuchMember(_) => Code::NotFound,
        ChangeError::Refused(_) => Code::FailedPrecondition,
        ChangeError::Unknown(_) => Code::Unavailable,
    };
    Status::new(code, error.to_string())
}

/// The call may be tried again, and this try has certainly written nothing.
pub(crate) fn not_applied(message: String) -> Status {
    marked_not_applied(Status::unavailable(message))
}

fn marked_not_applied(mut status: Status) -> Status {
    status.metadata_mut().insert(metadata::NOT_APPLIED, MetadataValue::from_static("true"));
    status
}

pub(crate) fn busy(node: &Node) -> Status {
    node.meters.overloads.inc();
    let wait_ms = RETRY_HINT_MS + node.random() % (2 * RETRY_HINT_MS);
    let mut status = Status::resource_exhausted(format!(
        "the leader {} has more requests than it can take; try again in {wait_ms} ms",
        node.group.name()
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

/// The write may be in the log, and may yet commit.
pub(crate) fn outcome_unknown(replica: &str) -> Status {
    Status::unavailable(format!(
        "no quorum confirmed the request to {replica} in time; see `gateraft cluster status`"
    ))
}

pub(crate) fn unexpected(reply: Reply) -> Status {
    Status::internal(format!("the state machine gave an answer of the wrong kind: {reply:?}"))
}
