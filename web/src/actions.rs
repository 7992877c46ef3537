//! What the page's forms do. Each is one call of the API, which checks the input and the role.

use axum::Form;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Redirect;
use gateraft_proto::money;
use gateraft_proto::v1::*;
use serde::Deserialize;

use crate::problem::Problem;
use crate::task;
use crate::visitor::Visitor;

/// Of an id that is made from a title.
const LONGEST_ID: usize = 40;
/// The client draws one.
const NO_ID: String = String::new();

type Next = Result<Redirect, Problem>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Submission {
    id: String,
    title: String,
    prompt: String,
    branch: String,
    module: String,
    after: String,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub(crate) enum Change {
    Merge { commit: String },
    RequestChanges { comment: String },
    Unblock { budget: String, note: String },
    Retry,
    Cancel,
}

#[derive(Deserialize)]
pub(crate) struct Reply {
    allow: bool,
}

#[derive(Deserialize)]
pub(crate) struct Named {
    name: String,
}

pub(crate) async fn submit(
    Visitor(client): Visitor,
    Path(project): Path<String>,
    Form(form): Form<Submission>,
) -> Next {
    let from_title = || {
        let start: String = slug::slugify(&form.title).chars().take(LONGEST_ID).collect();
        start.trim_end_matches('-').into()
    };
    let name = TaskRef { project, id: filled(&form.id).unwrap_or_else(from_title) };
    let request = SubmitTaskRequest {
        task: Some(name.clone()),
        title: form.title.trim().into(),
        prompt: filled(&form.prompt).unwrap_or_default(),
        branch: filled(&form.branch),
        module: filled(&form.module),
        after: form.after.split([',', ' ']).filter_map(filled).collect(),
        ..Default::default()
    };
    client.submit_task(request).await?;
    Ok(Redirect::to(&task::url(&name)))
}

pub(crate) async fn change(
    Visitor(client): Visitor,
    Path((project, id)): Path<(String, String)>,
    Form(change): Form<Change>,
) -> Next {
    let name = TaskRef { project, id };
    let task = Some(name.clone());
    match change {
        Change::Merge { commit } => {
            let commit = Some(commit);
            client.merge_task(MergeTaskRequest { request_id: NO_ID, task, commit }).await?;
        }
        Change::RequestChanges { comment } => {
            let comment = filled(&comment).unwrap_or_default();
            client
                .request_changes(RequestChangesRequest { request_id: NO_ID, task, comment })
                .await?;
        }
        Change::Unblock { budget, note } => {
            let invalid = |cause| Problem::new(StatusCode::BAD_REQUEST, format!("budget: {cause}"));
            let budget = filled(&budget).map(|text| money::parse_budget(&text));
            let (budget, note) = (budget.transpose().map_err(invalid)?, filled(&note));
            client
                .unblock_task(UnblockTaskRequest { task, budget, note, ..Default::default() })
                .await?;
        }
        Change::Retry => {
            client.retry_task(RetryTaskRequest { request_id: NO_ID, task }).await?;
        }
        Change::Cancel => {
            client.cancel_task(CancelTaskRequest { request_id: NO_ID, task }).await?;
        }
    }
    Ok(Redirect::to(&task::url(&name)))
}

pub(crate) async fn answer(
    Visitor(client): Visitor,
    Path(id): Path<String>,
    Form(Reply { allow }): Form<Reply>,
) -> Next {
    client.answer_approval(AnswerApprovalRequest { request_id: NO_ID, id, allow }).await?;
    Ok(Redirect::to("/"))
}

pub(crate) async fn parallelize(
    Visitor(client): Visitor,
    Path(project): Path<String>,
    Form(Named { name: module }): Form<Named>,
) -> Next {
    let board = format!("/projects/{project}");
    client
        .parallelize_agent(ParallelizeAgentRequest { request_id: NO_ID, project, module })
        .await?;
    Ok(Redirect::to(&board))
}

pub(crate) async fn rearm(
    Visitor(client): Visitor,
    Path(project): Path<String>,
    Form(Named { name }): Form<Named>,
) -> Next {
    let board = format!("/projects/{project}");
    client
        .rearm_agents(RearmAgentsRequest { request_id: NO_ID, project, agent: Some(name) })
        .await?;
    Ok(Redirect::to(&board))
}

/// A browser sends an empty field too, and ends lines with CRLF.
fn filled(field: &str) -> Option<String> {
    Some(field.trim().replace("\r\n", "\n")).filter(|text| !text.is_empty())
}
