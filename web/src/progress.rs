//! How far a task has come: dev, each gate, and then a person.

use gateraft_proto::v1::{Decision, Task};

use crate::display;

pub(crate) struct Milestone {
    pub name: String,
    pub state: &'static str,
    pub tone: &'static str,
}

type StateAndTone = (&'static str, &'static str);

const NOT_REACHED: StateAndTone = ("Not reached", "plain");

pub(crate) fn of(task: &Task) -> Vec<Milestone> {
    let milestone = |name: &str, (state, tone)| Milestone { name: name.into(), state, tone };
    let gates = task.gates.iter().map(|name| milestone(display::gate(name), gate(task, name)));
    [milestone("Dev", dev(task))]
        .into_iter()
        .chain(gates)
        .chain([milestone("You", person(task))])
        .collect()
}

/// The step that a blocked task stopped at, as attempts name it.
fn blocked_at(task: &Task) -> Option<&str> {
    let last = task.attempts.last().map(|attempt| &*attempt.step);
    match &*task.blocked.as_ref()?.origin {
        _ if task.mergeable => Some("merge"),
        "agent" => Some("write"),
        _ => last.or(Some("write")),
    }
}

fn dev(task: &Task) -> StateAndTone {
    match &*task.status {
        "todo" => ("Queued", "plain"),
        "working" => ("Working", "busy"),
        "changes_requested" => ("To correct", "warn"),
        _ if matches!(blocked_at(task), Some("write" | "correct" | "rebase")) => ("Blocked", "bad"),
        _ if task.commit.is_some() => ("Committed", "good"),
        _ => NOT_REACHED,
    }
}

fn gate(task: &Task, name: &str) -> StateAndTone {
    let on_commit = task.verdicts.iter().filter(|verdict| verdict.commit == task.commit());
    match on_commit.rev().find(|verdict| verdict.gate == name).map(|verdict| verdict.decision()) {
        _ if blocked_at(task).and_then(|step| step.strip_prefix("run_")) == Some(name) => {
            ("Blocked", "bad")
        }
        _ if task.status.strip_prefix("awaiting_") == Some(name) => ("Checking", "busy"),
        // A task that has landed in a candidate is at the commit that was built for that.
        None if task.merged_as.is_some() && task.pull_request.is_none() => ("Approved", "good"),
        Some(Decision::Approved) => ("Approved", "good"),
        Some(_) => ("Sent back", "warn"),
        None => NOT_REACHED,
    }
}

fn person(task: &Task) -> StateAndTone {
    match &*task.status {
        "publishing" => ("Publishing", "busy"),
        "awaiting_user" => ("Your turn", "busy"),
        "merging" => ("Merging", "busy"),
        "done" => ("Done", "good"),
        "cancelled" => ("Cancelled", "plain"),
        _ if matches!(blocked_at(task), Some("publish" | "merge")) => ("Blocked", "bad"),
        _ => NOT_REACHED,
    }
}
