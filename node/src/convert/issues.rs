//! Converts between tasks and the messages about their issues.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{Command, Issue, ProjectId, Repository, Status, Task, TaskSpec};

/// What the task's issue should show.
pub(crate) fn issue_task(task: &Task) -> pb::IssueTask {
    let (question_number, question) = task.question().unzip();
    pb::IssueTask {
        id: task.key.task.to_string(),
        status: task.status().to_string(),
        pull_request_url: task.pull_request().map(|found| found.url.clone()),
        question: question.map(Into::into),
        question_number: question_number.unwrap_or_default(),
        close: task.status() == Status::Done,
    }
}

/// The command that makes a task of what a worker has found for this order.
pub(crate) fn take_issue(
    project: ProjectId,
    repository: Repository,
    order: &pb::IssueOrder,
    pb::issue_result::Offer { title, prompt, url }: pb::issue_result::Offer,
) -> Command {
    let spec = TaskSpec { title, prompt, ..TaskSpec::default() }.into();
    let issue = Issue { repository, number: order.number, url, label: order.label.clone() };
    Command::TakeIssue { project, issue, spec }
}
