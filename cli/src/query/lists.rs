//! `gateraft task list`, `gate list`, `agent list` and `approval list`.

use anyhow::Result;
use gateraft_proto::v1::*;
use gateraft_proto::{Client, money};
use serde_json::json;

use super::show::{event_json, suspension_json};
use crate::connect::all_pages;
use crate::terminal::{self, Format, print_list};

pub async fn tasks(
    client: &Client,
    project: String,
    status: Option<String>,
    format: Format,
) -> Result<()> {
    let tasks = all_pages(async |page_token| {
        let request =
            ListTasksRequest { project: project.clone(), status: status.clone(), page_token };
        client.list_tasks(request).await.map(|page| (page.tasks, page.next_page_token))
    });
    let to_json = |t: TaskSummary| {
        json!({
            "id": t.id,
            "title": t.title,
            "status": t.status,
            "spent_micros": t.spent_micros,
            "spent_unknown": t.spent_unknown,
            "suspended": t.suspended.map(suspension_json),
        })
    };
    let to_row = |t: TaskSummary| {
        let status = match t.suspended {
            Some(suspension) => format!("{} (suspended: {})", t.status, suspension.cause),
            None => t.status,
        };
        [t.id, status, money::spent(t.spent_micros, t.spent_unknown), t.title]
    };
    Ok(print_list(tasks.await?, format, to_json, ["ID", "STATUS", "SPENT", "TITLE"], to_row)?)
}

pub async fn gates(client: &Client, project: String, format: Format) -> Result<()> {
    let rows = all_pages(async |page_token| {
        let request = ListGateStatesRequest { project: project.clone(), page_token };
        client.list_gate_states(request).await.map(|page| (page.gate_states, page.next_page_token))
    });
    let to_json = |row: GateState| {
        json!({
            "task": row.task,
            "gate": row.gate,
            "step": row.step,
            "next_action": row.next_action,
            "subagent": row.subagent,
            "worker": row.worker,
            "age_ms": row.age_ms,
            "suspended": row.suspended,
        })
    };
    let to_row = |row: GateState| {
        let [next, check, worker] =
            [row.next_action, row.subagent, row.worker].map(|c| c.unwrap_or("-".into()));
        let check = if row.suspended { check + " (suspended)" } else { check };
        [row.task, row.gate, row.step, next, check, worker, terminal::age(row.age_ms)]
    };
    Ok(print_list(
        rows.await?,
        format,
        to_json,
        ["TASK", "GATE", "STEP", "NEXT", "CHECK", "WORKER", "AGE"],
        to_row,
    )?)
}

pub async fn agents(client: &Client, project: String, events: bool, format: Format) -> Result<()> {
    let mut list = ListAgentsResponse::default();
    let agents = all_pages(async |page_token| {
        list =
            client.list_agents(ListAgentsRequest { project: project.clone(), page_token }).await?;
        Ok((std::mem::take(&mut list.agents), list.next_page_token.clone()))
    });
    let agents = agents.await?;
    if events {
        let to_json = |e: AgentEvent| event_json(e.unix_ms, &e.kind, &e.message, &e.by);
        let to_row = |e: AgentEvent| [terminal::time(e.unix_ms), terminal::deed(&e.message, &e.by)];
        return Ok(print_list(list.events, format, to_json, ["TIME", "EVENT"], to_row)?);
    }
    let to_json = |agent: DevAgent| {
        json!({
            "id": agent.id,
            "module": agent.module,
            "status": agent.status,
            "task": agent.task,
            "branch": agent.branch,
            "task_budget_micros": money::limit_micros(agent.task_budget),
            "max_gate_corrections": agent.max_gate_corrections,
            "retiring": agent.retiring,
        })
    };
    let to_row = |agent: DevAgent| {
        let status = if agent.retiring { agent.status + " (retiring)" } else { agent.status };
        let [task, branch] = [agent.task, agent.branch].map(|cell| cell.unwrap_or("-".into()));
        let budget = money::limit(agent.task_budget);
        [
            agent.id,
            agent.module,
            status,
            task,
            branch,
            budget,
            agent.max_gate_corrections.to_string(),
        ]
    };
    let header = ["ID", "MODULE", "STATUS", "TASK", "BRANCH", "BUDGET", "CORRECTIONS"];
    print_list(agents, format, to_json, header, to_row)?;
    for advice in list.holds.iter().chain(&list.suggestions) {
        match format {
            Format::Text => terminal::line(&format!("\n{advice}"))?,
            Format::Json => terminal::warn(advice),
        }
    }
    Ok(())
}

pub async fn approvals(client: &Client, project: Option<String>, format: Format) -> Result<()> {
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
