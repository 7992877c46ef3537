//! One task, and the output of its attempts.

use askama::Template;
use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::IntoResponse;
use gateraft_proto::money;
use gateraft_proto::v1::*;
use serde::Deserialize;

use crate::display;
use crate::error::{ErrorPage, PageResult, render};
use crate::layout::Layout;
use crate::progress::{self, Milestone};
use crate::visitor::Visitor;

#[derive(Template)]
#[template(path = "task.html")]
struct TaskPage<'a> {
    layout: Layout,
    project: String,
    /// The URL of this page.
    url: String,
    task: &'a Task,
    milestones: Vec<Milestone>,
    approvals: Vec<Approval>,
    /// The attempt whose log is open.
    shown: Option<&'a Attempt>,
}

#[derive(Deserialize)]
pub(crate) struct ShowQuery {
    attempt: Option<u64>,
}

#[derive(Deserialize)]
pub(crate) struct LogQuery {
    #[serde(default)]
    offset: u64,
}

pub(crate) fn url(task: &TaskRef) -> String {
    format!("/projects/{}/tasks/{}", task.project, task.id)
}

pub(crate) async fn show(
    visitor: Visitor,
    Path((project, id)): Path<(String, String)>,
    Query(query): Query<ShowQuery>,
) -> PageResult {
    let layout = visitor.layout(Some(&project)).await?;
    let name = TaskRef { project, id };
    let request = GetTaskRequest { task: Some(name.clone()), wait_after_event: None };
    let task = visitor.client.get_task(request).await?.task.unwrap_or_default();
    let mut approvals = Vec::new();
    if task.suspended.is_some() {
        let project = Some(name.project.clone());
        let request = ListApprovalsRequest { project, ..Default::default() };
        approvals = visitor.client.list_approvals(request).await?.approvals;
        approvals.retain(|approval| approval.task.as_ref() == Some(&name));
    }
    let chosen = task.attempts.iter().find(|attempt| Some(sequence(attempt)) == query.attempt);
    // Publishing and merging print little, so the log that opens is an agent's or a gate's.
    let last_with_output = task.attempts.iter().rfind(|attempt| {
        attempt.outcome == "failed"
            || !matches!(&*attempt.step, "publish" | "merge" | "build_candidate")
    });
    Ok(render(&TaskPage {
        layout,
        url: url(&name),
        project: name.project,
        task: &task,
        milestones: progress::of(&task),
        approvals,
        shown: chosen.or(last_with_output),
    }))
}

/// One piece of an attempt's log. It is empty if the log has nothing after the offset yet.
pub(crate) async fn log(
    visitor: Visitor,
    Path((project, id, cluster, sequence)): Path<(String, String, u64, u64)>,
    Query(LogQuery { offset }): Query<LogQuery>,
) -> Result<impl IntoResponse, ErrorPage> {
    let (task, attempt) = (Some(TaskRef { project, id }), Some(Token { cluster, sequence }));
    let piece = visitor.client.read_log(ReadLogRequest { task, attempt, offset }).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], piece.data))
}

fn sequence(attempt: &Attempt) -> u64 {
    attempt.token.unwrap_or_default().sequence
}

/// An attempt's outcome, with `finished` for `accepted`. A request for changes is an accepted
/// result too, and must not look like a pass.
fn outcome(attempt: &Attempt) -> &str {
    if attempt.outcome == "accepted" { "finished" } else { &attempt.outcome }
}

impl TaskPage<'_> {
    fn is_open(&self) -> bool {
        !matches!(&*self.task.status, "done" | "cancelled")
    }

    /// The commit whose diff is shown, which is the draft if there is one.
    fn shown_commit(&self) -> Option<&String> {
        self.task.draft.as_ref().map(|draft| &draft.commit).or(self.task.commit.as_ref())
    }

    fn is_shown(&self, attempt: &Attempt) -> bool {
        self.shown.is_some_and(|shown| shown.token == attempt.token)
    }

    fn spent(&self) -> String {
        money::spent(self.task.spent_micros, self.task.spent_unknown)
    }

    fn limit(&self) -> Option<u64> {
        money::limit_micros(self.task.budget)
    }

    fn pull_request(&self) -> Option<&PullRequest> {
        self.task.pull_request.as_ref().filter(|pull| is_web(&pull.url))
    }

    fn issue(&self) -> Option<&gateraft_proto::v1::Issue> {
        self.task.issue.as_ref().filter(|issue| is_web(&issue.url))
    }
}

/// Whether a URL that a worker has reported is a web address. No other kind is safe to link to.
fn is_web(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}
