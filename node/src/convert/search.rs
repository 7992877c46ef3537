//! Converts a search for tasks from the API's request, and its results to the API's messages.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{Invalid, Matches, Search, State, Task, Timestamp};

use super::views::{block, summary, waiting_for};

const LONGEST_TEXT_BYTES: usize = 1000;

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

pub(super) fn found(state: &State, task: &Task) -> pb::FoundTask {
    pb::FoundTask {
        task: Some(summary(state, task)),
        updated_unix_ms: task.updated().0,
        waiting_for: waiting_for(state, task),
        blocked: block(task),
    }
}
