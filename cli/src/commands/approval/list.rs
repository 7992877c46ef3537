//! `gateraft approval list`.

use anyhow::Result;
use gateraft_proto::v1::{Approval, ListApprovalsRequest, TaskRef};
use serde_json::json;

use crate::api::pages::all_pages;
use crate::command_line::Globals;
use crate::output::terminal::{self, print_list};

/// List the requests that wait for a person
#[derive(clap::Args)]
#[command(after_help = "gateraft approval list")]
pub struct Args {
    project: Option<String>,
}

pub async fn run(Args { project }: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client_for(project.as_deref())?, globals.format());
    let all = all_pages(async |page_token| {
        let request = ListApprovalsRequest { project: project.clone(), page_token };
        client.list_approvals(request).await.map(|page| (page.approvals, page.next_page_token))
    });
    let to_json = |Approval { id, task, step, check, request, worker, age_ms }| {
        let TaskRef { project, id: task } = task.unwrap_or_default();
        json!({
            "id": id,
            "project": project,
            "task": task,
            "step": step,
            "check": check,
            "request": request,
            "worker": worker,
            "age_ms": age_ms,
        })
    };
    let to_row = |row: Approval| {
        let (task, check) = (row.task.unwrap_or_default(), row.check.unwrap_or("-".into()));
        [row.id, task.to_string(), row.step, check, terminal::age(row.age_ms), row.request]
    };
    let header = ["ID", "TASK", "STEP", "CHECK", "AGE", "REQUEST"];
    Ok(print_list(all.await?, format, to_json, header, to_row)?)
}
