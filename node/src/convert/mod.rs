//! Between wire types and the state machine's.

mod agents;
mod assignment;
mod check;
mod events;
mod examination;
mod project;
mod pull_requests;
mod requests;
mod search;
mod views;

pub(crate) use agents::agents;
pub(crate) use assignment::{assignment, diff_subject};
pub(crate) use events::{cluster_event, set_webhook, webhook};
pub(crate) use examination::examination;
pub use project::check_project;
pub(crate) use project::{budget, labels, project};
pub(crate) use pull_requests::{pull_request_order, sighting};
pub use requests::check_backlog;
pub(crate) use requests::{
    attempt, failure, import, merge_result, parse, revision, spec, task_key, token, verdict, worker,
};
pub(crate) use search::{search, task_group};
pub(crate) use views::{
    answer, approval, change, count, gate_state, gate_state_count, project_summaries, summary,
    task, token_out,
};

use gateraft_proto::report_limits;
use gateraft_statemachine::limits;

// Workers know the limits only through the API's crate.
const _: () = assert!(
    report_limits::FINDINGS == limits::FINDINGS
        && report_limits::FINDINGS_BYTES == limits::FINDINGS_BYTES
        && report_limits::REASON_BYTES == limits::REASON_BYTES
        && report_limits::SKIP_REASON_BYTES == limits::SKIP_REASON_BYTES
        && report_limits::NOTE_BYTES == limits::NOTE_BYTES
        && report_limits::REVIEWS == limits::REVIEWS
);
