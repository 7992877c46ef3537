//! Converts the review queue to the API's message.

use std::collections::BTreeSet;

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{ReviewKind, State, Task};

use super::evidence::{check_result_out, concern_out};
use super::search::found;

const REVIEW_ITEMS: usize = 200;

pub(crate) fn review_queue(state: &State) -> pb::GetReviewQueueResponse {
    let (first, count) = state.review_queue(REVIEW_ITEMS);
    let items = first.iter().map(|(kind, task)| pb::ReviewItem {
        project: task.key.project.to_string(),
        kind: String::from(match kind {
            ReviewKind::Question => "question",
            ReviewKind::Concerns => "concerns",
            ReviewKind::Ready => "ready",
            ReviewKind::Stopped => "stopped",
        }),
        found: Some(found(state, task)),
        commit: task.commit().map(ToString::to_string),
        summary: task.summary().map(Into::into),
        concern: task.concerns().first().copied().map(concern_out),
        checks: newest_checks(task),
        changes_nothing: task.changes_nothing(),
    });
    pb::GetReviewQueueResponse { items: items.collect(), count }
}

/// The results in each gate's newest verdict on the task's commit.
fn newest_checks(task: &Task) -> Vec<pb::CheckResult> {
    let on_commit = task.verdicts.iter().rev().take_while(|it| Some(&it.commit) == task.commit());
    let mut gates = BTreeSet::new();
    let newest = Vec::from_iter(on_commit.filter(|verdict| gates.insert(verdict.gate.clone())));
    newest.iter().rev().flat_map(|it| it.evidence.checks.iter()).map(check_result_out).collect()
}
