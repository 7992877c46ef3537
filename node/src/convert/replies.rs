//! Converts the state machine's replies to the API's messages.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::Reply;
use tonic::Status;

use crate::errors;

pub(crate) fn change(reply: Reply) -> Result<pb::TaskChange, Status> {
    match reply {
        Reply::Task { status, changed } => {
            Ok(pb::TaskChange { status: status.to_string(), changed })
        }
        other => Err(errors::unexpected(other)),
    }
}

pub(crate) fn count(reply: Reply) -> Result<u32, Status> {
    match reply {
        Reply::Count(count) => Ok(count),
        other => Err(errors::unexpected(other)),
    }
}

pub(crate) fn answer(reply: Reply) -> Result<pb::Answer, Status> {
    match reply {
        Reply::Answer(answer) => Ok(pb::Answer {
            status: answer.status.to_string(),
            next_action: answer.next_action.map(|step| step.to_string()),
        }),
        other => Err(errors::unexpected(other)),
    }
}
