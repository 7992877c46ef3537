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
use crate::evidence::{self, Evidence};
use crate::layout::Layout;
use crate::progress::{self, Milestone};
use crate::queue::{Entry, Place, Queue};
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
    evidence: Evidence<'a>,
    approvals: Vec<Approval>,
    place: Place<'a>,
    queue_length: usize,
    /// The tasks that it comes after, and that wait for a person too.
    waiting_below: Vec<&'a Entry>,
    /// Whether the visitor is going through the review queue.
    is_from_queue: bool,
    /// The attempt whose log is open.
    shown: Option<&'a Attempt>,
}

#[derive(Deserialize)]
pub(crate) struct ShowQuery {
    attempt: Option<u64>,
    #[serde(default)]
    queue: bool,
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
    let chosen = task.attempts.iter().find(|attempt| Some(attempt.number()) == query.attempt);
    // Reading the queue takes a look at every task, so it is left out where it is of no use.
    let waits = matches!(&*task.status, "awaiting_user" | "blocked" | "changes_requested");
    let queue = match waits || query.queue {
        true => Queue::read(&visitor.client).await?,
        false => Queue::default(),
    };
    Ok(render(&TaskPage {
        layout,
        url: url(&name),
        place: queue.place_of(&name),
        queue_length: queue.entries.len(),
        waiting_below: queue.entries_of(&name.project, &task.after),
        is_from_queue: query.queue,
        project: name.project,
        task: &task,
        milestones: progress::of(&task),
        evidence: Evidence::of(&task),
        approvals,
        shown: chosen.or(task.last_attempt_with_output()),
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

/// An attempt's outcome, with `finished` for `accepted`. A request for changes is an accepted
/// result too, and must not look like a pass.
fn outcome(attempt: &Attempt) -> &str {
    if attempt.outcome == "accepted" { "finished" } else { &attempt.outcome }
}

impl TaskPage<'_> {
    fn is_open(&self) -> bool {
        !matches!(&*self.task.status, "done" | "cancelled")
    }

    /// Whether a new prompt or new dependencies would stop the task, and have its work changed.
    fn edit_may_restart(&self) -> bool {
        let is_stopped =
            matches!(&*self.task.status, "blocked" | "changes_requested" | "cancelled");
        !self.task.attempts.is_empty() && (self.task.mergeable || !is_stopped)
    }

    /// What the task waits for, unless that is only a press of one of the page's buttons.
    fn wait_reason(&self) -> Option<&str> {
        let is_visitors_turn = self.layout.may_act
            && self.task.status == "awaiting_user"
            && self.task.commit != self.task.base_commit
            && self.task.pull_request.is_none()
            && self.waiting_below.is_empty();
        self.task.waiting_for.as_deref().filter(|_| !is_visitors_turn)
    }

    /// Where a decision on the task leads. Empty if the visitor stays on this page.
    fn after_decision(&self) -> String {
        match self.is_from_queue {
            true => self.place.next.map_or("/".into(), Entry::review_url),
            false => String::new(),
        }
    }

    /// Whether the diff shows a commit that waits for a person, who is then taken to have seen it.
    fn is_under_review(&self) -> bool {
        self.place.number.is_some() && self.task.draft.is_none()
    }

    /// The commit whose diff is shown, which is the draft if there is one.
    fn shown_commit(&self) -> Option<&str> {
        self.task.draft.as_ref().map(|draft| &*draft.commit).or(self.task.commit.as_deref())
    }

    /// How many findings and concerns there are for the diff to show.
    fn remark_count(&self) -> usize {
        let verdicts = self.evidence.on(self.shown_commit().unwrap_or_default());
        verdicts.map(|verdict| verdict.findings.len() + verdict.concerns.len()).sum()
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

    /// The budget as a person would type it.
    fn typed_limit(&self) -> String {
        self.limit().map_or("unlimited".into(), money::plain_usd)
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
