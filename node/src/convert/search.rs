//! Converts a search for tasks from the API's request, and its results and the review queue to the API's messages.

use std::collections::BTreeSet;

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{Invalid, Matches, ReviewKind, Search, State, Task, Timestamp};

use super::evidence::{check_result_out, concern_out};
use super::views::{block, summary, waiting_for};

const LONGEST_TEXT_BYTES: usize = 1000;
const REVIEW_ITEMS: usize = 200;

pub(crate) fn search(request: pb::SearchTasksRequest, most: usize) -> Result<Search, Invalid> {
    let pb::SearchTasksRequest { text, status, page_size, page_token, project: _ } = request;
    if text.len() > LONGEST_TEXT_BYTES {
        return Err(Invalid::new("text", format!("is longer than {LONGEST_TEXT_BYTES} bytes")));
    }
    let after = page_token
        .split_once(':')
        .and_then(|(updated, id)| Some((Timestamp(updated.parse().ok()?), id.parse().ok()?)));
    if after.is_none() && !page_token.is_empty() {
        return Err(Invalid::new("page_token", "is not from an earlier answer"));
    }
    let page_size = if page_size == 0 { most } else { most.min(page_size as usize) };
    Ok(Search { text, status, after, page_size })
}

pub(crate) fn task_group(state: &State, matches: Matches) -> pb::TaskGroup {
    let tasks = matches.page.iter().map(|task| found(state, task));
    let last = matches.page.last().filter(|_| matches.has_more);
    pb::TaskGroup {
        status: matches.status.to_string(),
        count: matches.count,
        tasks: tasks.collect(),
        next_page_token: last
            .map(|task| format!("{}:{}", task.updated().0, task.key.task))
            .unwrap_or_default(),
    }
}

fn found(state: &State, task: &Task) -> pb::FoundTask {
    pb::FoundTask {
        task: Some(summary(state, task)),
        updated_unix_ms: task.updated().0,
        waiting_for: waiting_for(state, task),
        blocked: block(task),
    }
}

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
