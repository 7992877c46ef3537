//! Conversions between the API's protobuf messages and the state machine's types.

mod agents;
mod assignment;
mod backlog;
mod briefing;
mod doctor;
mod events;
mod evidence;
mod gate_states;
mod issues;
mod merge_line;
mod merge_steps;
mod projects;
mod pull_requests;
mod replies;
mod requests;
mod review_queue;
mod search;
mod settings;
mod views;

pub(crate) use agents::agents;
pub(crate) use assignment::{assignment, budget_of_attempt, diff_subject};
pub(crate) use backlog::{edit, import, imported, spec};
pub(crate) use doctor::{examination, gate_trial, gate_trials};
pub(crate) use events::{cluster_event, set_webhook, webhook};
pub(crate) use evidence::{check_run, flaky_test_out};
pub(crate) use gate_states::{gate_state, gate_state_count};
pub(crate) use issues::{issue_task, take_issue};
pub(crate) use merge_line::{merge_line, merges};
pub(crate) use projects::project_summaries;
pub(crate) use pull_requests::{observed_pull_request, pull_request_order};
pub(crate) use replies::{answer, change, count};
pub(crate) use requests::{
    attempt, attempt_id, budget, capabilities, failure, labels, merge_many, merge_result, parse,
    parse_at, revision, saved_work, task_key, verdict, worker,
};
pub(crate) use review_queue::review_queue;
pub(crate) use search::{search, task_group};
pub(crate) use settings::{forge, intake, passed_env};
pub(crate) use views::{approval, attempt_id_out, summary, task};
