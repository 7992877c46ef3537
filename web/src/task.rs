//! One task, and the output of its attempts.

use askama::Template;
use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::IntoResponse;
use gateraft_proto::money;
use gateraft_proto::v1::*;
use serde::Deserialize;

use crate::problem::{Problem, Shown, render};
use crate::steps::{self, Step};
use crate::visitor::{Frame, Visitor};
use crate::words;

#[derive(Template)]
#[template(path = "task.html")]
struct TaskPage<'a> {
    frame: Frame,
    project: String,
    /// This page's own.
    url: String,
    task: &'a Task,
    steps: Vec<Step>,
    approvals: Vec<Approval>,
    /// The attempt whose log is open.
    shown: Option<&'a Attempt>,
}

#[derive(Deserialize)]
pub(crate) struct Choice {
    attempt: Option<u64>,
}

#[derive(Deserialize)]
pub(crate) struct Start {
    #[serde(default)]
    offset: u64,
}

pub(crate) fn url(task: &TaskRef) -> String {
    format!("/projects/{}/tasks/{}", task.project, task.id)
}

pub(crate) async fn show(
    visitor: Visitor,
    Path((project, id)): Path<(String, String)>,
    Query(choice): Query<Choice>,
) -> Shown {
    let frame = visitor.frame(Some(&project)).await?;
    let name = TaskRef { project, id };
    let request = GetTaskRequest { task: Some(name.clone()), wait_after_event: None };
    let task = visitor.0.get_task(request).await?.task.unwrap_or_default();
    let mut approvals = Vec::new();
    if task.suspended.is_some() {
        let project = Some(name.project.clone());
        let request = ListApprovalsRequest { project, ..Default::default() };
        approvals = visitor.0.list_approvals(request).await?.approvals;
        approvals.retain(|approval| approval.task.as_ref() == Some(&name));
    }
    let chosen = task.attempts.iter().find(|attempt| Some(sequence(attempt)) == choice.attempt);
    // Publishing and merging print little, so the log that opens is an agent's or a gate's.
    let telling = task.attempts.iter().rfind(|attempt| {
        attempt.outcome == "failed" || !matches!(&*attempt.step, "publish" | "merge")
    });
    Ok(render(&TaskPage {
        frame,
        url: url(&name),
        project: name.project,
        task: &task,
        steps: steps::of(&task),
        approvals,
        shown: chosen.or(telling),
    }))
}

/// One piece of the log, which is empty at its present end.
pub(crate) async fn log(
    visitor: Visitor,
    Path((project, id, cluster, sequence)): Path<(String, String, u64, u64)>,
    Query(Start { offset }): Query<Start>,
) -> Result<impl IntoResponse, Problem> {
    let (task, attempt) = (Some(TaskRef { project, id }), Some(Token { cluster, sequence }));
    let piece = visitor.0.read_log(ReadLogRequest { task, attempt, offset }).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], piece.data))
}

fn sequence(attempt: &Attempt) -> u64 {
    attempt.token.unwrap_or_default().sequence
}

/// A request for changes is an accepted result too, and must not look like a pass.
fn outcome(attempt: &Attempt) -> &str {
    if attempt.outcome == "accepted" { "finished" } else { &attempt.outcome }
}

impl TaskPage<'_> {
    fn is_open(&self) -> bool {
        !matches!(&*self.task.status, "done" | "cancelled")
    }

    /// A merge that was refused can be asked for again.
    fn can_merge(&self) -> bool {
        let Task { status, attempts, .. } = self.task;
        let was_merging = attempts.last().is_some_and(|attempt| attempt.step == "merge");
        status == "awaiting_user" || status == "blocked" && was_merging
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

    /// A worker reported the address, and only a web address is safe to follow.
    fn pull_request(&self) -> Option<&PullRequest> {
        let is_web = |url: &str| url.starts_with("https://") || url.starts_with("http://");
        self.task.pull_request.as_ref().filter(|pull| is_web(&pull.url))
    }
}
