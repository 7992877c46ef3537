//! A project's board.

use askama::Template;
use axum::extract::{Path, Query};
use futures::try_join;
use gateraft_proto::v1::*;
use serde::Deserialize;

use crate::display;
use crate::error::{ErrorPage, PageResult, render};
use crate::layout::Layout;
use crate::visitor::Visitor;

const CARDS_PER_STATUS: u32 = 6;
const ROWS_PER_PAGE: u32 = 50;

#[derive(Template)]
#[template(path = "board.html")]
struct Board<'a> {
    layout: &'a Layout,
    project: &'a ProjectSummary,
    filter: Filter,
    /// The tasks with the filter's status, if the filter names one.
    list: Option<TaskGroup>,
    approvals: Vec<Approval>,
    for_a_person: Vec<TaskGroup>,
    columns: Vec<Column>,
    agents: ListAgentsResponse,
    line: MergeLine,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Filter {
    q: String,
    status: Option<String>,
    after: String,
}

struct Column {
    name: String,
    groups: Vec<TaskGroup>,
}

pub(crate) async fn show(
    visitor: Visitor,
    Path(name): Path<String>,
    Query(filter): Query<Filter>,
) -> PageResult {
    let layout = visitor.layout(Some(&name)).await?;
    let project = layout.projects.iter().find(|project| project.name == name);
    let project = project.ok_or_else(|| ErrorPage::not_found("there is no such project"))?;
    let search = SearchTasksRequest {
        project: name.clone(),
        text: filter.q.clone(),
        status: filter.status.clone(),
        page_size: if filter.status.is_some() { ROWS_PER_PAGE } else { CARDS_PER_STATUS },
        page_token: filter.after.clone(),
    };
    let approvals = ListApprovalsRequest { project: Some(name.clone()), ..Default::default() };
    let (SearchTasksResponse { mut groups }, approvals, agents, line) = try_join!(
        visitor.client.search_tasks(search),
        visitor.client.list_approvals(approvals),
        visitor
            .client
            .list_agents(ListAgentsRequest { project: name.clone(), ..Default::default() }),
        visitor.client.get_merge_line(GetMergeLineRequest { project: name }),
    )?;
    let list = filter.status.as_ref().map(|_| groups.pop().unwrap_or_default());
    let mut for_a_person: Vec<_> =
        groups.extract_if(.., |group| needs_a_person(project, &group.status)).collect();
    for_a_person.iter_mut().for_each(|group| group.tasks.sort_by_key(|found| !is_urgent(found)));
    for_a_person.sort_by_key(|group| !group.tasks.iter().any(is_urgent));
    Ok(render(&Board {
        layout: &layout,
        project,
        filter,
        list,
        approvals: approvals.approvals,
        for_a_person,
        columns: columns(project, groups),
        agents,
        line: line.line.unwrap_or_default(),
    }))
}

fn is_urgent(found: &FoundTask) -> bool {
    found.task.as_ref().is_some_and(|task| task.has_question || task.concerns > 0)
}

fn needs_a_person(project: &ProjectSummary, status: &str) -> bool {
    matches!(status, "awaiting_user" | "blocked")
        || (status == "changes_requested" && project.modules.is_empty())
}

fn columns(project: &ProjectSummary, groups: Vec<TaskGroup>) -> Vec<Column> {
    let gates = project.gates.iter().map(|gate| display::gate(gate));
    let names = ["Queued", "Dev"].into_iter().chain(gates).chain(["Closed"]);
    let mut columns: Vec<_> = names.map(Column::named).collect();
    for group in groups {
        let name = match &*group.status {
            "todo" => "Queued",
            "working" | "changes_requested" => "Dev",
            "publishing" | "merging" => "Landing",
            "done" | "cancelled" => "Closed",
            other => display::gate(other.strip_prefix("awaiting_").unwrap_or(other)),
        };
        // Landing has a column only while it has tasks. So does a gate that the project has
        // dropped.
        let index = columns.iter().position(|column| column.name == name).unwrap_or_else(|| {
            columns.insert(columns.len() - 1, Column::named(name));
            columns.len() - 2
        });
        columns[index].groups.push(group);
    }
    columns
}

fn total(groups: &[TaskGroup]) -> u64 {
    groups.iter().map(|group| group.count).sum()
}

impl Column {
    fn named(name: &str) -> Self {
        Self { name: name.into(), groups: Vec::new() }
    }
}

impl Board<'_> {
    /// The modules that have no agent. A module whose agents kept crashing has none until it is
    /// rearmed.
    fn modules_without_agents(&self) -> impl Iterator<Item = &String> {
        let ListAgentsResponse { agents, next_page_token, .. } = &self.agents;
        self.project.modules.iter().filter(|module| {
            next_page_token.is_empty() && agents.iter().all(|agent| agent.module != **module)
        })
    }

    fn waiting_for_a_person(&self) -> u64 {
        self.approvals.len() as u64 + total(&self.for_a_person)
    }
}
