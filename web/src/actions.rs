//! What the page's forms do. Each calls the API, which checks the input and the role.

use std::collections::BTreeMap;

use axum::Form;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Redirect;
use gateraft_proto::money;
use gateraft_proto::v1::*;
use serde::Deserialize;

use crate::error::ErrorPage;
use crate::task;
use crate::visitor::Visitor;

/// The most characters in an id that is made from a title.
const LONGEST_ID: usize = 40;
/// An empty request id, which the client replaces with one of its own.
const NO_ID: String = String::new();

type ActionResult = Result<Redirect, ErrorPage>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct SubmitForm {
    id: String,
    title: String,
    prompt: String,
    branch: String,
    module: String,
    after: String,
    priority: String,
    budget: String,
}

/// The fields that a person has changed. The others are absent.
#[derive(Deserialize)]
pub(crate) struct EditForm {
    title: Option<String>,
    prompt: Option<String>,
    after: Option<String>,
    priority: Option<String>,
    budget: Option<String>,
    restart: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub(crate) enum TaskAction {
    Merge { commit: String, accept_concerns: Option<String> },
    RequestChanges { comment: String },
    Answer { text: String },
    Unblock { budget: String, note: String, fresh: Option<String> },
    Edit(EditForm),
    Retry,
    Cancel,
    Reopen,
}

#[derive(Deserialize)]
pub(crate) struct ApprovalForm {
    allow: bool,
}

#[derive(Deserialize)]
pub(crate) struct NameForm {
    name: String,
}

pub(crate) async fn submit(
    Visitor { client, .. }: Visitor,
    Path(project): Path<String>,
    Form(form): Form<SubmitForm>,
) -> ActionResult {
    let from_title = || {
        // The id goes into refs, which are pushed.
        let title = gateraft_secrets::mask(&form.title);
        let start: String = slug::slugify(title).chars().take(LONGEST_ID).collect();
        start.trim_end_matches('-').into()
    };
    let name = TaskRef { project, id: non_empty(&form.id).unwrap_or_else(from_title) };
    let request = SubmitTaskRequest {
        task: Some(name.clone()),
        title: form.title.trim().into(),
        prompt: non_empty(&form.prompt).unwrap_or_default(),
        branch: non_empty(&form.branch),
        module: non_empty(&form.module),
        after: ids(&form.after),
        priority: priority(&form.priority)?,
        budget: budget(&form.budget)?,
        ..Default::default()
    };
    client.submit_task(request).await?;
    Ok(Redirect::to(&task::url(&name)))
}

pub(crate) async fn change(
    Visitor { client, .. }: Visitor,
    Path((project, id)): Path<(String, String)>,
    Form(change): Form<TaskAction>,
) -> ActionResult {
    let name = TaskRef { project, id };
    let task = Some(name.clone());
    match change {
        TaskAction::Merge { commit, accept_concerns } => {
            let (commit, accept_concerns) = (Some(commit), accept_concerns.is_some());
            client
                .merge_task(MergeTaskRequest { request_id: NO_ID, task, commit, accept_concerns })
                .await?;
        }
        TaskAction::RequestChanges { comment } => {
            let comment = non_empty(&comment).unwrap_or_default();
            client
                .request_changes(RequestChangesRequest { request_id: NO_ID, task, comment })
                .await?;
        }
        TaskAction::Answer { text } => {
            let text = non_empty(&text).unwrap_or_default();
            client.answer_task(AnswerTaskRequest { request_id: NO_ID, task, text }).await?;
        }
        TaskAction::Unblock { budget: amount, note, fresh } => {
            let (budget, note) = (budget(&amount)?, non_empty(&note));
            client
                .unblock_task(UnblockTaskRequest {
                    task,
                    budget,
                    note,
                    fresh: fresh.is_some(),
                    ..Default::default()
                })
                .await?;
        }
        TaskAction::Edit(form) => {
            client.edit_task(EditTaskRequest { task, ..form.into_request()? }).await?;
        }
        TaskAction::Reopen => {
            client.reopen_task(ReopenTaskRequest { request_id: NO_ID, task }).await?;
        }
        TaskAction::Retry => {
            client.retry_task(RetryTaskRequest { request_id: NO_ID, task, fresh: false }).await?;
        }
        TaskAction::Cancel => {
            client.cancel_task(CancelTaskRequest { request_id: NO_ID, task }).await?;
        }
    }
    Ok(Redirect::to(&task::url(&name)))
}

impl EditForm {
    fn into_request(self) -> Result<EditTaskRequest, ErrorPage> {
        let text = |field: Option<String>| field.map(|it| non_empty(&it).unwrap_or_default());
        Ok(EditTaskRequest {
            title: text(self.title),
            prompt: text(self.prompt),
            after: self.after.map(|field| edit_task_request::Dependencies { ids: ids(&field) }),
            priority: self.priority.as_deref().map(priority).transpose()?,
            budget: budget(&self.budget.unwrap_or_default())?,
            restart: self.restart.is_some(),
            ..Default::default()
        })
    }
}

/// Merges many tasks. Each field is named `project/id`, and holds the commit that the person saw.
/// A project's tasks all join the line, or none does.
pub(crate) async fn merge_many(
    Visitor { client, .. }: Visitor,
    Form(fields): Form<Vec<(String, String)>>,
) -> ActionResult {
    let mut requests = BTreeMap::<_, MergeTasksRequest>::new();
    for (name, commit) in &fields {
        let (project, id) = name.split_once('/').ok_or_else(|| invalid(name, "is no task"))?;
        let request = requests.entry(project).or_default();
        request.tasks.push(id.into());
        request.commits.insert(id.into(), commit.clone());
    }
    let (mut merged, mut refusal) = (Vec::new(), None);
    for (project, request) in requests {
        match client.merge_tasks(MergeTasksRequest { project: project.into(), ..request }).await {
            Ok(_) => merged.push(project),
            Err(error) => refusal = refusal.or(Some(ErrorPage::from(error))),
        }
    }
    match refusal {
        None => Ok(Redirect::to("/")),
        Some(refusal) if merged.is_empty() => Err(refusal),
        Some(refusal) => {
            Err(refusal.after(&format!("the tasks of {} are in line, but", merged.join(" and "))))
        }
    }
}

pub(crate) async fn answer(
    Visitor { client, .. }: Visitor,
    Path(id): Path<String>,
    Form(ApprovalForm { allow }): Form<ApprovalForm>,
) -> ActionResult {
    client.answer_approval(AnswerApprovalRequest { request_id: NO_ID, id, allow }).await?;
    Ok(Redirect::to("/"))
}

pub(crate) async fn parallelize(
    Visitor { client, .. }: Visitor,
    Path(project): Path<String>,
    Form(NameForm { name: module }): Form<NameForm>,
) -> ActionResult {
    let board = format!("/projects/{project}");
    client
        .parallelize_agent(ParallelizeAgentRequest { request_id: NO_ID, project, module })
        .await?;
    Ok(Redirect::to(&board))
}

pub(crate) async fn rearm(
    Visitor { client, .. }: Visitor,
    Path(project): Path<String>,
    Form(NameForm { name }): Form<NameForm>,
) -> ActionResult {
    let board = format!("/projects/{project}");
    client
        .rearm_agents(RearmAgentsRequest { request_id: NO_ID, project, agent: Some(name) })
        .await?;
    Ok(Redirect::to(&board))
}

fn ids(field: &str) -> Vec<String> {
    field.split([',', ' ']).filter_map(non_empty).collect()
}

fn priority(field: &str) -> Result<i32, ErrorPage> {
    let number = non_empty(field).map_or(Ok(0), |text| text.parse());
    number.map_err(|_| invalid("priority", "expected a whole number, such as 10"))
}

fn budget(field: &str) -> Result<Option<Budget>, ErrorPage> {
    let budget = non_empty(field).map(|text| money::parse_budget(text.trim_start_matches('$')));
    budget.transpose().map_err(|cause| invalid("budget", cause))
}

fn invalid(field: &str, cause: &str) -> ErrorPage {
    ErrorPage::new(StatusCode::BAD_REQUEST, format!("{field}: {cause}"))
}

/// A field's trimmed text, if it has any. A browser sends empty fields too, and ends lines with
/// CRLF.
fn non_empty(field: &str) -> Option<String> {
    Some(field.trim().replace("\r\n", "\n")).filter(|text| !text.is_empty())
}
