//! A project's backlog as a graph, with what holds up what.

mod backlog;
mod drawing;

use std::collections::BTreeSet;

use askama::Template;
use axum::extract::Path;
use futures::future::try_join_all;
use gateraft_proto::v1::{GetTaskRequest, ListTasksRequest, TaskRef, TaskSummary};
use gateraft_proto::{Client, ClientError};

use self::backlog::{Backlog, Holder};
use self::drawing::{BOX_HEIGHT, BOX_WIDTH, Drawing};
use crate::display;
use crate::error::{PageResult, render};
use crate::layout::Layout;
use crate::visitor::Visitor;

const MOST_LOOKED_UP: usize = 20;
const MOST_HOLDERS: usize = 8;
const MOST_UNLINKED: usize = 60;

#[derive(Template)]
#[template(path = "graph.html")]
struct GraphPage<'a> {
    layout: Layout,
    project: &'a str,
    holders: Vec<Holder>,
    drawing: Drawing,
    /// The tasks that neither wait for another nor are waited for.
    unlinked: Vec<TaskSummary>,
    /// Whether the project has open tasks that the page does not show.
    has_more: bool,
}

pub(crate) async fn show(visitor: Visitor, Path(project): Path<String>) -> PageResult {
    let layout = visitor.layout(Some(&project)).await?;
    let open = ListTasksRequest { project: project.clone(), only_open: true, ..Default::default() };
    let open = visitor.client.list_tasks(open).await?;
    let mut tasks = open.tasks;
    tasks.extend(awaited_but_unlisted(&visitor.client, &project, &tasks).await?);
    let lay_out = move || {
        let backlog = Backlog::new(tasks);
        (backlog.holders(), Drawing::of(&backlog), backlog.unlinked())
    };
    let (mut holders, drawing, mut unlinked) =
        tokio::task::spawn_blocking(lay_out).await.expect("a backlog can be laid out");
    let has_more =
        !open.next_page_token.is_empty() || unlinked.len() > MOST_UNLINKED || drawing.is_partial;
    holders.truncate(MOST_HOLDERS);
    unlinked.truncate(MOST_UNLINKED);
    Ok(render(&GraphPage { layout, project: &project, holders, drawing, unlinked, has_more }))
}

/// A cancelled task is not open, and still holds up those that come after it.
async fn awaited_but_unlisted(
    client: &Client,
    project: &str,
    listed: &[TaskSummary],
) -> Result<Vec<TaskSummary>, ClientError> {
    let mut ids = BTreeSet::from_iter(listed.iter().flat_map(|task| &task.awaited_tasks));
    for task in listed {
        ids.remove(&task.id);
    }
    let look_up = async |id: &String| {
        let name = TaskRef { project: project.into(), id: id.clone() };
        let request = GetTaskRequest { task: Some(name), ..Default::default() };
        let task = client.get_task(request).await?.task.unwrap_or_default();
        Ok(TaskSummary {
            id: id.clone(),
            title: task.title,
            status: task.status,
            ..Default::default()
        })
    };
    try_join_all(ids.into_iter().take(MOST_LOOKED_UP).map(look_up)).await
}
